"""The paths in an agent's permission rules and ignore files, and those that a command names."""

import functools
import glob
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ctxtop.core.agents.integration import PathRule
from ctxtop.core.agents.settings import read_bytes

_QUOTED = re.compile(r"""'([^']+)'|"([^"]+)\"""")
_WORD = re.compile(r"""[^\s'"`;|&<>()=,]+""")
_MOST_MATCHES = 1000
_MOST_FOLDERS = 3


@functools.cache
def working_folders(folder: Path, cwd: Path) -> tuple[Path, ...]:
    """The folders of a project in which a session may have started, on its way down to `cwd`."""
    project = folder.resolve()
    inside = (parent for parent in cwd.parents if parent.is_relative_to(folder) or parent == project)
    return tuple(dict.fromkeys((folder, project, cwd, *inside)))


def path_rule(path: str, origin: str, working: tuple[Path, ...], anchor: Path | None = None) -> PathRule:
    """A rule for a path or glob. `//x` is absolute, `~/x` is in the home folder, and `x` is in `working`.

    `/x` is absolute in some agents and starts from the settings file's folder, `anchor`, in others. People
    often mean the one that their agent does not, so it counts as both, and as starting from `working`.
    """
    top = Path(working[0].anchor)
    path = re.sub("(?<=[^/])/+", "/", path)
    if drive := re.match(r"(?://([a-z])/|([a-z]):[/\\])", path, re.IGNORECASE) if top.drive else None:
        roots = [Path(f"{drive[1] or drive[2]}:/")]
        rest = path[drive.end() :].replace("\\", "/")
    elif path.startswith("//"):
        roots = [top]
        rest = path.lstrip("/")
    elif path.startswith("~/"):
        roots = [Path.home()]
        rest = path[2:]
    elif path.startswith("/"):
        roots = [anchor or top, top, *working]
        rest = path[1:]
    elif path.startswith("../"):
        roots = list(working)
        rest = path
    else:
        path = path.removeprefix("./")
        pattern = "**" if path in ("", ".") else f"**/{path}" if re.fullmatch(r"[^/!]+/\*\*", path) else path
        return PathRule(_spellings(list(working)), pattern, origin)
    # Plain leading folders join the root, so that a link among them is followed too.
    while (head := re.match(r"([^/*?\[\\]+)/(?=.)", rest)) is not None:
        roots = [Path(os.path.normpath(root / head[1])) for root in roots]
        rest = rest[head.end() :]
    return PathRule(_spellings(roots), f"/{rest or '**'}", origin)


def ignore_file_rules(name: str, working: tuple[Path, ...]) -> Iterator[PathRule]:
    """The lines of an agent's ignore file. An exception (`!`) only allows more, so it is left out."""
    for folder in working:
        for line in (read_bytes(folder / name) or b"").decode("utf-8-sig", "replace").splitlines():
            if line.strip() and not line.startswith(("#", "!")):
                yield PathRule((folder,), line, f"listed in {name}")


def named_files(text: str, cwd: Path) -> Iterator[str]:
    """The files that a path, a command line or a tool's arguments may name, with patterns expanded."""
    if os.path.isabs(text) and os.path.isfile(text):
        words = [text]
    else:
        # Quotes may hold one name with spaces, or a whole command, as after `sh -c`.
        words = [*_WORD.findall(text), *(single or double for single, double in _QUOTED.findall(text))]
    folders = [str(cwd)]
    for word in dict.fromkeys(words):
        for folder in list(folders):
            path = os.path.join(folder, os.path.expanduser(word))
            if "\0" in path:
                continue
            if os.path.isdir(path) and len(folders) < _MOST_FOLDERS:
                folders.append(path)  # The command may change into it.
            if os.path.lexists(path) or word.startswith(".") or "/" in word:
                yield path
            if glob.has_magic(word):
                yield from islice(glob.iglob(path), _MOST_MATCHES)


def _spellings(roots: list[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys((*roots, *(root.resolve() for root in roots))))
