"""Finding Cline's sessions, and the files that make one up."""

import re
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.cline.schema import ClineManifest
from ctxtop.core.agents.reading.document import read_document
from ctxtop.core.agents.session_files import files_under, written_since
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location

_MESSAGES = ".messages.json"


def locations(folders: list[Path]) -> Iterator[Location]:
    """A session's folder is named as its own messages are. The other files in it are sub-agents'."""
    return map(Location, filter(_is_main_session, files_under(folders, range(1, 2), (_MESSAGES,))))


def messages_file(path: Path) -> Path:
    """The file with a session's messages, given that or its manifest or its compaction."""
    if path.name.endswith(_MESSAGES) or "sessionId" in read_document(path):
        return path
    if not (found := _sibling(path, _MESSAGES)).is_file():
        raise CtxtopError(
            f"{path} belongs to a Cline session, but its messages are in {found.name}, which is missing."
        )
    return found


def compaction_file(messages: Path) -> Path:
    return _sibling(messages, ".compaction.json")


def manifest_of(messages: Path) -> ClineManifest:
    """A sub-agent has none of its own, and gets its parent's."""
    own = _sibling(messages, ".json")
    path = own if own != messages and own.is_file() else messages.with_name(f"{messages.parent.name}.json")
    return settings_in(path, ClineManifest)


def subagent_locations(messages: Path, since: float = 0) -> list[Location]:
    paths = messages.parent.glob(f"*{_MESSAGES}") if _is_main_session(messages) else ()
    return written_since(sorted(path for path in paths if path != messages), since)


def _is_main_session(messages: Path) -> bool:
    return messages.name == f"{messages.parent.name}{_MESSAGES}"


def _sibling(path: Path, suffix: str) -> Path:
    return path.with_name(re.sub(r"(\.messages|\.compaction)?\.json$", "", path.name) + suffix)
