"""What a shell command line runs, and which files it reads and writes. Nothing is run or expanded."""

import functools
import itertools
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

# Past this a command is a script or carries a file's text, and its start says what it is.
_MOST_CHARACTERS = 20_000
_MOST_NESTING = 3
_LONGEST_PATH = 1024

# Every command imports this module and few parse a line, so `re` compiles these when they are first used.
_HEREDOC = r"(?sm)(?<!<)<<-? *\\?(['\"]?)([A-Za-z_]\w*+)\1([^\n]*+).*?(?:^[ \t]*\2[ \t\r]*$|\Z)"
_HERE_STRING = r"""(?sm)@(['"])\r?\n.*?(?:^\1@|\Z)"""  # PowerShell's.
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = rf"""(?xs)(?P<comment>\#[^\n]*)|\\\n
    |(?P<redirect>(?:\d|&)?(?:>>|>&|>\||<<<|>|<))
    |(?P<operator>&&|\|\||\|&?|[;&\n()])
    |(?P<word>(?:{_QUOTED}|\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\\.|[^\s;&|()<>'"\\])+)"""
_SUBSTITUTION = r"(?s)'[^']*'|\\.|\$\(((?:[^()]|\([^()]*\))*)\)"
_QUOTE_OR_ESCAPE = rf"(?s){_QUOTED}|\\[ ()\[\];&|'\"]"
_ASSIGNMENT = r"[A-Za-z_]\w*\+?="
_SUBCOMMAND = r"[a-z][\w:-]*"
_NOT_ONE_FILE = r"[*?`]|\$\(.*\)$|\$[\w{(][^/.]*$|(?<!\$)\{[^{,}]*+[,}]|^[-}]$|^/dev/"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_KEYWORDS = frozenset({"!", "{", "}", "do", "done", "then", "else", "elif", "if", "fi", "while", "until"})
# These prepare for the command that matters, or decorate its output.
_INCIDENTAL = _words(
    ". : [ [[ cd clear echo export for mkdir popd printf pushd pwd set set-location sleep source test "
    "trap true unset write-host write-output "
)
# These print next to nothing, so they name a line only if it has no other program.
_QUIET = _words(
    "break chmod chown continue cp eval exit kill killall ln mv nvm pkill return rm touch wait"
) | {
    "conda activate",
    "git add",
}
# Programs that run another, each with its options that take a value.
_WRAPPERS = {
    "sudo": ("-u", "-g"),
    "env": ("-u", "-C"),
    "time": (),
    "timeout": ("-s", "-k"),
    "nice": ("-n",),
    "nohup": (),
    "command": (),
    "exec": (),
    "stdbuf": (),
    "xargs": ("-n", "-I", "-P", "-d", "-L"),
    "npx": ("-p", "--package"),
    "bunx": (),
    "uvx": ("--from", "--with"),
    "rtk": (),
    "cross-env": (),
    "xvfb-run": ("-s", "-n", "-e", "-f"),
    "conda run": ("-n", "--name", "-p"),
    "npm exec": (),
    "pnpm dlx": (),
    "uv run": ("--with", "--project", "--directory", "--python", "--extra", "--group"),
    "poetry run": (),
    "pipenv run": (),
    "bundle exec": (),
    "pnpm exec": (),
    "mise exec": (),
    "ctxtop run": ("--find", "--project", "--source", "--keep"),
}
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "pwsh", "powershell", "cmd"})
_SCRIPT_FLAG = r"(?i)-[a-z]*c|-command|/c"
_INTERPRETERS = r"(python|node|ruby|perl|tsx)[\d.]*"
_HAS_SUBCOMMANDS = _words(
    "apt apt-get aws az bazel brew bun cargo composer conda ctxtop dart deno docker dotnet flutter gcloud "
    "gh git glab go golangci-lint gradle gradlew helm hg jj just kubectl make mise mix mvn mvnw npm pip "
    "pip3 playwright pnpm podman poetry rails rake ruff rustup svn swift systemctl task terraform uv yarn "
)
_TWO_LEVELS = frozenset({"gh", "glab", "aws", "gcloud", "az"})
_GROUPING_SUBCOMMANDS = frozenset({"run", "compose", "mod", "tool"})
_VALUE_OPTIONS = _words("-C -c -R -f -n -w -F --filter --prefix --cwd --dir --repo")

# Programs that print files, each with its options that take a value.
_POWERSHELL_READER = ("-totalcount", "-head", "-first", "-tail", "-last", "-encoding")
_PRINTERS = {
    "cat": (),
    "nl": ("-b", "-w", "-s", "-v", "-n"),
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "bat": ("-r", "--line-range", "-l"),
    "less": (),
    "more": (),
    "get-content": _POWERSHELL_READER,
    "gc": _POWERSHELL_READER,
}
_SLICERS = frozenset({"head", "tail", "sed", "awk", "select-object", "select"})
_LINE_RANGES = r"(?:[\d$]+(?:,[+\d$]+)?p;? *)+|/.*/,.*p"
_LINE_NUMBER_TEST = r"\(?NR *[<>=]"


class FileRead(NamedTuple):
    path: str
    part: str = ""
    """Which part was asked for, when not all of it. Equal parts are the same lines."""


class ShellCommand(Struct, frozen=True):
    name: str = ""
    """The program that matters, with its subcommand: `git diff`, `pytest`, `npm run build`."""
    names: tuple[str, ...] = ()
    """The same for the start of every pipeline, in order."""
    decisive: tuple[str, ...] = ()
    """Those of `names` that must have succeeded if the line did. A pipe or a `;` hides an exit code."""
    reads: tuple[FileRead, ...] = ()
    """Files whose text is printed. Paths are relative to where the command starts."""
    writes: tuple[str, ...] = ()
    only_reads: bool = False
    """All of its output is in the files that it reads."""


class Stage(Struct):
    """One program of a pipeline."""

    program: str
    arguments: list[str]
    inputs: list[str]
    outputs: list[str]
    operator: str = ""
    """What follows it, such as `&&`."""
    typed: tuple[str, ...] = ()
    """Its words with their quotes, wrappers such as `xargs` included. They end with `arguments`."""
    subshells: tuple[int, ...] = ()
    """Where each subshell around it starts in the line. A `cd` lasts only as long as its subshell."""
    is_captured: bool = False
    """It is inside `$(…)`, so its output is not printed."""


@functools.lru_cache(4096)
def parse_command(line: str) -> ShellCommand:
    """Describe a command line, looking past `cd`, variables and wrappers such as `sudo` or `uv run`."""
    names: list[str] = []
    decisive: list[str] = []
    reads: list[FileRead] = []
    writes: list[str] = []
    folder = ""
    fallback = ""  # The name of a line that runs only incidental programs.
    operator = ""
    only_reads = True
    has_pipefail = "pipefail" in line
    for pipeline in _pipelines(line[:_MOST_CHARACTERS], _WRAPPERS):
        first = pipeline[0]
        if operator != "&&":
            decisive.clear()
        operator = pipeline[-1].operator
        writes += [join_path(folder, path) for stage in pipeline for path in _written(stage)]
        folder = folder_after(first, folder)
        if first.program in _INCIDENTAL:
            if len(pipeline) == 1:
                fallback = first.program
                continue
            first = pipeline[1]
        names.append(_name(first))
        if operator != "&" and (first is pipeline[-1] or has_pipefail):
            decisive.append(names[-1])
        printed = _printed(pipeline)
        reads += [FileRead(join_path(folder, read.path), read.part) for read in printed]
        only_reads = only_reads and bool(printed)
    return ShellCommand(
        name=next((name for name in names if name not in _QUIET), names[0] if names else fallback),
        names=tuple(names),
        decisive=tuple(decisive),
        reads=tuple(dict.fromkeys(reads)),
        writes=tuple(dict.fromkeys(writes)),
        only_reads=only_reads and bool(reads) and not writes,
    )


def programs(line: str) -> Iterator[list[str]]:
    """The name and arguments of each program that a line runs. Here `ctxtop run` is no wrapper."""
    for pipeline in _pipelines(line[:_MOST_CHARACTERS], _WRAPPERS.keys() - {"ctxtop run"}):
        yield from ([stage.program, *stage.arguments] for stage in pipeline)


def pipelines(line: str) -> list[list[Stage]]:
    """Each pipeline of a line, in order, with those inside `$(…)`."""
    return list(_pipelines(line[:_MOST_CHARACTERS], _WRAPPERS, with_captured=True))


def folder_after(stage: Stage, folder: str) -> str:
    """Where a shell that was in `folder` is once the program has run."""
    if stage.program in ("cd", "pushd", "set-location") and stage.arguments:
        return join_path(folder, stage.arguments[-1])
    return folder


def join_path(folder: str, path: str) -> str:
    """`path` as seen from `folder`, on whichever system wrote them. Separators become `/`."""
    path = path.replace("\\", "/")
    if folder and not path.startswith(("/", "~", "$")) and path[1:3] != ":/":
        path = folder.replace("\\", "/").rstrip("/") + "/" + path
    if "./" not in path and not path.endswith("."):
        return path
    parts: list[str] = []
    for part in path.split("/"):
        if part == ".." and parts and parts[-1] not in ("..", ""):
            parts.pop()
        elif part != ".":
            parts.append(part)
    return "/".join(parts)


def _pipelines(
    line: str,
    wrappers: Container[str],
    nesting: int = 0,
    subshells: tuple[int, ...] = (),
    *,
    with_captured: bool = False,
) -> Iterator[list[Stage]]:
    def inner(script: str, start: int) -> Iterator[list[Stage]]:
        return _pipelines(script, wrappers, nesting + 1, (*subshells, start), with_captured=with_captured)

    outermost = len(subshells)
    pipeline: list[Stage] = []
    words: list[str] = []
    typed: list[str] = []
    inputs: list[str] = []
    outputs: list[str] = []
    redirect = ""
    if "<<" in line:
        line = re.sub(_HEREDOC, r"\3\n", line)
    if "\n'@" in line or '\n"@' in line:
        line = re.sub(_HERE_STRING, "''", line)
    for token in re.finditer(_TOKEN, f"{line}\n"):
        kind = token.lastgroup
        text = token[0]
        if kind == "redirect":
            redirect = text
        elif kind == "word":
            if with_captured and "$(" in text and nesting < _MOST_NESTING:
                for script in filter(None, re.findall(_SUBSTITUTION, text)):
                    for stages in inner(script, token.start()):
                        yield [replace(stage, is_captured=True) for stage in stages]
            text = re.sub(_QUOTE_OR_ESCAPE, _unquote, text)
            if not redirect:
                words.append(text)
                typed.append(token[0])
            elif redirect == "<":
                inputs.append(text)
            elif redirect.lstrip("1&") in (">", ">>", ">|"):
                outputs.append(text)
            redirect = ""
        elif kind == "operator":
            if words := _unwrapped(words, wrappers):
                stage = Stage(_program(words[0]), words[1:], inputs, outputs, text, tuple(typed), subshells)
                if nesting < _MOST_NESTING and (script := _inline_script(stage)):
                    yield from inner(script, token.start())
                else:
                    pipeline.append(stage)
            words = []
            typed = []
            inputs = []
            outputs = []
            redirect = ""
            if pipeline and text not in ("|", "|&"):
                yield pipeline
                pipeline = []
            if text == "(":
                subshells = (*subshells, token.start())
            elif text == ")" and len(subshells) > outermost:
                subshells = subshells[:-1]


def _unquote(found: re.Match[str]) -> str:
    text = found[0]
    if text[0] == "\\":
        return text[1]
    return text[1:-1].replace('\\"', '"') if text[0] == '"' else text[1:-1]


def _program(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def _unwrapped(words: list[str], wrappers: Container[str]) -> list[str]:
    """The words from the real program on."""
    start = 0
    while start < len(words):
        word = words[start]
        if word in _KEYWORDS or re.match(_ASSIGNMENT, word):
            start += 1
            continue
        if word.startswith("$") and words[start + 1 : start + 2] == ["="]:  # PowerShell's assignment.
            start += 2
            continue
        program = _program(word)
        wrapper = program
        inner = start + 1
        if program not in wrappers:
            subcommand = next(iter(_operands(words[inner : inner + 6], _VALUE_OPTIONS)), "")
            if (wrapper := f"{program} {subcommand}") not in wrappers:
                break
            inner = words.index(subcommand, inner) + 1
        while inner < len(words) and (words[inner].startswith("-") or words[inner][:1].isdigit()):
            inner += 2 if words[inner] in _WRAPPERS[wrapper] else 1
        if inner >= len(words):
            break
        start = inner
    return words[start:]


def _inline_script(stage: Stage) -> str:
    """What `bash -c` and its like are asked to run."""
    if stage.program in _SHELLS:
        for place, argument in enumerate(stage.arguments):
            if re.fullmatch(_SCRIPT_FLAG, argument):
                return " ".join(stage.arguments[place + 1 :])
    return ""


def _operands(arguments: list[str], value_options: Container[str]) -> list[str]:
    operands = []
    is_value = False
    for argument in arguments:
        if not is_value and not argument.startswith(("-", "+")):
            operands.append(argument)
        is_value = not is_value and (argument in value_options or argument.lower() in value_options)
    return operands


def _name(stage: Stage) -> str:
    program = stage.program
    arguments = stage.arguments
    if re.fullmatch(_INTERPRETERS, program) and "-m" in arguments[:-1]:
        program, *arguments = arguments[arguments.index("-m") + 1 :]
    if found := re.fullmatch(_INTERPRETERS, program):
        is_script = arguments and re.fullmatch(r"[^\s-]\S*\.\w+", arguments[0])
        return f"{found[1]} {_program(arguments[0])}" if is_script else found[1]
    if program not in _HAS_SUBCOMMANDS:
        return program
    words = [program]
    for operand in _operands(arguments, _VALUE_OPTIONS)[:2]:
        if not re.fullmatch(_SUBCOMMAND, operand):
            break
        words.append(operand)
        if program not in _TWO_LEVELS and operand not in _GROUPING_SUBCOMMANDS:
            break
    return " ".join(words)


def _printed(pipeline: list[Stage]) -> list[FileRead]:
    """The files that a pipeline prints, whole or by position. A search through one is not a read."""
    first = pipeline[0]
    if any(stage.outputs for stage in pipeline):
        return []
    parts = [_part(stage) for stage in pipeline]
    if None in parts or (first.program not in _PRINTERS and first.program not in ("sed", "awk")):
        return []
    if first.program in _PRINTERS:
        paths = _operands(first.arguments, _PRINTERS[first.program])
    else:
        paths = _operands(first.arguments, ())[1:]
    part = " ".join(filter(None, parts))
    return [FileRead(path, part) for path in paths + first.inputs if _is_one_file(path)]


def _part(stage: Stage) -> str | None:
    """The lines that a program lets through: empty for all of them, None if it does more than pick lines."""
    program = stage.program
    arguments = stage.arguments
    if program in ("sed", "awk"):
        script = next(iter(_operands(arguments, ())), "")
        if program == "awk":
            return script if re.match(_LINE_NUMBER_TEST, script) else None
        return script.replace("p", "") if re.fullmatch(_LINE_RANGES, script) and not _edits(stage) else None
    if program in ("head", "tail"):
        count = next((a.lstrip("-nc") for a in arguments if re.fullmatch(r"-?[nc]?\+?\d+", a)), "10")
        if any(argument.startswith("-c") for argument in arguments):
            return f"{program} {count} bytes"
        return f"1,{count}" if program == "head" else f"tail {count}"
    if program in _SLICERS:
        return " ".join(arguments).lower()
    if program in ("get-content", "gc", "bat"):
        pairs = itertools.pairwise(arguments)
        return " ".join(f"{a} {b}" for a, b in pairs if a.lower() in _PRINTERS[program] and b[:1].isdigit())
    return "" if program in _PRINTERS else None


def _is_one_file(word: str) -> bool:
    """False for a pattern, a variable, a device, or text too long to be a path."""
    return 0 < len(word) <= _LONGEST_PATH and not re.search(_NOT_ONE_FILE, word)


def _edits(stage: Stage) -> bool:
    return stage.program == "sed" and any(a.startswith(("-i", "--in-place")) for a in stage.arguments)


def _written(stage: Stage) -> list[str]:
    paths = stage.outputs
    if stage.program == "tee":
        paths = paths + _operands(stage.arguments, ())
    elif stage.program in ("set-content", "add-content", "out-file"):
        paths = paths + _operands(stage.arguments, ("-value", "-encoding"))[:1]
    elif _edits(stage):
        operands = [operand for operand in _operands(stage.arguments, ("-e",)) if operand]
        paths = paths + (operands if "-e" in stage.arguments else operands[1:])
    return [path for path in paths if _is_one_file(path)]
