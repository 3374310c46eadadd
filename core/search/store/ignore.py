"""Ignore files, read by git's rules, and the walk that finds the files to index."""

import codecs
import io
import os
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.search.store import catalog

if TYPE_CHECKING:
    from dulwich.ignore import Pattern


# Ignore files, read by git's rules. dulwich compiles the patterns, and is imported only if there are any.

PRIVATE_LIST = ".ctxtopignore"
IGNORE_FILES = (".gitignore", ".ignore", PRIVATE_LIST)


class IgnoreFile(NamedTuple):
    name: str
    folder: str  # Its patterns start from here.
    patterns: "dict[str, Pattern]"  # In order, each under a digest of its text and of this file's place.


class Rules(NamedTuple):
    """The ignore files that govern a folder, weakest first."""

    files: tuple[IgnoreFile, ...] = ()
    ignore_case: bool = False
    git_files: tuple[Path, ...] = ()  # The repository's settings and lists, whether or not they exist.

    @property
    def digests(self) -> set[str]:
        return {digest for file in self.files for digest in file.patterns}

    def inside(self, folder: Path, names: tuple[str, ...] = IGNORE_FILES) -> "Rules":
        """These rules and those of a folder's own files."""
        return self._with_files(folder, {name: folder / name for name in names})

    def in_repository(self, top: Path) -> "Rules":
        """The rules that a repository starts with: git's own lists, and any `.ctxtopignore` above it."""
        from dulwich.config import ConfigFile, StackedConfig
        from dulwich.ignore import default_user_ignore_filter_path

        control = _control_folder(top)
        settings = [control / "config", Path.home() / ".gitconfig"]
        lists = {".git/info/exclude": control / "info" / "exclude"}
        ignore_case = False
        with suppress(OSError, ValueError):  # Git itself reports a configuration that cannot be read.
            own = [ConfigFile.from_path(control / "config")] if (control / "config").is_file() else []
            config = StackedConfig([*own, *StackedConfig.default_backends()])
            settings += [Path(path) for file in config.backends if (path := getattr(file, "path", None))]
            personal = top / os.path.expanduser(default_user_ignore_filter_path(config))
            lists = {"git's global ignore file": personal, **lists}
            ignore_case = bool(config.get_boolean(b"core", b"ignorecase", False))
        private = tuple(file for file in self.files if file.name == PRIVATE_LIST)
        return Rules(private, ignore_case, (*settings, *lists.values()))._with_files(top, lists)

    def without(self, digests: Set[str]) -> "Rules":
        """These rules, less the patterns that have the digests."""
        files = []
        for file in self.files:
            kept = {digest: pattern for digest, pattern in file.patterns.items() if digest not in digests}
            files.append(file._replace(patterns=kept))
        return self._replace(files=tuple(files))

    def ignored_by(self, path: str, is_folder: bool) -> str | None:
        """The name of the file that ignores a path, whose folders are taken to be included."""
        for file in reversed(self.files):
            name = os.fsencode(path[len(file.folder) :].replace(os.sep, "/"))
            for pattern in reversed(file.patterns.values()):
                if pattern.matches(name, is_folder):
                    return file.name if pattern.is_exclude else None
        return None

    def _with_files(self, folder: Path, paths: dict[str, Path]) -> "Rules":
        found = [
            _read(name, folder, path, self.ignore_case)
            for name, path in paths.items()
            if os.path.isfile(path)
        ]
        # No other file can bring back what a .ctxtopignore leaves out.
        ordered = sorted((*self.files, *found), key=lambda file: file.name == PRIVATE_LIST)
        return self._replace(files=tuple(ordered))


def rules_above(folder: Path) -> Rules:
    """The rules that a folder inherits. Naming an ignored folder sets aside the files that ignore it."""
    top = next((above for above in (folder, *folder.parents) if is_repository(above)), None)
    rules = Rules()
    for parent in reversed(folder.parents):
        if parent == top:
            rules = rules.in_repository(top)
        rules = rules.inside(parent, IGNORE_FILES if top and parent.is_relative_to(top) else (PRIVATE_LIST,))
    if folder == top:
        rules = rules.in_repository(top)
    kept = [file for file in rules.files if not _ignores_folder(file, folder)]
    return rules._replace(files=tuple(kept))


def is_repository(folder: Path) -> bool:
    return os.path.exists(folder / ".git")


def _ignores_folder(file: IgnoreFile, folder: Path) -> bool:
    """Whether one file ignores a folder, or a folder above it."""
    steps = [str(step) for step in (folder, *folder.parents) if step.name]
    return any(Rules((file,)).ignored_by(step, True) for step in steps if step.startswith(file.folder))


def is_private(path: str | os.PathLike[str]) -> bool:
    """Whether a `.ctxtopignore` in a folder above a file leaves it out, under its own name or a link's."""
    for spelling in {os.path.abspath(path), os.path.realpath(path)}:
        file = Path(spelling)
        rules = Rules()
        for step in [*reversed(file.parents), file][1:]:
            rules = rules.inside(step.parent, (PRIVATE_LIST,))
            if rules.ignored_by(str(step), step != file or os.path.isdir(file)):
                return True
    return False


def _control_folder(top: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that says where the real folder is."""
    control = top / ".git"
    with suppress(OSError):
        control = top / os.fsdecode(control.read_bytes().removeprefix(b"gitdir:").strip())
        control = control / os.fsdecode((control / "commondir").read_bytes().strip())
    return control


def _read(name: str, folder: Path, path: Path, ignore_case: bool) -> IgnoreFile:
    patterns: dict[str, Pattern] = {}
    for line, pattern in _patterns(path, ignore_case):
        digest = sha256(b"\0".join((bytes(folder), name.encode(), line))).hexdigest()[:16]
        patterns.pop(digest, None)  # A line that is repeated counts in its last place.
        patterns[digest] = pattern
    return IgnoreFile(name, os.path.join(folder, ""), patterns)


def _patterns(path: Path, ignore_case: bool) -> "Iterator[tuple[bytes, Pattern]]":
    from dulwich.ignore import Pattern, read_ignore_patterns
    from dulwich.wildmatch import MalformedPattern

    try:
        data = path.read_bytes()
    except OSError:
        return
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell's `>` writes it.
        data = data.decode("utf_16", "replace").encode()
    if path.name == PRIVATE_LIST:  # git ends no line at a lone CR, but here that would leak every path.
        data = b"\n".join(data.splitlines())
    for line in read_ignore_patterns(io.BytesIO(data.removeprefix(codecs.BOM_UTF8))):
        with suppress(MalformedPattern):  # As in git, it matches nothing.
            yield line, Pattern(line, ignore_case)


# Finds the files to index, and says why each of the others is left out.

_TOOL_FOLDERS = frozenset((".git", ".hg", ".svn", ".jj", "node_modules", "__pycache__", ".venv"))


class Skipped(Struct, frozen=True):
    path: str
    reason: str


def walk(
    root: Path,
    own_data: Path,
    *,
    stamps: dict[Path, str | None] | None = None,
    known: Callable[[bytes], bool] | None = None,
    inherited: Rules | None = None,
) -> Iterator[Path | Skipped]:
    """The files under a folder. A folder that is left out is listed once, and not entered.

    `stamps` receives each folder that is entered. Files and folders that are `known` are passed over.
    Without `inherited` rules, the folder is taken to have been named just now.
    """
    pending = [(root, rules_above(root) if inherited is None else inherited)]
    while pending:
        folder, rules = pending.pop()
        try:
            stamp = catalog.stamp(folder.stat())  # First, so that no file can arrive unnoticed in between.
            children = sorted(os.scandir(folder), key=lambda child: child.name)
        except OSError as error:
            yield Skipped(str(folder), f"unreadable: {error.strerror}")
            continue
        if stamps is not None:
            stamps[folder] = stamp
        if folder != root and any(child.name == ".git" for child in children):
            rules = rules_above(folder)  # Another repository, with rules of its own.
        rules = rules.inside(folder)
        folders = []
        for child in children:
            if known and known(os.fsencode(child.path)):
                continue
            if reason := _reason_to_skip(child, rules, own_data):
                yield Skipped(child.path, reason)
            elif child.is_dir():
                folders.append((Path(child.path), rules))
            else:
                yield Path(child.path)
        pending += reversed(folders)


def _reason_to_skip(child: os.DirEntry[str], rules: Rules, own_data: Path) -> str | None:
    if child.is_symlink():
        return "symbolic link"
    if child.name in _TOOL_FOLDERS:
        return "version control or dependencies"
    if child.path == str(own_data):
        return "ctxtop's own data"
    if not child.is_dir() and is_credential_file(child.path):
        return "credential file"
    file = rules.ignored_by(child.path, child.is_dir())
    return f"ignored by {file}" if file else None
