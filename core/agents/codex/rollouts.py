"""Where Codex keeps rollouts, and how they refer to each other."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.agent import files_under
from ctxtop.core.agents.codex import schema
from ctxtop.core.agents.codex.settings import SESSION_FOLDERS, session_folders
from ctxtop.core.agents.reading.jsonl import decode_lines
from ctxtop.core.agents.reading.opening import first_lines, lines_of
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import at
from ctxtop.core.base.paths import FileStamp, file_stamp
from ctxtop.core.model.listing import Location, SubAgent

_FOLDER_LEVELS = 3
_SUFFIXES = (".jsonl", ".jsonl.zst")


def locations() -> Iterator[Location]:
    return map(Location, _rollouts_under(session_folders()))


def _rollouts_under(roots: list[Path]) -> Iterator[Path]:
    return _one_of_each(files_under(roots, range(_FOLDER_LEVELS + 1), _SUFFIXES))


def _one_of_each(paths: Iterable[Path]) -> Iterator[Path]:
    """Codex compresses idle rollouts. Where both forms exist, the plain one is the live one."""
    for path in paths:
        is_copy = path.name.endswith(".zst") and os.path.exists(path.with_suffix(""))
        if path.name.startswith("rollout-") and not is_copy:
            yield path


def _root_of(rollout: Path) -> Path | None:
    return next((folder for folder in rollout.parents if folder.name in SESSION_FOLDERS), None)


def relatives(path: Path, since_day: str = "") -> list[Path]:
    """The rollouts of the same home, wherever that now is. `since_day` is such as `2026/09/01`."""
    root = _root_of(path)
    if root is None:
        return sorted(_one_of_each(files_under([path.parent], range(1), _SUFFIXES)))
    live, archived = (root.with_name(name) for name in SESSION_FOLDERS)
    days = [day for day in live.glob("*/*/*") if day.relative_to(live).as_posix() >= since_day]
    found: list[Path] = []
    live_folders = days if since_day and days else [live]
    with contextlib.suppress(CtxtopError):  # One unreadable folder must not cost the session that asked.
        found.extend(_rollouts_under([*live_folders, archived]))
    return sorted(found)


def find_rollout(rollout_id: str, beside: Path) -> Path | None:
    names = tuple(rollout_id + suffix for suffix in _SUFFIXES)
    return next((path for path in relatives(beside) if path.name.endswith(names)), None)


def header(path: Path) -> schema.CodexPayload:
    try:
        records = list(decode_lines(first_lines(path, 1), schema.RECORD))
    except CtxtopError:  # One unreadable relative must not cost the session that asked.
        records = []
    return (records and records[0].payload) or schema.CodexPayload()


def spawn_of(meta: schema.CodexPayload) -> dict[str, Any]:
    """How a sub-agent was started; empty for any other thread."""
    spawn = at(meta.source, "subagent", "thread_spawn")
    return spawn if isinstance(spawn, dict) else {}


def parent_of(meta: schema.CodexPayload) -> str:
    """The id of the thread that a sub-agent works for. One that Codex itself starts has no spawn."""
    return str(spawn_of(meta).get("parent_thread_id") or meta.parent_thread_id or "")


def subagents(path: Path, thread_id: str) -> Iterator[SubAgent]:
    # Names begin with the time, and a sub-agent starts no sooner than its parent.
    started = path.name[: len("rollout-2026-09-01T10-00-00")]
    day = started.removeprefix("rollout-").partition("T")[0].replace("-", "/")
    for other in relatives(path, since_day=day):
        if other.name > started and parent_of(meta := header(other)) == thread_id:
            yield SubAgent(Location(other), _role_of(meta) or "Sub-agent")


def _role_of(meta: schema.CodexPayload) -> str:
    if spawn := spawn_of(meta):
        return " ".join(str(spawn[key]) for key in ("agent_nickname", "agent_role") if spawn.get(key))
    kind = at(meta.source, "subagent", "other") or at(meta.source, "subagent")
    return kind.capitalize() if isinstance(kind, str) else ""


CallKey = tuple[str | int | None, ...]


def call_key(record: schema.CodexRecord) -> CallKey | None:
    """What tells a call's usage record from the others of its thread and that thread's forks."""
    usage = schema.usage_of(record)
    if usage is None or record.payload is None:
        return None
    info = record.payload.info
    total = info.total_token_usage.total_tokens if info and info.total_token_usage else None
    return record.payload.response_id, total, usage.input_tokens, usage.output_tokens


def call_keys(thread_id: str, beside: Path) -> set[CallKey | None]:
    """Those of all the calls in a thread's rollout. Empty if that cannot be found or read."""
    path = find_rollout(thread_id, beside)
    if path is None:
        return set()
    try:
        lines = (line for line in lines_of(path) if b'"input_tokens"' in line)
        return set(map(call_key, decode_lines(lines, schema.RECORD))) - {None}
    except (OSError, CtxtopError):
        return set()


class _IndexEntry(Struct, gc=False):
    id: str
    thread_name: str


def thread_name(rollout: Path, thread_id: str) -> str:
    """The name that a thread was last given, which Codex keeps in an index beside its sessions."""
    root = _root_of(rollout)
    if root is None:
        return ""
    index = root.with_name("session_index.jsonl")
    return _thread_names(index, file_stamp(index)).get(thread_id, "")


@functools.lru_cache(4)
def _thread_names(index: Path, _stamp: FileStamp) -> dict[str, str]:
    try:
        entries = decode_lines(lines_of(index), msgspec.json.Decoder(_IndexEntry))
        return {entry.id: entry.thread_name.strip() for entry in entries}
    except (OSError, CtxtopError):
        return {}
