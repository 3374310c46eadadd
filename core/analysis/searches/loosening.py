"""Which files a search covers, the ways to loosen it one thing at a time, and the command for each."""

import functools
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from ctxtop.core.analysis.searches.model import Reason
from ctxtop.core.analysis.searches.patterns import (
    across_lines,
    as_plain_text,
    expression,
    line_matcher,
    plain_words,
    with_repetition,
)
from ctxtop.core.analysis.searches.project import canonical
from ctxtop.core.model.searches import SearchRequest

_WILDCARD = re.compile(r"[*?]")

# Which files a search covers. All paths are in full, as the transcript has them.


def roots_of(request: SearchRequest) -> list[str]:
    return [canonical(request.folder, path) for path in request.paths or (".",)]


def one_file_of(request: SearchRequest) -> str:
    """The file that a search names, if it names only one. Its matches are then printed with no name."""
    roots = roots_of(request)
    return roots[0] if len(roots) == 1 and re.fullmatch(r"[^*?]*[^*?/]\.\w+", roots[0]) else ""


def fixed_part(root: str) -> str:
    """The folder above a path's first wildcard, or all of a path that has none."""
    wildcard = _WILDCARD.search(root)
    return posixpath.dirname(root[: wildcard.start()]) if wildcard else root


class Scope:
    def __init__(
        self, request: SearchRequest, globs_of_type: Callable[[str], list[str]] | None = None
    ) -> None:
        self._request = request
        self._roots = list(zip(roots_of(request), request.paths or (".",), strict=True))
        self._folder = canonical(request.folder)
        self._wanted = [glob for glob in request.globs if not glob.startswith("!")]
        self._unwanted = [glob[1:].rstrip("/") for glob in request.globs if glob.startswith("!")]
        self._typed = (
            [glob for name in request.types for glob in globs_of_type(name)] if globs_of_type else []
        )
        self._is_named = line_matcher(request) if request.by_name and request.patterns else None

    def covers(self, path: str) -> bool:
        """Whether the search looks at a file that no ignore rule names."""
        for root, given in self._roots:
            rest = _below(root, path)
            if rest == "" and not self._request.by_name:
                return True  # A file that is named is searched whatever the filters say.
            if rest and self._passes(path, rest, given):
                return True
        return False

    def _passes(self, path: str, rest: str, given: str) -> bool:
        request = self._request
        parts = rest.split("/")
        if request.max_depth is not None and len(parts) > request.max_depth:
            return False
        if not request.sees_hidden and any(part.startswith(".") for part in parts):
            return False
        anchored = rest if request.globs_start_at_path else _below(self._folder, path) or path.lstrip("/")
        ignores_case = request.by_name and request.ignores_case
        if self._wanted and not any(_glob(glob, ignores_case)(anchored) for glob in self._wanted):
            return False
        if self._typed and not any(_glob(glob, False)(anchored) for glob in self._typed):
            return False
        for glob in self._unwanted:
            if _glob(glob, False)(anchored) or _glob(glob, False, is_folder=True)(anchored):
                return False
        printed = f"{given.rstrip('/')}/{rest}"
        for glob in request.path_globs:
            pair = (printed.lower(), glob.lower()) if ignores_case else (printed, glob)
            if fnmatchcase(pair[0], pair[1].removeprefix("!")) == glob.startswith("!"):
                return False
        if self._is_named is None:
            return True
        if not request.matches_whole_path:
            return self._is_named(parts[-1])
        return self._is_named(_below(self._folder, path) or rest)


def _below(root: str, path: str) -> str | None:
    """The rest of a path that lies under `root`: empty for `root` itself, and None for any other."""
    if not _WILDCARD.search(root):
        start = root.rstrip("/") + "/"
        return path[len(start) :] if f"{path}/".startswith(start) else None
    parts = path.split("/")
    matches = _glob(f"/{root.lstrip('/')}", False)
    ends = (end for end in range(len(parts), 0, -1) if matches("/".join(parts[:end]).lstrip("/")))
    return next(("/".join(parts[end:]) for end in ends), None)


@functools.lru_cache(256)
def _glob(glob: str, ignores_case: bool, *, is_folder: bool = False) -> Callable[[str], bool]:
    """Tells whether a glob matches a path as in a .gitignore, or with `is_folder` a folder above it."""
    from wcmatch import glob as wildcards
    from wcmatch._wcparse import PatternLimitException

    flags = wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB | wildcards.FORCEUNIX
    flags |= wildcards.IGNORECASE if ignores_case else wildcards.CASE
    pattern = glob.removeprefix("./").lstrip("/") if "/" in glob else f"**/{glob}"
    try:
        return wildcards.compile(f"{pattern}/**" if is_folder else pattern, flags=flags).match
    except (PatternLimitException, re.error, RecursionError):
        return lambda path: False


# The ways to loosen a search.


class Trial(NamedTuple):
    reason: Reason
    """Why the search missed, if this one finds something."""
    request: SearchRequest
    cause: str = ""
    """The same as a sentence, where the reason's usual one does not fit."""
    is_fault: bool = False
    """The search could not have worked, although its reason alone does not say so."""


def near_trials(request: SearchRequest) -> Iterator[Trial]:
    """Those that stay within the search's paths and need no further files read, the likeliest fault first."""
    if not request.by_name and (plain := as_plain_text(request)):
        yield Trial("syntax", plain)
    if repeating := with_repetition(request):
        yield Trial("syntax", repeating, "Without -E, grep reads + and {…} as plain signs.")
    if (globs := tuple(map(_with_plain_brackets, request.globs))) != request.globs:
        cause = "A glob reads brackets as a choice of one letter, but the path has them as they are."
        yield Trial("bad_filter", replace(request, globs=globs), cause)
    if (globs := tuple(glob.replace("\\", "/") for glob in request.globs)) != request.globs:
        yield Trial("bad_filter", replace(request, globs=globs), "A glob needs / between folders, not \\.")
    if not request.by_name and (globs := tuple(map(_at_any_depth, request.globs))) != request.globs:
        yield Trial("bad_filter", replace(request, globs=globs))
    if not request.ignores_case:
        yield Trial("case", replace(request, ignores_case=True))
    asks_by_glob = request.by_name and not request.patterns
    names = tuple(glob for glob in request.globs if asks_by_glob and not glob.startswith("!"))
    paths = tuple(glob for glob in request.path_globs if not (names or glob.startswith("!")))
    unfiltered = replace(request, globs=names, path_globs=paths if asks_by_glob else (), types=())
    if unfiltered != request:
        yield Trial("filter", unfiltered)
    if not request.sees_hidden:
        yield Trial("hidden", replace(request, sees_hidden=True))
    if not request.by_name and (spread := across_lines(request)):
        yield Trial("multiline", spread)


def wide_trial(request: SearchRequest, project: str) -> Trial | None:
    """The search over the whole project. None where any file would do for it, as for `docs/**`."""
    globs = tuple(map(_at_any_depth, request.globs))
    if request.by_name:
        if not plain_words(request):
            return None
        globs = tuple(map(_by_name_alone, globs))
    wide = replace(request, paths=(project,), globs=globs, max_depth=None)
    is_same = roots_of(request) == [project] and replace(wide, paths=request.paths) == request
    return None if is_same else Trial("path", wide)


def trial_from_top(request: SearchRequest, project: str) -> Trial | None:
    """The search with its paths starting at the project's folder, for a shell that had moved below it."""
    moved = replace(request, folder=project)
    below = _below(project, canonical(request.folder))
    if not below or not request.paths or roots_of(moved) == roots_of(request):
        return None
    cause = f"It ran in {below}, where its paths do not exist, so nothing was searched."
    return Trial("path", moved, cause, is_fault=True)


def _with_plain_brackets(glob: str) -> str:
    """Web frameworks name folders and files like `[id]`."""
    return re.sub(r"(?<![^/])\[(?=[\w.]+\](?:[/.]|$))", "[[]", glob)


def _by_name_alone(glob: str) -> str:
    """A glob without its folders, unless they are all that it asks for, as in `cart/*.py`."""
    name = glob.rpartition("/")[2]
    return glob if glob.startswith("!") or name.startswith("*.") else name


def _at_any_depth(glob: str) -> str:
    if "/" not in glob or glob.startswith(("**/", "!")):
        return glob
    return f"**/{glob.removeprefix('./').lstrip('/')}"


# A search as ripgrep's options, and as a command for a person or an agent to run.


def matching_options(request: SearchRequest) -> list[str]:
    """The options that decide whether a line matches."""
    switches = {
        "-i": request.ignores_case,
        "-w": request.whole_words,
        "-U": request.multiline,
        "-a": request.encoding == "binary",
        f"--encoding={request.encoding}": request.encoding not in ("", "binary"),
    }
    return [option for option, is_on in switches.items() if is_on]


def command_for(request: SearchRequest, start: str) -> str:
    """The search for a shell that is in the folder `start`."""
    roots = dict.fromkeys(fixed_part(root) for root in roots_of(request))
    paths = [_from(start, root) for root in roots]
    reach = {"--hidden": request.sees_hidden, "--no-ignore": request.sees_ignored}
    options = [option for option, is_on in reach.items() if is_on]
    if request.by_name and request.patterns and not request.matches_whole_path:
        case = "-i" if request.ignores_case else "-s"
        return shlex.join(["fd", *options, case, "--", expression(request), *paths])
    globs = [_at_any_depth(glob) for glob in request.globs]
    if request.by_name and request.finds == "folders":
        globs = [f"**/{glob.removeprefix('**/')}/**" for glob in globs if not glob.startswith("!")]
    glob_option = "--iglob" if request.by_name and request.ignores_case else "-g"
    options += [word for glob in globs for word in (glob_option, glob)]
    options += [f"--type={name}" for name in request.types]
    pattern = expression(request)
    marked = ["-e", pattern] if pattern.startswith("-") else [pattern]
    if request.syntax == "perl" and re.search(r"\(\?<?[=!]|\\[1-9K]", pattern):
        marked.insert(0, "-P")
    if not request.by_name:
        return shlex.join(["rg", "-n", *matching_options(request), *options, *marked, *paths])
    # With `.` named, every line would start with `./`, which a pattern with `^` does not expect.
    if request.patterns and paths == ["."]:
        paths = []
    listing = shlex.join(["rg", "--files", *options, *paths])
    if not request.patterns:
        return listing
    return f"{listing} | {shlex.join(['rg', *matching_options(request), *marked])}"


def _from(start: str, path: str) -> str:
    """A path as it is typed in the folder `start`."""
    rest = _below(start, path)
    if rest is None:
        return path
    return f"./{rest}" if rest.startswith("-") else rest or "."
