"""Where Codex keeps rollouts, and how they refer to each other."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents.agent import files_under
from ctxtop.core.agents.codex import schema
from ctxtop.core.agents.codex.settings import SESSION_FOLDERS, session_folders
from ctxtop.core.agents.reading.jsonl import decode_lines
from ctxtop.core.agents.reading.opening import first_lines
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import at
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


def relatives(path: Path, since_day: str = "") -> list[Path]:
    """The rollouts of the same home, wherever that now is. `since_day` is such as `2026/09/01`."""
    root = next((folder for folder in path.parents if folder.name in SESSION_FOLDERS), None)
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


def subagents(path: Path, thread_id: str) -> Iterator[SubAgent]:
    # Names begin with the time, and a sub-agent starts after its parent.
    started = path.name[: len("rollout-2026-09-01T10-00-00")]
    day = started.removeprefix("rollout-").partition("T")[0].replace("-", "/")
    for other in relatives(path, since_day=day):
        spawn = spawn_of(header(other)) if other.name > started else {}
        if spawn.get("parent_thread_id") == thread_id:
            title = " ".join(str(spawn[key]) for key in ("agent_nickname", "agent_role") if spawn.get(key))
            yield SubAgent(Location(other), title or "Sub-agent")
