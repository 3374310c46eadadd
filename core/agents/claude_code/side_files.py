"""The other files of a session of Claude Code: sub-agents, saved outputs, and calls of its own."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxtop.core.agents.agent import SideFile, entries_of, written_since
from ctxtop.core.agents.claude_code.schema import RECORD, ClaudeRecord
from ctxtop.core.agents.reading.jsonl import decode_lines
from ctxtop.core.agents.reading.opening import SNIFFED_LINES, first_lines, lines_of
from ctxtop.core.agents.reading.usage import AnthropicUsage
from ctxtop.core.agents.settings.reading import settings_in
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location

_SUMMARY_FILE = "agent-acompact-"


class _AgentMeta(Struct):
    description: str = ""


def subagent_locations(path: Path, since: float) -> list[Location]:
    return written_since(_subagents_in(os.path.splitext(path)[0]), since)


def subagent_paths(path: Path, session_id: str) -> Iterator[Path]:
    """Those in the session's own folder, then those that older releases put beside its file."""
    yield from map(Path, _subagents_in(os.path.splitext(path)[0]))
    # A person may give a copy of a main session any name, so its first record decides.
    if _is_subagent(str(path)) and _first_message(path).is_sidechain:
        return
    beside = sorted(entry.path for entry in entries_of(str(path.parent)) if _is_subagent(entry.path))
    for file in map(Path, beside):
        first = _first_message(file)
        if first.is_sidechain and first.session_id == session_id:
            yield file


def has_subagent(session: Path, agent_id: str) -> bool:
    folders = (session.with_suffix("") / "subagents", session.parent)
    return any(os.path.isfile(folder / f"agent-{agent_id}.jsonl") for folder in folders)


def side_files(folders: list[Path]) -> Iterator[SideFile]:
    for project in (project for folder in folders for project in entries_of(str(folder))):
        for entry in entries_of(project.path):
            if _is_subagent(entry.path):
                yield SideFile(entry.path, session="", is_output=False)
            elif entry.is_dir(follow_symlinks=False):
                outputs = filter(os.path.isfile, entries_of(os.path.join(entry.path, "tool-results")))
                yield from (SideFile(file.path, entry.name, is_output=True) for file in outputs)
                yield from (SideFile(path, entry.name, is_output=False) for path in _subagents_in(entry.path))


def _subagents_in(session_folder: str) -> list[str]:
    walk = os.walk(os.path.join(session_folder, "subagents"))
    paths = (os.path.join(folder, name) for folder, _, names in walk for name in names)
    return sorted(filter(_is_subagent, paths))


def _is_subagent(path: str) -> bool:
    """Claude Code files the calls that it makes for itself, such as for a summary, in the same way."""
    folder, _, name = path.rpartition(os.sep)
    is_own_call = name.startswith(_SUMMARY_FILE) or folder.endswith("model-calls")
    return name.startswith("agent-") and name.endswith(".jsonl") and not is_own_call


def _first_message(path: Path) -> ClaudeRecord:
    records = decode_lines(first_lines(path, SNIFFED_LINES), RECORD)
    return next((record for record in records if record.message), ClaudeRecord())


def description_of(subagent: Path) -> str:
    """The title that the parent gave a sub-agent."""
    return settings_in(subagent.with_suffix(".meta.json"), _AgentMeta, strict=True).description


def parent_session(subagent: Path, session_id: str) -> Path | None:
    for folder in subagent.parents[:5]:
        path = folder / f"{Path(session_id).name}.jsonl"
        if path != subagent and os.path.isfile(path) and os.access(path, os.R_OK):
            return path
    return None


# What a sub-agent's file repeats of its parent's, as that of a `/btw` question does.


class _ReplyId(Struct, gc=False):
    id: str | None = None


class _RecordIds(Struct, rename="camel", gc=False):
    uuid: str | None = None
    is_sidechain: bool | None = False
    message: _ReplyId | None = None


_RECORD_IDS = msgspec.json.Decoder(_RecordIds)


def message_ids(session: Path) -> frozenset[str]:
    """The ids of the records and replies in a session's own thread. Empty if it cannot be read.

    A copy is of what came before it, so a cached result does not depend on how the session has grown.
    """
    try:
        return _message_ids(session, os.path.getsize(session))
    except (OSError, CtxtopError):
        return frozenset()


@functools.lru_cache(4)
def _message_ids(session: Path, _size: int) -> frozenset[str]:
    ids: set[str | None] = set()
    for record in decode_lines(lines_of(session), _RECORD_IDS):
        if record.message and not record.is_sidechain:
            ids.update((record.uuid, record.message.id))
    return frozenset(filter(None, ids))


# The calls that Claude Code makes for itself. Older releases have a file for each summary, and newer a log.


class _Sent(Struct, gc=False):
    model: str = ""


class _Answer(Struct, gc=False):
    usage: AnthropicUsage | None = None


class ModelCall(Struct, gc=False):
    """Half of a call: one record says what was sent, and a later one what came back."""

    source: str = ""
    sent: _Sent | None = None
    came: _Answer | None = None


class LoggedRecord(Struct, gc=False):
    timestamp: str = ""
    attachment: ModelCall | None = None


LOGGED_RECORD = msgspec.json.Decoder(LoggedRecord, strict=False)


def call_log(session: Path) -> Path:
    return session.with_suffix("") / "subagents/model-calls/calls.jsonl.record"


def summary_files(session: Path) -> list[Path]:
    entries = entries_of(os.path.join(session.with_suffix(""), "subagents"))
    names = (entry.path for entry in entries if entry.name.startswith(_SUMMARY_FILE))
    return sorted(Path(name) for name in names if name.endswith(".jsonl"))
