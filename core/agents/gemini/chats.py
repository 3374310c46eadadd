"""Where Gemini CLI keeps its chats and their sub-agents."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctxtop.core.agents.agent import files_under, written_since
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.model.listing import Location


def locations(roots: list[Path]) -> Iterator[Location]:
    folders = files_under(roots, range(1, 2), ("chats",))
    return (Location(path) for path in _chats_in(folders) if path.name.startswith("session-"))


def subagent_locations(chat: Path, session_id: str, since: float = 0) -> list[Location]:
    """A session's sub-agents, which are in a folder named by its id."""
    if not re.fullmatch(r"[\w-]+", session_id):
        return []
    return written_since(_chats_in([chat.parent / session_id]), since)


def project_of(chat: Path) -> str:
    """The project's folder, which a file beside the folder of chats names."""
    chats_folder = next((parent for parent in chat.parents[:2] if parent.name == "chats"), None)
    if chats_folder is None:
        return ""
    root_file = chats_folder.with_name(".project_root")
    file_stamp(root_file)  # A cached listing then holds only until this file changes.
    try:
        return root_file.read_text("utf-8").strip()
    except (OSError, ValueError):
        return ""


def _chats_in(folders: Iterable[Path]) -> Iterator[Path]:
    """Resuming an old `.json` chat copies it to `.jsonl`, which is then the live one."""
    for path in files_under(folders, range(1), (".json", ".jsonl")):
        if path.suffix == ".jsonl" or not os.path.exists(path.with_suffix(".jsonl")):
            yield path
