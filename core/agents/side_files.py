"""Listing the files beside sessions that hold some of their text."""

import os
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.agent import SideFile


def side_files_in(
    folders: list[Path], pattern: str, *, has_session: bool = False, is_output: bool = False
) -> Iterator[SideFile]:
    """The files that match a pattern. With `has_session`, each one's folder is named by its session's id."""
    import glob

    for folder in folders:
        for path in glob.iglob(os.path.join(glob.escape(str(folder)), pattern)):
            session = os.path.basename(os.path.dirname(path)).removeprefix("session-") if has_session else ""
            yield SideFile(path, session, is_output)
