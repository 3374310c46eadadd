"""Where Codex keeps rollouts, how they refer to each other, and what the ends of one say."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.agents.codex import schema
from ctxtop.core.agents.codex.settings import SESSION_FOLDERS, session_folders
from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.content import tag_name, text_of
from ctxtop.core.agents.reading.ends import first_lines, lines_with
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.agents.session_files import files_under
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Listing, Location, SubAgent

DECODER = msgspec.json.Decoder(schema.CodexRecord, strict=False)
_HEAD_LINES = 30
_FOLDER_LEVELS = 3
_SUFFIXES = (".jsonl", ".jsonl.zst")


def locations() -> Iterator[Location]:
    return map(Location, rollouts(session_folders()))


def rollouts(roots: list[Path]) -> Iterator[Path]:
    return _one_of_each(files_under(roots, range(_FOLDER_LEVELS + 1), _SUFFIXES))


def _one_of_each(paths: Iterable[Path]) -> Iterator[Path]:
    """Codex compresses idle rollouts. Where both forms exist, the plain one is the live one."""
    for path in paths:
        is_copy = path.name.endswith(".zst") and os.path.exists(path.with_suffix(""))
        if path.name.startswith("rollout-") and not is_copy:
            yield path


def relatives(path: Path, since_day: str = "") -> list[Path]:
    """The rollouts of the same home, wherever that now is. `since_day` is such as `2026/09/01`."""
    root = next((folder for folder in path.parents if folder.name in SESSION_FOLDERS), None)
    if root is None:
        return sorted(_one_of_each(files_under([path.parent], range(1), _SUFFIXES)))
    live, archived = (root.with_name(name) for name in SESSION_FOLDERS)
    days = [day for day in live.glob("*/*/*") if day.relative_to(live).as_posix() >= since_day]
    found: list[Path] = []
    with contextlib.suppress(CtxtopError):  # One unreadable folder must not cost the session that asked.
        found.extend(rollouts([*(days if since_day and days else [live]), archived]))
    return sorted(found)


def find_rollout(rollout_id: str, beside: Path) -> Path | None:
    names = tuple(rollout_id + suffix for suffix in _SUFFIXES)
    return next((path for path in relatives(beside) if path.name.endswith(names)), None)


def header(path: Path) -> schema.CodexPayload:
    try:
        records = list(decode_lines(first_lines(path, 1), DECODER))
    except CtxtopError:  # One unreadable relative must not cost the session that asked.
        records = []
    return (records and records[0].payload) or schema.CodexPayload()


def spawn_of(meta: schema.CodexPayload) -> dict[str, Any]:
    """How a sub-agent was started; empty for any other thread."""
    spawn = at(meta.source, "subagent", "thread_spawn")
    return spawn if isinstance(spawn, dict) else {}


def subagents(path: Path, thread_id: str) -> Iterator[SubAgent]:
    # Names begin with the time, and a sub-agent starts after its parent.
    for other in relatives(path, since_day=path.name[8:18].replace("-", "/")):
        spawn = spawn_of(header(other)) if other.name > path.name[:27] else {}
        if spawn.get("parent_thread_id") == thread_id:
            title = " ".join(str(spawn[key]) for key in ("agent_nickname", "agent_role") if spawn.get(key))
            yield SubAgent(Location(other), title or "Sub-agent")


def injected_name(text: str) -> str:
    """What a user-role text is if Codex wrote it, and nothing if the person did."""
    if text.startswith("# AGENTS.md instructions"):
        return "AGENTS.md"
    tag = tag_name(text)
    # A person may start with `<div>`. A tag of several words is a program's, even where a log cut it short.
    return tag.capitalize() if " " in tag or (tag and text.rstrip().endswith(">")) else ""


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing("", agent, location, path.stat().st_mtime)
    for record in decode_lines(first_lines(path, _HEAD_LINES), DECODER):
        payload = record.payload or schema.CodexPayload()
        if record.type == "session_meta" and not listing.id:
            listing.id, listing.cwd = payload.id or "", payload.cwd or ""
            listing.is_subagent = isinstance(payload.source, dict) and "subagent" in payload.source
            listing.is_scripted = payload.source == "exec"
            listing.parent_id = str(spawn_of(payload).get("parent_thread_id") or "")
        listing.model = listing.model or payload.model or ""
        if payload.role == "user" and isinstance(payload.content, list):
            texts = (text_of(part) for part in payload.content if isinstance(part, dict) and "text" in part)
            listing.title = next((text[:200] for text in texts if not injected_name(text)), "")
        if listing.title:
            break
    listing.id = listing.id or path.stem
    for record in decode_lines(lines_with(b'"input_tokens"', path), DECODER):
        if usage := schema.usage_of(record):
            listing.prompt_tokens = usage.input_tokens or 0
            break
    return listing
