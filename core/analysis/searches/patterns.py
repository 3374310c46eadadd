"""Patterns and globs: what they mean to ripgrep, what was probably meant, and the faults that they show."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from ctxtop.core.analysis.searches.model import Reason
from ctxtop.core.model.searches import SearchRequest, Syntax

# A bracket expression, an escaped character, or any other character.
_TOKEN = re.compile(r"(?s)\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]|\\.|.")
_POSIX_TOKEN = re.compile(r"(?s)\[\^?\]?(?:\[:\w+:\]|[^\]])*+\]|\\?\{\d+,?\d*\\?\}|\\.|.")
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")
_LONGEST_LINE = 2000
_MOST_SECONDS_A_LINE = 0.05

# Regular expressions in ripgrep's syntax.


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def expression(request: SearchRequest) -> str:
    """The request's patterns as one regular expression. Letter case and whole words are left to options."""
    if request.syntax == "fixed":
        return "|".join(map(escaped, request.patterns))
    if request.syntax in ("basic", "extended"):
        return "|".join(_from_posix(pattern, request.syntax == "basic") for pattern in request.patterns)
    return "|".join(request.patterns)


def _from_posix(pattern: str, is_basic: bool) -> str:
    parts: list[str] = []
    tokens = _POSIX_TOKEN.findall(pattern)
    for place, token in enumerate(tokens):
        is_first = not parts or parts[-1] in ("(", "|", "^")
        if len(token) > 1 and token[0] == "[":
            token = "[" + re.sub(r"\\|\[(?!:)", r"\\\g<0>", token[1:])
        elif re.fullmatch(r"\\?\{\d.*", token):
            bare = token.replace("\\", "")
            token = bare if token.startswith("\\") == is_basic else escaped(bare)
        elif token in ("\\<", "\\>"):
            token = r"\b"
        elif is_basic and len(token) == 2 and token[1] in "()|+?":
            token = token[1]
        elif token in ("{", "}", "[", "\\") or (token == "*" and is_first):
            token = escaped(token)
        elif is_basic:
            is_last = tokens[place + 1 : place + 2] in ([], ["\\|"], ["\\)"])
            if token in "()|+?" or (token == "^" and not is_first) or (token == "$" and not is_last):
                token = escaped(token)
        parts.append(token)
    return "".join(parts)


@functools.lru_cache(64)
def line_matcher(request: SearchRequest) -> Callable[[str], bool]:
    """Tells whether a line of a transcript matches, with or without a file's name and a number before it."""
    import regex  # Unlike `re`, it can give up on a pattern that would take for ever.

    tokens = _TOKEN.findall(expression(request))
    source = "".join(r"(?:^|(?<=[:\t→-]))" if token == "^" else token for token in tokens)
    if re.search(r"\{\d{4}", source):  # Compiling writes a counted repetition out, and has no time limit.
        return lambda line: False
    if request.whole_words:
        source = rf"\b(?:{source})\b"
    try:
        compiled = regex.compile(source, regex.IGNORECASE if request.ignores_case else 0)
    except (regex.error, RecursionError, OverflowError, ValueError):
        return lambda line: False
    has_given_up = False

    def matches(line: str) -> bool:
        nonlocal has_given_up
        try:
            return not has_given_up and bool(
                compiled.search(line[:_LONGEST_LINE], timeout=_MOST_SECONDS_A_LINE)
            )
        except TimeoutError:
            has_given_up = True
            return False

    return matches


def plain_words(request: SearchRequest) -> list[str]:
    """The longest run of ordinary characters in each of the query's alternatives."""
    if request.by_name and not request.patterns:
        names = [glob.rpartition("/")[2] for glob in request.query.split()]
        runs = [re.split(r"[*?]|\[.*?\]|\{.*?\}", name) for name in names]
    else:
        runs = [[""]]
        for token in _TOKEN.findall(re.sub(r"(?<!\\)\{\d*,?\d*\}|\(\?\w*:?", ".", expression(request))):
            if token == "|":
                runs.append([""])
            elif re.fullmatch(r"\\\W", token) or (len(token) == 1 and not _SPECIAL.match(token)):
                runs[-1][-1] += token[-1]
            else:
                runs[-1].append("")
    words = (max(parts, key=len).strip() for parts in runs)
    return [word for word in words if len(word) > 1]


# Other readings of a pattern.


@functools.lru_cache(64)
def as_plain_text(request: SearchRequest) -> SearchRequest | None:
    """The search with its brackets and other signs standing for themselves. None if it has no such signs.

    `.*`, `[a-z]` and `|` are meant as they are read. `total(items)`, `rows[0]` and `$price` often are not.
    """
    source = expression(request)
    if request.syntax == "fixed" or re.search(r"(?<!\\)\([^()]*\||(?<!\\)\(\?|\{\d", source):
        return None
    tokens = _TOKEN.findall(source)
    parts = []
    can_repeat = False
    for place, token in enumerate(tokens):
        is_class = bool(re.fullmatch(r"\.|\\[a-zA-Z]|\[.*[\\^-].*\]", token))
        is_repeat = can_repeat and token in ("*", "+", "?")
        is_end = token == "$" and tokens[place + 1 : place + 2] in ([], ["|"])
        is_kept = is_class or is_repeat or is_end or token in ("|", "^") or token[0] == "\\"
        parts.append(token if is_kept else escaped(token))
        can_repeat = is_class or is_repeat
    return replace(request, patterns=("".join(parts),), syntax="ripgrep") if parts != tokens else None


def with_repetition(request: SearchRequest) -> SearchRequest | None:
    """Plain grep's search with `[0-9]+` and `\\w{3}` read as `grep -E` reads them. None if it has neither."""
    if request.syntax != "basic":
        return None
    repetition = re.compile(r"(?:(?<=[^\\]\])|(?<=\\[ws]))(?:\+|\{\d+,?\d*\})")
    patterns = tuple(repetition.sub(lambda found: escaped(found[0]), pattern) for pattern in request.patterns)
    return replace(request, patterns=patterns) if patterns != request.patterns else None


def across_lines(request: SearchRequest) -> SearchRequest | None:
    """The search with its gaps allowed to hold line breaks. None if it has no gaps."""
    source = expression(request)
    if request.multiline or not re.search(r" |\\[sn]|\.[*+]", source):
        return None
    # A wildcard that crossed any line would match by chance, so it crosses only those that leave a list open.
    goes_on = r"[,(\[{]" if r"\{" in source else r"[,(\[]"
    parts: list[str] = []
    for token in _TOKEN.findall(source):
        if token in ("*", "+") and parts[-1:] == ["."]:
            parts[-1] = rf"(?:.*{goes_on}\r?\n){{0,9}}."
        elif token in ("*", "+", "?", "{") and parts[-1:] == [r"\s+"]:
            parts[-1] = r"\s"
        parts.append(r"\s+" if token == " " else token)
    syntax: Syntax = "perl" if request.syntax == "perl" else "ripgrep"
    return replace(request, patterns=("".join(parts),), syntax=syntax, multiline=True)


# Faults that show in the call alone.


class Fault(NamedTuple):
    reason: Reason
    cause: str
    meant: SearchRequest
    """The search without the fault."""


def fault_in(request: SearchRequest) -> Fault | None:
    """What keeps a search from working, whatever the files hold."""
    return filter_fault(request) or _pattern_fault(request)


def filter_fault(request: SearchRequest) -> Fault | None:
    faults = {glob: found for glob in request.globs if (found := _glob_fault(glob, request))}
    if not faults:
        return None
    cause, _ = next(iter(faults.values()))
    globs = (faults[glob][1] if glob in faults else glob for glob in request.globs)
    return Fault("bad_filter", cause, replace(request, globs=tuple(filter(None, globs))))


def _glob_fault(glob: str, request: SearchRequest) -> tuple[str, str] | None:
    """What is wrong with a glob, and the glob that was meant."""
    program = request.program
    if '"' in glob or glob.startswith("'") or glob.endswith("'"):
        quotes = "quotes are" if len(glob) - len(glob.strip("'\"")) > 1 else "quote is"
        return f"The {quotes} part of the glob {glob}, so it selects no file.", re.sub("['\"]", "", glob)
    if glob.startswith("!"):
        return None
    if program in ("grep", "find") and re.search(r"\{.*,.*\}", glob):
        return f"{program} takes the braces in {glob} as part of a file's name, so it selects no file.", glob
    if program in ("grep", "find") and "/" in glob:
        cause = f"{program} matches {glob} against a file's name alone, which never has a slash."
        return cause, glob if glob.startswith("**/") else f"**/{glob.lstrip('./')}"
    if request.by_name and not program:
        return None  # The agents' tools for this use several glob libraries, some of which know the rest.
    if re.search(r"[!@+]\(.*\)", glob):
        cause = f"ripgrep has no {glob[glob.index('(') - 1]}(…) in globs, so {glob} selects no file."
        return cause, re.sub(r"[!@+]\(.*\)", "*", glob)
    if re.fullmatch(r"\*\.\w+(?:[,| ]+\*\.\w+)+", glob):
        names = re.split("[,| ]+", glob)
        return f"{glob} is taken as one glob, so it selects no file.", f"{{{','.join(names)}}}"
    if program == "rg" and glob.startswith("./"):
        return f"A glob of ripgrep's cannot start with ./, so {glob} selects no file.", glob[2:]
    return None


def _before_stray_quote(pattern: str) -> str:
    """The pattern up to a quote with which a model closed it a second time. Empty if it has none.

    A quote that opens a string, or closes a path or a file's name, may well be meant.
    """
    found = re.fullmatch(r'([^"]*[\w)\]*{])"(?: -[A-Za-z].*)?', pattern)
    return found[1] if found and not re.search(r"/[^|]*$|\.[a-z]{1,5}$", found[1]) else ""


def _pattern_fault(request: SearchRequest) -> Fault | None:
    if len(request.patterns) != 1:
        return None
    pattern = request.patterns[0]
    tokens = _TOKEN.findall(pattern)
    name = request.program or "The tool"
    if not request.program and (unquoted := _before_stray_quote(pattern)):
        cause = "The pattern has a stray quote, so it matches only where the text has one too."
        return Fault("syntax", cause, replace(request, patterns=(unquoted,)))
    # Between two words a bar is meant as "or". Beside a space or another bar it is likely to be code.
    has_or = re.search(r"[^\s|\\]\|[^\s|]", pattern) and "\\|" not in tokens
    has_escaped_or = re.search(r"[^\s|^]\\\|(?!\\[|s]|\s|$)", pattern) and "|" not in tokens
    if request.syntax in ("ripgrep", "extended", "perl") and "\\|" in tokens and has_escaped_or:
        meant = "".join("|" if token == "\\|" else token for token in tokens)
        name = f"{name} -E" if request.syntax == "extended" else name
        return Fault(
            "syntax", f"{name} reads \\| as a plain bar, not as “or”.", replace(request, patterns=(meant,))
        )
    if request.syntax == "basic" and has_or:
        cause = "Without -E, grep reads | as a plain bar, not as “or”."
        return Fault("syntax", cause, replace(request, syntax="extended"))
    if request.syntax == "fixed" and (has_or or has_escaped_or):
        words = tuple(re.split(r"\\?\|", pattern))
        return Fault(
            "syntax", "It searches for plain text, in which | is no “or”.", replace(request, patterns=words)
        )
    if request.syntax == "ripgrep" and re.search(r"(?<!\\)\(\?<?[=!]", pattern):
        cause = "ripgrep knows no look-ahead or look-behind without --pcre2."
        return Fault("syntax", cause, replace(request, syntax="perl"))
    if request.syntax != "fixed" and "\\n" in tokens and not (request.multiline or request.obstacle):
        cause = "The pattern has a line break, and the search looks at one line at a time."
        return Fault("multiline", cause, replace(request, multiline=True))
    return None
