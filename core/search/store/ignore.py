"""Ignore files, read by git's rules. dulwich compiles the patterns, and is imported only if there are any."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dulwich.ignore import Pattern

PRIVATE_LIST = ".ctxtopignore"
IGNORE_FILES = (".gitignore", ".ignore", PRIVATE_LIST)


class IgnoreFile(NamedTuple):
    name: str
    folder: str  # Its patterns start from here.
    patterns: "list[Pattern]"


class Rules(NamedTuple):
    """The ignore files that govern a folder, weakest first."""

    files: tuple[IgnoreFile, ...] = ()
    ignore_case: bool = False

    def inside(self, folder: Path, names: tuple[str, ...] = IGNORE_FILES) -> "Rules":
        """These rules and those of a folder's own files."""
        own = [(name, folder / name) for name in names]
        return self._with(folder, own)

    def _with(self, folder: Path, files: list[tuple[str, Path]]) -> "Rules":
        start = os.path.join(folder, "")
        found = [
            IgnoreFile(name, start, list(_patterns(path, self.ignore_case)))
            for name, path in files
            if os.path.isfile(path)
        ]
        # No other file can bring back what a .ctxtopignore leaves out.
        ordered = sorted((*self.files, *found), key=lambda file: file.name == PRIVATE_LIST)
        return self._replace(files=tuple(ordered))

    def ignored_by(self, path: str, is_folder: bool) -> str | None:
        """The name of the file that ignores a path, whose folders are taken to be included."""
        for file in reversed(self.files):
            name = os.fsencode(path[len(file.folder) :].replace(os.sep, "/"))
            for pattern in reversed(file.patterns):
                if pattern.matches(name, is_folder):
                    return file.name if pattern.is_exclude else None
        return None


def rules_above(folder: Path) -> Rules:
    """The rules that a folder inherits. Naming an ignored folder sets aside those that ignore it."""
    line = [folder, *folder.parents]
    top = next((each for each in line if (each / ".git").exists()), None)
    rules = Rules()
    for parent in reversed(line[1:]):
        if parent == top:
            rules = _with_repository(rules, top)
        rules = rules.inside(parent, IGNORE_FILES if top and parent.is_relative_to(top) else (PRIVATE_LIST,))
    if folder == top:
        rules = _with_repository(rules, top)
    kept = [file for file in rules.files if not _covers(file, rules, line)]
    return rules._replace(files=tuple(kept))


def _covers(file: IgnoreFile, rules: Rules, line: list[Path]) -> bool:
    below = [str(each) for each in line if str(each).startswith(file.folder) and each.name]
    return any(rules._replace(files=(file,)).ignored_by(path, True) for path in below)


def is_private(path: str | os.PathLike[str]) -> bool:
    """Whether a `.ctxtopignore` in a folder above a file leaves it out, under its own name or a link's."""
    for spelling in {os.path.abspath(path), os.path.realpath(path)}:
        file, rules = Path(spelling), Rules()
        for step in [*reversed(file.parents), file][1:]:
            rules = rules.inside(step.parent, (PRIVATE_LIST,))
            if rules.ignored_by(str(step), step != file or file.is_dir()):
                return True
    return False


def _with_repository(rules: Rules, top: Path) -> Rules:
    """Adds the person's global ignore file, and the repository's `info/exclude`."""
    from dulwich.config import ConfigFile, StackedConfig
    from dulwich.ignore import default_user_ignore_filter_path

    control = _control_folder(top)
    files = [(".git/info/exclude", control / "info" / "exclude")]
    with suppress(OSError, ValueError):  # Git itself reports a configuration that cannot be read.
        own = [ConfigFile.from_path(control / "config")] if (control / "config").is_file() else []
        config = StackedConfig([*own, *StackedConfig.default_backends()])
        personal = top / os.path.expanduser(default_user_ignore_filter_path(config))
        files.insert(0, ("git's global ignore file", personal))
        rules = rules._replace(ignore_case=bool(config.get_boolean(b"core", b"ignorecase", False)))
    return rules._with(top, files)


def _control_folder(top: Path) -> Path:
    """In a worktree or a submodule, `.git` is a file that says where the real folder is."""
    control = top / ".git"
    with suppress(OSError):
        control = top / os.fsdecode(control.read_bytes().removeprefix(b"gitdir:").strip())
        control = control / os.fsdecode((control / "commondir").read_bytes().strip())
    return control


def _patterns(path: Path, ignore_case: bool) -> "Iterator[Pattern]":
    from dulwich.ignore import Pattern, read_ignore_patterns
    from dulwich.wildmatch import MalformedPattern

    try:
        data = path.read_bytes()
    except OSError:
        return
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell's `>` writes it.
        data = data.decode("utf_16", "replace").encode()
    for line in read_ignore_patterns(io.BytesIO(data.removeprefix(codecs.BOM_UTF8))):
        with suppress(MalformedPattern):  # As in git, it matches nothing.
            yield Pattern(line, ignore_case)
