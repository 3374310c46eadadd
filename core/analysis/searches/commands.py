"""Reads the searches in a shell command: their patterns, paths and known options. Nothing is run."""

import re
from collections.abc import Container, Iterator
from typing import Literal

from msgspec.structs import replace

from ctxtop.core.model.searches import SearchRequest, Syntax
from ctxtop.core.model.shell import Stage, join_path

MENTIONS_A_SEARCH = re.compile(r"(?i)\b(?:rg|[efu]?grep|find|fd|fdfind|select-string|sls)\b")
"""True of every command that has a search, and much quicker than parsing one."""

_GREPS: dict[str, Syntax] = {"grep": "basic", "ugrep": "basic", "egrep": "extended", "fgrep": "fixed"}
# Later programs of a pipeline that keep every match.
_KEEPS_LINES = ("cat", "sort", "uniq", "nl", "tee", "sort-object", "format-list", "format-table")
_RESHAPES_LINES = ("cut", "tr", "sed", "select-object", "select")
_QUOTING = re.compile(r"""(?s)'([^']*)'|"((?:[^"\\]|\\.)*)"|\\([^\w])""")
# Its backslashes escape nothing: `.\.config`, `C:\shop` or `src\pay\*.py`.
_WINDOWS_PATH = re.compile(r"""(?:\.\.?\\|[A-Za-z]:\\|[\w.-]+\\\w)[^'" ]*""")
_EXPANSION = re.compile(r"\$[\w{(]|`")
_PIPE = "-"
_VARIABLE = "it has a shell variable"


def search_in(pipeline: list[Stage], folder: str) -> SearchRequest | None:
    """The search of files that a pipeline makes. A `grep` of another program's output is none."""
    first, *rest = pipeline
    request = _request(first, folder, first.inputs)
    if rest and (joined := _joined(first, request, rest[0], folder)):
        request = joined
        rest.pop(0)
    if request is None:
        return None
    if any(re.match(r"[$`]|.*\$[\w{(]", path) for path in (request.folder, *request.paths)):
        request = replace(request, obstacle=_VARIABLE)
    for stage in rest:
        request = _piped(request, stage)
    if first.is_captured or any(output != "/dev/stdout" for output in pipeline[-1].outputs):
        return replace(request, shows="nothing")
    return request


def _joined(first: Stage, request: SearchRequest | None, second: Stage, folder: str) -> SearchRequest | None:
    """The search that two programs make together, where the first hands files or names to the second."""
    if first.program in ("cat", "get-content", "gc"):
        return _request(second, folder, [word for word in first.arguments if not word.startswith("-")])
    search = _request(second, folder, [_PIPE])
    if search is None or search.paths != (_PIPE,):
        return None
    if first.program in ("get-childitem", "gci", "dir", "ls") and search.program == "Select-String":
        return _in_files_of(_child_items(first, folder), search)
    is_git_listing = first.program == "git" and first.arguments[:1] == ["ls-files"]
    listing = _tracked_files(_words(first)[1:], folder) if is_git_listing else request
    if listing is None or not listing.by_name:
        return None
    if "xargs" in second.typed:
        return _in_files_of(listing, search)
    if listing.patterns or listing.shows != "names" or search.obstacle or search.shows != "lines":
        return None
    return replace(
        listing,
        patterns=search.patterns,
        syntax=search.syntax,
        matches_whole_path=True,
        ignores_case=search.ignores_case,
        whole_words=search.whole_words,
    )


def _request(stage: Stage, folder: str, inputs: list[str]) -> SearchRequest | None:
    """`inputs` are the files that it is fed, for a program that is given none by name."""
    program = stage.program
    if program in ("select-string", "sls"):
        request = _select_string(stage, folder, inputs)
    elif program == "rg":
        request = _ripgrep(_words(stage), folder, inputs)
    elif program in _GREPS:
        request = _grep(_words(stage), folder, inputs, _GREPS[program])
    elif program == "git" and "grep" in stage.arguments:
        request = _git_grep(_words(stage), folder)
    elif program == "find":
        request = _find(_words(stage), folder)
    elif program in ("fd", "fdfind"):
        request = _fd(_words(stage), folder)
    else:
        return None
    if request and any(map(_expands, _typed_arguments(stage))):
        return replace(request, obstacle=_VARIABLE)
    return request


def _typed_arguments(stage: Stage) -> tuple[str, ...]:
    return stage.typed[len(stage.typed) - len(stage.arguments) :]


def _words(stage: Stage) -> list[str]:
    """The arguments as a POSIX shell hands them over. Every backslash counts in a pattern."""

    def unquote(found: re.Match[str]) -> str:
        if found[2] is not None:
            return re.sub(r'\\([\\"$`])', r"\1", found[2])
        return found[1] or found[3] or ""

    words = []
    for word in _typed_arguments(stage):
        # Only braces outside quotes are the shell's. Others reach the program, which may not know them.
        braces = re.search(r"\{([\w.*-]*(?:,[\w.*-]*)+)\}", _QUOTING.sub(lambda q: " " * len(q[0]), word))
        if braces:
            words += [word[: braces.start()] + part + word[braces.end() :] for part in braces[1].split(",")]
        else:
            words.append(word)
    return [word if _WINDOWS_PATH.fullmatch(word) else _QUOTING.sub(unquote, word) for word in words]


def _expands(word: str) -> bool:
    """Whether the shell put something in the word's place, which the transcript does not hold."""
    live = _QUOTING.sub(lambda found: re.sub(r"\\.", "", found[2] or ""), word)
    return word.startswith("$'") or bool(_EXPANSION.search(live))


def _piped(request: SearchRequest, stage: Stage) -> SearchRequest:
    """The search with one more program after it."""
    arguments = " ".join(stage.arguments)
    limits = {
        "head": r"(?:-n ?|-|--lines[= ])(\d{1,9})|",
        "tail": r"(?:-n ?|-|--lines[= ])(\d{1,9})|",
        "sed": r"-n 1,(\d{1,9})p",
        "select-object": r"(?i).*-(?:first|last) (\d{1,9}).*",
        "select": r"(?i).*-(?:first|last) (\d{1,9}).*",
    }
    if stage.program in limits and (limit := re.fullmatch(limits[stage.program], arguments)):
        lines = int(limit[1] or 10)
        return replace(request, limit=min(lines, request.limit or lines))
    if stage.program in _KEEPS_LINES:
        return request
    if stage.program in ("wc", "measure-object"):
        return replace(request, shows="counts", limit=None)
    if stage.program in _RESHAPES_LINES and "-n" not in stage.arguments:
        return replace(request, shows="parts")
    is_filter = stage.program in (*_GREPS, "rg", "head", "tail") and "xargs" not in stage.typed
    return replace(
        request,
        piped_through=request.piped_through or f"{stage.program} {arguments}".strip(),
        shows=request.shows if is_filter else "parts",
        limit=None,
    )


def _in_files_of(listing: SearchRequest, search: SearchRequest) -> SearchRequest:
    """A search through the files that `find` or its like hands to it."""
    return replace(
        search,
        paths=listing.paths,
        globs=listing.globs,
        globs_start_at_path=listing.globs_start_at_path,
        path_globs=listing.path_globs,
        max_depth=listing.max_depth,
        sees_hidden=listing.sees_hidden,
        sees_ignored=listing.sees_ignored,
        obstacle=search.obstacle or listing.obstacle or ("it is fed by fd" if listing.patterns else ""),
    )


# Options, which these programs all take in GNU's way.


class _Options:
    """argparse cannot pass over an unknown letter in a group such as `-rnI`, and real commands have many."""

    def __init__(self, words: list[str], with_values: Container[str]) -> None:
        self.given: list[tuple[str, str]] = []
        self.operands: list[str] = []
        rest = iter(words)
        for word in rest:
            if word == "--":
                self.operands += rest
            elif re.match(r"--[\w-]*[|: ]", word):  # A pattern that the program will take for an option.
                self.operands.append(word)
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.given.append((name, next(rest, "") if name in with_values and not equals else value))
            elif word.startswith("-") and word != "-":
                self._add_letters(word, rest, with_values)
            else:
                self.operands.append(word)

    def _add_letters(self, word: str, rest: Iterator[str], with_values: Container[str]) -> None:
        for place in range(1, len(word)):
            name = f"-{word[place]}"
            if name in with_values:
                self.given.append((name, word[place + 1 :].removeprefix("=") or next(rest, "")))
                return
            self.given.append((name, ""))

    def values(self, names: str) -> list[str]:
        return [value for name, value in self.given if name in names.split()]

    def has(self, names: str) -> bool:
        return bool(self.values(names))

    def last(self, names: str) -> str:
        return next((name for name, _ in reversed(self.given) if name in names.split()), "")

    def number(self, names: str) -> int | None:
        values = [value for value in self.values(names) if re.fullmatch(r"\d{1,9}", value)]
        return int(values[-1]) if values else None

    def obstacle(self, names: str) -> str:
        return next((f"it has the option {name}" for name, _ in self.given if name in names.split()), "")

    def take_patterns(self) -> tuple[str, ...]:
        """Those given with `-e`, or else the first operand, which is then no longer among the operands."""
        if self.has("-e --regexp -f --file") or not self.operands:
            return tuple(self.values("-e --regexp"))
        return (self.operands.pop(0),)

    def syntax(self, usual: Syntax) -> Syntax:
        if self.has("-F --fixed-strings"):
            return "fixed"
        if self.has("-P --perl-regexp --pcre2"):
            return "perl"
        return "extended" if usual != "ripgrep" and self.has("-E --extended-regexp") else usual

    def shows(self) -> Literal["lines", "names", "counts", "parts", "nothing"]:
        if self.has("-q --quiet --silent"):
            return "nothing"
        if self.has("-c --count --count-matches"):
            return "counts"
        if self.has("-l --files-with-matches --name-only --files --files-without-match"):
            return "names"
        return "parts" if self.has("-v --invert-match --replace") else "lines"


_COMMON_VALUES = "-e -f -m -A -B -C --regexp --file --max-count --context --after-context --before-context"
_RIPGREP_VALUES = frozenset(
    f"{_COMMON_VALUES} -g -t -T -d -E -j -M -r --glob --iglob --type --type-not --type-add --max-depth "
    "--sort --sortr --encoding --threads --max-columns --replace --color --colors --engine --max-filesize "
    "--pre --pre-glob --ignore-file --path-separator --context-separator".split()
)
_GREP_VALUES = frozenset(f"{_COMMON_VALUES} -d -D --include --exclude --exclude-dir --max-depth".split())
_FD_VALUES = frozenset(
    {"-e", "-t", "-d", "-E", "-S", "-j", "-c", "--extension", "--type", "--max-depth", "--exclude"}
    | {"--size", "--color", "--changed-within", "--changed-before", "--max-results", "--min-depth"}
)
_CHANGES_THE_QUESTION = "-v --invert-match -f --file --files-without-match -x --line-regexp -z"


def _ripgrep(words: list[str], folder: str, inputs: list[str]) -> SearchRequest | None:
    options = _Options(words, _RIPGREP_VALUES)
    if options.has("--version -V --help -h --type-list"):
        return None
    by_name = options.has("--files")
    patterns = () if by_name else options.take_patterns()
    unrestricted = len(options.values("-u --unrestricted"))
    case = options.last("-i --ignore-case -s --case-sensitive -S --smart-case")
    is_smart = case in ("-S", "--smart-case") and not _has_capital(patterns)
    unknown = "--pre --type-add -T --type-not -E --encoding --iglob --engine"
    return SearchRequest(
        program="rg",
        folder=folder,
        paths=tuple(options.operands or inputs),
        patterns=patterns,
        syntax=options.syntax("ripgrep"),
        by_name=by_name,
        globs=tuple(options.values("-g --glob --iglob")),
        types=tuple(options.values("-t --type")),
        max_depth=options.number("-d --max-depth"),
        ignores_case=case in ("-i", "--ignore-case") or (is_smart and not by_name),
        whole_words=options.has("-w --word-regexp"),
        multiline=options.has("-U --multiline"),
        sees_hidden=options.has("-. --hidden") or unrestricted > 1,
        sees_ignored=options.has("--no-ignore --no-ignore-vcs") or unrestricted > 0,
        shows="parts" if options.has("-r") else options.shows(),
        obstacle=options.obstacle(f"{_CHANGES_THE_QUESTION} {unknown}"),
    )


def _has_capital(patterns: tuple[str, ...]) -> bool:
    return any(letter.isupper() for pattern in patterns for letter in re.sub(r"\\.", "", pattern))


def _grep(words: list[str], folder: str, inputs: list[str], syntax: Syntax) -> SearchRequest | None:
    options = _Options(words, _GREP_VALUES)
    patterns = options.take_patterns()
    paths = options.operands or inputs
    is_recursive = options.has("-r -R --recursive --dereference-recursive")
    if not (paths or is_recursive):
        return None
    left_out = [f"!{glob}" for glob in options.values("--exclude --exclude-dir")]
    return SearchRequest(
        program="grep",
        folder=folder,
        paths=tuple(paths),
        patterns=patterns,
        syntax=options.syntax(syntax),
        globs=(*options.values("--include"), *left_out),
        max_depth=None if is_recursive else 0,
        ignores_case=options.has("-i --ignore-case"),
        whole_words=options.has("-w --word-regexp"),
        sees_hidden=True,
        sees_ignored=True,
        shows="names" if options.has("-L") else options.shows(),
        obstacle=options.obstacle(f"{_CHANGES_THE_QUESTION} -L"),
    )


def _git_grep(words: list[str], folder: str) -> SearchRequest | None:
    start = words.index("grep")
    before = _Options(words[:start], ("-C", "-c"))
    if before.operands:
        return None  # It is another subcommand's argument.
    for moved in before.values("-C"):
        folder = join_path(folder, moved)
    end = words.index("--") if "--" in words else len(words)
    options = _Options(words[start + 1 : end], _GREP_VALUES)
    specs = words[end + 1 :]
    patterns = options.take_patterns() or tuple(specs[:1])
    obstacle = options.obstacle(f"{_CHANGES_THE_QUESTION} -L --cached --and --not")
    if end == len(words) and not any(re.match(r"HEAD|origin/|main$|master$", o) for o in options.operands):
        specs = options.operands
    elif options.operands:
        obstacle = "it searches another revision"
    left_out = [
        f"!{found[1]}" for spec in specs if (found := re.fullmatch(r":(?:[!^]|\(exclude\))(.+)", spec))
    ]
    specs = [spec for spec in specs if not spec.startswith(":") and spec not in patterns]
    # Git's `*` matches slashes too.
    globs = [re.sub(r"(?<!\*)/\*(?!\*)", "/**/*", spec) for spec in specs if "*" in spec]
    paths = [spec for spec in specs if "*" not in spec]
    if globs and paths:
        globs += [f"/{path.rstrip('/')}{end}" for path in paths for end in ("", "/**")]
        paths = []
    return SearchRequest(
        program="git grep",
        folder=folder,
        paths=tuple(paths),
        patterns=patterns,
        syntax=options.syntax("basic"),
        globs=(*globs, *left_out),
        ignores_case=options.has("-i --ignore-case"),
        whole_words=options.has("-w --word-regexp"),
        sees_hidden=True,
        shows=options.shows(),
        obstacle=obstacle,
    )


def _tracked_files(words: list[str], folder: str) -> SearchRequest:
    options = _Options(words, ())
    return SearchRequest(
        program="git ls-files",
        folder=folder,
        paths=tuple(spec for spec in options.operands if "*" not in spec),
        by_name=True,
        globs=tuple(spec for spec in options.operands if "*" in spec),
        sees_hidden=True,
        shows="names",
        obstacle=next((f"it has the option {name}" for name, _ in options.given if name != "-z"), ""),
    )


def _fd(words: list[str], folder: str) -> SearchRequest | None:
    end = next((place for place, word in enumerate(words) if re.fullmatch("-[xX]|--exec.*", word)), None)
    options = _Options(words[:end], _FD_VALUES)
    if options.has("--version -V --help -h"):
        return None
    patterns = tuple(pattern for pattern in options.operands[:1] if pattern not in ("", "."))
    is_glob = options.has("-g --glob")
    extensions = [f"*.{extension.lstrip('.')}" for extension in options.values("-e --extension")]
    kinds = {kind[:1] for kind in options.values("-t --type")}
    is_smart = not options.has("-s --case-sensitive") and not _has_capital(patterns)
    return SearchRequest(
        program="fd",
        folder=folder,
        paths=tuple(options.operands[1:]),
        patterns=() if is_glob else patterns,
        syntax=options.syntax("ripgrep"),
        by_name=True,
        matches_whole_path=options.has("-p --full-path"),
        globs=(*(patterns if is_glob else extensions), *(f"!{g}" for g in options.values("-E --exclude"))),
        globs_start_at_path=True,
        finds=_finds(kinds),
        max_depth=options.number("-d --max-depth"),
        ignores_case=options.has("-i --ignore-case") or is_smart,
        sees_hidden=options.has("-H --hidden -u --unrestricted"),
        sees_ignored=options.has("-I --no-ignore -u --unrestricted"),
        shows="names" if end is None else "parts",
        limit=options.number("--max-results"),
        obstacle=options.obstacle("-S --size --changed-within --changed-before --min-depth"),
    )


def _finds(kinds: set[str]) -> Literal["files", "folders", "both"]:
    if kinds == {"d"}:
        return "folders"
    return "files" if kinds == {"f"} else "both"


# `find` and PowerShell's commands, which have options of their own.

_FIND_NAMES = ("-name", "-iname")
_FIND_PATHS = ("-path", "-ipath", "-wholename")
_FIND_WITHOUT_EFFECT = ("(", ")", "-a", "-and", "-print", "-print0", "-prune", "-depth", "-xdev", "-ls")


def _find(words: list[str], folder: str) -> SearchRequest | None:
    if "-delete" in words:
        return None
    words = [word for word in words if word not in ("-L", "-H", "-P")]
    start = next((place for place, word in enumerate(words) if word[:1] in ("-", "(", "!")), len(words))
    end = words.index("-exec") if "-exec" in words else len(words)
    globs: list[str] = []
    path_globs: list[str] = []
    kinds: set[str] = set()
    max_depth = None
    obstacle = ""
    sign = ""
    pruned_until = words.index("-prune") if "-prune" in words else 0
    tests = enumerate(words[start:end], start)
    for place, word in tests:
        if word in ("!", "-not"):
            sign = "!"
            continue
        if word in (*_FIND_WITHOUT_EFFECT, "-o", "-or"):
            continue
        value = next(tests, (0, ""))[1] if word != "-empty" else ""
        is_pruned = place < pruned_until
        if word in _FIND_NAMES:
            globs.append(("!" if is_pruned else sign) + value)
        elif word in _FIND_PATHS:
            path_globs += [f"!{value}", f"!{value}/*"] if is_pruned else [sign + value]
        elif word == "-type":
            kinds |= set() if is_pruned or sign else {value}
        elif word == "-maxdepth" and re.fullmatch(r"\d{1,9}", value):
            max_depth = int(value)
        elif word != "-printf":
            obstacle = obstacle or f"it has the test {word}"
        sign = ""
    # Names are taken as alternatives and paths as conditions, which is how nearly all commands join them.
    names = sum(not glob.startswith("!") for glob in globs)
    choices = sum(word in ("-o", "-or") for word in words[pruned_until + 2 if pruned_until else 0 : end])
    if choices != max(names - 1, 0):
        obstacle = obstacle or "its tests are joined in a way that ctxtop does not follow"
    request = SearchRequest(
        program="find",
        folder=folder,
        paths=tuple(words[:start]),
        by_name=True,
        globs=tuple(globs),
        globs_start_at_path=True,
        path_globs=tuple(path_globs),
        finds=_finds(kinds),
        max_depth=max_depth,
        ignores_case="-iname" in words or "-ipath" in words,
        sees_hidden=True,
        sees_ignored=True,
        shows="names",
        obstacle=obstacle,
    )
    if end == len(words):
        return request
    program, *arguments = [word for word in words[end + 1 :] if word not in ("{}", ";", "+")] or [""]
    inner = None
    if program == "rg":
        inner = _ripgrep(arguments, folder, [_PIPE])
    elif program in _GREPS:
        inner = _grep(arguments, folder, [_PIPE], _GREPS[program])
    return _in_files_of(request, inner) if inner else replace(request, shows="parts", piped_through=program)


def _parameters(stage: Stage, positional: tuple[str, ...], switches: tuple[str, ...]) -> dict[str, list[str]]:
    """A PowerShell command's parameters by their full names, which may be typed short and in any case."""
    names = (
        *positional,
        *switches,
        "literalpath",
        "include",
        "exclude",
        "context",
        "encoding",
        "erroraction",
    )
    words: list[str] = []
    for word in _typed_arguments(stage):
        if words and words[-1].endswith(","):  # A list may have spaces in it.
            words[-1] += word
        else:
            words.append(word)
    given: dict[str, list[str]] = {}
    operands = []
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            operands.append(word)
            continue
        typed = word[1:].lower().removesuffix(":$true")
        if name := next((name for name in names if name.startswith(typed)), None):
            given[name.removeprefix("literal")] = [] if name in switches else _list_items(next(rest, ""))
    unnamed = [name for name in positional if name not in given]
    return given | dict(zip(unnamed, map(_list_items, operands), strict=False))


def _list_items(word: str) -> list[str]:
    return ["".join(parts) for parts in re.findall(r"""'([^']*)'|"([^"]*)"|([^,]+)""", word)]


def _included(given: dict[str, list[str]]) -> tuple[str, ...]:
    return (*given.get("include", ()), *(f"!{glob}" for glob in given.get("exclude", ())))


def _select_string(stage: Stage, folder: str, inputs: list[str]) -> SearchRequest | None:
    given = _parameters(stage, ("pattern", "path"), ("simplematch", "casesensitive", "quiet", "notmatch"))
    paths = given.get("path") or inputs
    if not paths:
        return None
    return SearchRequest(
        program="Select-String",
        folder=folder,
        paths=tuple(paths),
        patterns=tuple(given.get("pattern", ())),
        syntax="fixed" if "simplematch" in given else "perl",
        globs=_included(given),
        max_depth=0,
        ignores_case="casesensitive" not in given,
        sees_hidden=True,
        sees_ignored=True,
        shows="parts" if "quiet" in given or "notmatch" in given else "lines",
        obstacle="it has the option -NotMatch" if "notmatch" in given else "",
    )


def _child_items(stage: Stage, folder: str) -> SearchRequest:
    given = _parameters(stage, ("path", "filter"), ("recurse", "file", "force"))
    return SearchRequest(
        program="Get-ChildItem",
        folder=folder,
        paths=tuple(given.get("path", ())),
        by_name=True,
        globs=(*given.get("filter", ()), *_included(given)),
        globs_start_at_path=True,
        max_depth=None if "recurse" in given else 1,
        sees_hidden=True,
        sees_ignored=True,
    )
