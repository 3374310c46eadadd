"""Turning the path in an agent's permission rule, or in its ignore file, into a `PathRule`."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.integration import PathRule
from ctxtop.core.agents.settings import read_bytes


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
    top, path = Path(working[0].anchor), re.sub("(?<=[^/])/+", "/", path)
    if drive := re.match(r"(?://([a-z])/|([a-z]):[/\\])", path, re.IGNORECASE) if top.drive else None:
        roots, rest = [Path(f"{drive[1] or drive[2]}:/")], path[drive.end() :].replace("\\", "/")
    elif path.startswith("//"):
        roots, rest = [top], path.lstrip("/")
    elif path.startswith("~/"):
        roots, rest = [Path.home()], path[2:]
    elif path.startswith("/"):
        roots, rest = [anchor or top, top, *working], path[1:]
    elif path.startswith("../"):
        roots, rest = list(working), path
    else:
        path = path.removeprefix("./")
        pattern = "**" if path in ("", ".") else f"**/{path}" if re.fullmatch(r"[^/!]+/\*\*", path) else path
        return PathRule(_spellings(list(working)), pattern, origin)
    # Plain leading folders join the root, so that a link among them is followed too.
    while (head := re.match(r"([^/*?\[\\]+)/(?=.)", rest)) is not None:
        roots, rest = [Path(os.path.normpath(root / head[1])) for root in roots], rest[head.end() :]
    return PathRule(_spellings(roots), f"/{rest or '**'}", origin)


def ignore_file_rules(name: str, working: tuple[Path, ...]) -> Iterator[PathRule]:
    """The lines of an agent's ignore file. An exception (`!`) only allows more, so it is left out."""
    for folder in working:
        for line in (read_bytes(folder / name) or b"").decode("utf-8-sig", "replace").splitlines():
            if line.strip() and not line.startswith(("#", "!")):
                yield PathRule((folder,), line, f"listed in {name}")


def _spellings(roots: list[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys((*roots, *(root.resolve() for root in roots))))
