"""Which programs have subcommands, judged by how a session itself runs them."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from ctxtop.core.model.shell import parse_command, programs
from ctxtop.core.model.tools import ToolUse

_WORD = r"[a-z][a-z0-9]*(?:[-:][a-z0-9]+)*"
# A plain word after one of these is a file, a pattern or a name.
_TAKE_DATA = frozenset(
    {"ack", "ag", "cat", "cd", "du", "echo", "fd", "find", "grep", "head", "jq", "ls", "man", "mkdir"}
    | {"ps", "pytest", "rg", "rm", "tail", "touch", "tree", "wc", "which"}
)
# A program whose first word has been different this many times, and never the same, is being given data.
_TOO_MANY_DIFFERENT = 3


def command_names(uses: Iterable[ToolUse]) -> dict[str, str]:
    """Returns the name of each shell command line among `uses`, such as `workmux capture` or `grep`."""
    names = {}
    lines_by_program = defaultdict[str, list[str]](list)
    for use in dict.fromkeys(inner for outer in uses for inner in outer.inner or [outer]):
        if use.command:
            names[use.command] = use.program
            lines_by_program[use.program].append(use.command)
    for program, lines in lines_by_program.items():
        if program in _TAKE_DATA or " " in program:
            continue
        words = [word for line in lines if (word := _first_word(line))]
        if _are_subcommands(words, len(lines)):
            names |= {line: f"{program} {_first_word(line)}".rstrip() for line in lines}
    return names


def _are_subcommands(words: list[str], runs: int) -> bool:
    """Whether most runs of a program start with a plain word, and its words come again."""
    never_repeats = len(set(words)) == len(words) >= _TOO_MANY_DIFFERENT
    return 2 * len(words) > runs and not never_repeats


@functools.lru_cache(4096)
def _first_word(line: str) -> str:
    """Returns the first argument of the program that names the line, if it is a plain word."""
    name = parse_command(line).name
    for program, *arguments in programs(line):
        if program == name:
            return arguments[0] if arguments and re.fullmatch(_WORD, arguments[0]) else ""
    return ""
