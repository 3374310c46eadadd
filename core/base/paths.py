"""Where the project is, and where ctxtop keeps its own data."""

import functools
import os
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError


def find_project(chosen: str | os.PathLike[str] | None = None, start: Path | None = None) -> Path:
    """The chosen folder, else the git root above `start`, else `start` (the current folder)."""
    if chosen is not None:
        project = Path(chosen).expanduser().resolve()
        if not project.is_dir():
            raise CtxtopError(f"The project {chosen} is not a folder.")
        return project
    here = (start or Path.cwd()).resolve()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def main_worktree(folder: Path) -> Path | None:
    """The repository that a linked worktree was made from. None for any other folder."""
    try:
        link = (folder / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
    except (OSError, ValueError):
        return None
    # Git keeps a worktree's own files in COMMON/worktrees/NAME, and a submodule's in COMMON/modules/NAME.
    own = Path(os.path.realpath(folder / link)) if "\0" not in link else folder
    if own.parent.name != "worktrees":
        return None
    common = own.parent.parent
    return common.parent if common.name.startswith(".") else common


def data_home() -> Path:
    if moved := os.environ.get("CTXTOP_HOME"):
        return Path(moved).expanduser().absolute()
    return _usual_data_home(*map(os.environ.get, ("HOME", "XDG_DATA_HOME", "LOCALAPPDATA")))


@functools.cache
def _usual_data_home(*_variables: str | None) -> Path:
    import platformdirs

    return platformdirs.user_data_path("ctxtop", appauthor=False)
