"""The files that make up a session of Cline's, and their fields that reach the model or describe a call."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from ctxtop.core.agents.agent import files_under, written_since
from ctxtop.core.agents.reading.content import Milliseconds
from ctxtop.core.agents.reading.document import read_document
from ctxtop.core.agents.reading.usage import InclusiveUsage
from ctxtop.core.agents.settings.reading import settings_in
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location

# The fields of Cline's files that reach the model or describe a call.


class ClineMetrics(InclusiveUsage):
    cost: float | None = None


class ClineModel(Struct, gc=False):
    id: str = ""
    provider: str = ""


class ClineMetadata(Struct, rename="camel", gc=False):
    kind: str | None = None
    display_only: bool | None = None
    user_run_span: int | None = None
    """0 on a user message that the person did not type."""


class ClineOrigin(Struct, gc=False):
    version: str = ""


class ClineRecord(Struct, gc=False):
    """A message, or the other fields of the file that holds the messages."""

    id: str | None = None
    role: str = ""
    content: list[dict[str, Any]] | str | None = None
    ts: Milliseconds | None = None
    model_info: ClineModel | None = field(default=None, name="modelInfo")
    metrics: ClineMetrics | None = None
    metadata: ClineMetadata = field(default_factory=ClineMetadata)

    session_id: str = field(default="", name="sessionId")
    agent: str = ""
    system_prompt: str | None = None
    origin: ClineOrigin | None = None

    @property
    def parts(self) -> list[dict[str, Any]]:
        if isinstance(self.content, str):
            return [{"type": "text", "text": self.content}]
        return self.content or []

    @property
    def starts_turn(self) -> bool:
        """Whether the person typed it."""
        is_users = self.role == "user" and self.metadata.user_run_span != 0 and not self.is_summary
        return is_users and any(part.get("type") != "tool_result" for part in self.parts)

    @property
    def is_summary(self) -> bool:
        return self.metadata.kind == "compaction_summary"


class ClineFork(Struct, rename="camel"):
    forked_at: str = ""


class ClineManifestMetadata(Struct):
    title: str = ""
    fork: ClineFork | None = None


class ClineManifest(Struct):
    session_id: str = ""
    started_at: str = ""
    model: str = ""
    cwd: str = ""
    prompt: str = ""
    metadata: ClineManifestMetadata = field(default_factory=ClineManifestMetadata)


RECORD = msgspec.json.Decoder(ClineRecord, strict=False)


# Finding Cline's sessions, and the files that make one up.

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
