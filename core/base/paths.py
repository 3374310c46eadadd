"""Where the project is, where ctxtop keeps its own data, and whether a file has changed."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.dependencies import tracked
from ctxtop.core.base.errors import CtxtopError

PathName = str | os.PathLike[str]

# What platformdirs answers when nothing is set. Importing it takes a fifth of a short command's time.
_USUAL_DATA_HOMES = {"linux": ".local/share/ctxtop", "darwin": "Library/Application Support/ctxtop"}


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
    if sys.platform in _USUAL_DATA_HOMES and not os.environ.get("XDG_DATA_HOME"):
        return Path.home() / _USUAL_DATA_HOMES[sys.platform]
    import platformdirs

    return platformdirs.user_data_path("ctxtop", appauthor=False)


class FileStamp(NamedTuple):
    """What `stat` shows of a file or folder. It differs after a write, and after a swap for another file."""

    modified_ns: int
    size: int
    changed_ns: int
    """When the inode last changed, which shows a copy that kept the time of writing."""
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStamp":
        return cls(status.st_mtime_ns, status.st_size, status.st_ctime_ns, status.st_ino)

    @property
    def modified(self) -> float:
        """The Unix time of the last write."""
        return self.modified_ns / 1e9

    def __str__(self) -> str:
        """Stores keep stamps in this form, so it must not change."""
        return f"{self.size} {self.modified_ns} {self.changed_ns} {self.inode}"


NO_FILE = FileStamp(0, 0, 0, 0)


@tracked
def file_stamp(path: PathName) -> FileStamp:
    """The stamp of a file or folder, or `NO_FILE` if it cannot be looked at."""
    try:
        return FileStamp.of(os.stat(path))
    except (OSError, ValueError):
        return NO_FILE


@tracked
def files_matching(folder: PathName, pattern: str) -> list[Path]:
    """The sorted matches of a glob pattern. A cached result that used them goes when one is added."""
    return sorted(Path(folder).glob(pattern))


def database_stamp(path: PathName) -> tuple[FileStamp, FileStamp]:
    """The stamps of a SQLite database and of its write-ahead log, where the newest rows are.

    Merely reading a database can leave an empty log, or set the log's owner again. Neither is a change.
    """
    log = file_stamp(f"{os.path.realpath(path)}-wal")
    return file_stamp(path), log._replace(changed_ns=0) if log.size else NO_FILE
