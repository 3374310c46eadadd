"""The fields of Cline's files that reach the model or describe a call."""

from typing import Any

import msgspec
from msgspec import Struct, field

from ctxtop.core.agents.reading.usage import InclusiveUsage
from ctxtop.core.agents.timestamps import Milliseconds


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
