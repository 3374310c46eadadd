"""The fields of an ATIF trajectory, versions 1.0 to 1.8, that reach the model or describe a call."""

from typing import Any

import msgspec
from msgspec import Struct, field

from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.usage import SignedTokens, Tokens, inclusive_usage
from ctxtop.core.model.records import Usage


class AtifMoreMetrics(Struct, gc=False):
    """The format has no field for writes to the cache, so each of Harbor's converters names its own."""

    cache_creation_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0


class AtifMetrics(Struct, gc=False):
    prompt_tokens: SignedTokens = 0
    """The cache included."""
    completion_tokens: SignedTokens = 0
    cached_tokens: Tokens = 0
    cost_usd: float | None = None
    extra: AtifMoreMetrics | None = None

    def neutral(self, adds_writes: bool = False) -> Usage:
        """Early converters left writes to the cache out of `prompt_tokens`."""
        more = self.extra or AtifMoreMetrics()
        written = (
            more.cache_creation_input_tokens or more.cache_write_input_tokens or more.cache_write_tokens or 0
        )
        usage = inclusive_usage(self.prompt_tokens, self.completion_tokens, self.cached_tokens, written)
        if adds_writes and usage.prompt == self.prompt_tokens:
            usage.prompt += written
        return usage


class AtifToolCall(Struct, gc=False):
    tool_call_id: str = ""
    function_name: str = ""
    arguments: Any = None


class AtifReference(Struct, gc=False):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class AtifResult(Struct, gc=False):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[AtifReference] | None = None
    extra: dict[str, Any] | None = None

    @property
    def failed(self) -> bool:
        return any(at(self.extra, key) is True for key in ("is_error", "tool_result_is_error"))


class AtifObservation(Struct, gc=False):
    results: list[AtifResult] = []


class AtifAgent(Struct, gc=False):
    name: str = ""
    version: str | None = None
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None
    extra: dict[str, Any] | None = None

    @property
    def cwd(self) -> str:
        extra = self.extra or {}
        folders = extra["cwds"] if isinstance(extra.get("cwds"), list) else [extra.get("cwd")]
        return next((folder for folder in folders if isinstance(folder, str)), "")


class AtifRecord(Struct, gc=False):
    """A step, or the other fields of its trajectory."""

    source: str = ""
    timestamp: str | None = None
    model_name: str | None = None
    message: Any = None
    reasoning_content: str | None = None
    tool_calls: list[AtifToolCall] | None = None
    observation: AtifObservation | None = None
    metrics: AtifMetrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: dict[str, Any] | None = None

    session_id: str | None = None
    trajectory_id: str | None = None
    agent: AtifAgent = field(default_factory=AtifAgent)
    continued_trajectory_ref: str | None = None

    @property
    def replaces_context(self) -> bool:
        return bool(at(self.extra, "context_management", "boundary") == "replace")

    @property
    def sidechain(self) -> str:
        """Harbor puts the steps of Claude Code's sub-agents among their parent's. Empty for the parent's."""
        extra = self.extra or {}
        return f"sidechain-{extra.get('agent_id') or 1}" if extra.get("is_sidechain") is True else ""


RECORD = msgspec.json.Decoder(AtifRecord, strict=False)
