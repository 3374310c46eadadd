"""Qwen Code's sub-agents, and what the ends of a session's file say."""

from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.qwen.schema import PAYLOAD, RECORD, QwenRecord
from ctxtop.core.agents.reading.ends import first_lines, late_short_lines, lines_with
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.agents.session_files import move_to, written_since
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.model.listing import Listing, Location, SubAgent

_HEAD_LINES = 12


class _QwenFlags(Struct):
    model: str = ""


class QwenSubAgentNotes(Struct, rename="camel"):
    """What the file beside a sub-agent's transcript says of it."""

    description: str = ""
    created_at: str = ""
    model: str = ""
    persisted_cli_flags: _QwenFlags = field(default_factory=_QwenFlags)

    @property
    def model_used(self) -> str:
        return self.model or self.persisted_cli_flags.model


def subagent_locations(path: Path, since: float = 0) -> list[Location]:
    return written_since((path.parent.parent / "subagents" / path.stem).glob("agent-*.jsonl"), since)


def subagents(path: Path) -> list[SubAgent]:
    paths = (location.path for location in subagent_locations(path))
    found = sorted(((notes_of(each), each) for each in paths), key=lambda pair: (pair[0].created_at, pair[1]))
    return [SubAgent(Location(each), notes.description or "Sub-agent") for notes, each in found]


def notes_of(subagent: Path) -> QwenSubAgentNotes:
    return settings_in(subagent.with_suffix(".meta.json"), QwenSubAgentNotes)


def parents_window(subagent: Path, model: str) -> int:
    """A sub-agent's records state no window, but its parent's do. 0 if that is for another model."""
    parent = subagent.parent.parent.parent / "chats" / f"{subagent.parent.name}.jsonl"
    reply = _last_reply(parent) if parent.is_file() else None
    return (reply.context_window_size or 0) if reply and reply.model == model else 0


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime)
    for record in decode_lines(first_lines(path, _HEAD_LINES), RECORD):
        listing.id, listing.cwd = record.agent_id or record.session_id or listing.id, record.cwd
        if record.agent_id:
            listing.is_subagent, listing.parent_id = True, record.session_id
        if record.is_typed and record.message:
            texts = (part.get("text") for part in record.message.parts or () if isinstance(part, dict))
            listing.title = next((text[:200] for text in texts if isinstance(text, str)), "")
            break
    listing.title = _name_of(path) or listing.title
    if (reply := _last_reply(path)) and reply.usage_metadata:
        listing.model = reply.model or notes_of(path).model_used
        listing.prompt_tokens = reply.usage_metadata.neutral().prompt
        move_to(listing, reply.cwd)
    return listing


def _name_of(path: Path) -> str:
    records = decode_lines((line for line in late_short_lines(path) if b'"custom_title"' in line), RECORD)
    payloads = (bytes(record.system_payload) for record in records if record.subtype == "custom_title")
    return next((payload.custom_title or "" for payload in decode_lines(payloads, PAYLOAD)), "")


def _last_reply(path: Path) -> QwenRecord | None:
    records = decode_lines(lines_with(b'"usageMetadata"', path), RECORD)
    return next((record for record in records if record.type == "assistant" and record.usage_metadata), None)
