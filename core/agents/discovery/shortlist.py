"""Finding a project's newest session again without looking at every session on the machine.

A status bar asks every few seconds, and among thousands of sessions most of its time would go on their
files' times. So a search leaves a shortlist, which serves until a folder changes or a minute has passed.
"""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.agent import Agent, folders_holding
from ctxtop.core.agents.registry import agent_named, agents
from ctxtop.core.base.cache import Cache
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.model.listing import Location

FEW_SESSIONS = 1000
"""Up to so many are looked at every time."""
_MOST_WATCHED = 300  # Of the machine's latest sessions, and as many of those beside the project's newest.
_TRUSTED_SECONDS = 60
_CLOCK_SLACK_SECONDS = 2  # Some file systems round times down by as much.

Found = tuple[Agent, Location]
_Saved = tuple[str, str, str]
"""The agent's name, the path and the thread."""


class _LastSearch(NamedTuple):
    time: float
    containers: list[str]
    """The folders and databases, of which a new session changes one."""
    newest: _Saved
    watched: list[_Saved]
    """The sessions that are likeliest to be taken up again."""


class Shortlist:
    """Make one before each search, whose start it notes."""

    def __init__(self, project: Path) -> None:
        self._key = str(project)
        self._started = time.time()
        self._roots = [folder for agent in agents() for folder in agent.folders()]
        self._cache = Cache("newest")

    def candidates(self) -> list[Found]:
        """The last answer and the watched sessions written to since. Empty if all must be looked at."""
        saved = self._cache.get(self._key, repr(self._roots))
        if not saved:
            return []
        last = _LastSearch(*json.loads(saved))
        since = last.time - _CLOCK_SLACK_SECONDS
        is_recent = 0 <= self._started - last.time < _TRUSTED_SECONDS
        if not is_recent or any(_has_changed(path, since) for path in last.containers):
            return []
        written = [session for session in last.watched if _has_changed(session[1], since)]
        return [
            (agent_named(name), Location(Path(path), thread))
            for name, path, thread in (last.newest, *written)
        ]

    def remember(self, sessions: list[Found], newest: Found) -> None:
        """Keeps the result of looking at all `sessions`, which are newest first."""
        if len(sessions) <= FEW_SESSIONS:
            return
        saved = [_saved(session) for session in sessions]
        containers = folders_holding((path for _, path, _ in saved), self._roots)
        databases = {path for _, path, thread in saved if thread}
        containers.update(databases, (f"{path}-wal" for path in databases))
        answer = _saved(newest)
        others = [session for session in saved if session[1] not in databases and session != answer]
        folder = os.path.join(newest[1].path.parent, "")
        beside = [session for session in others[_MOST_WATCHED:] if session[1].startswith(folder)]
        watched = others[:_MOST_WATCHED] + beside[:_MOST_WATCHED]
        last = _LastSearch(self._started, list(containers), answer, watched)
        self._cache.put(self._key, repr(self._roots), json.dumps(last).encode())


def _saved(session: Found) -> _Saved:
    agent, location = session
    return agent.name, str(location.path), location.thread


def _has_changed(path: str, since: float) -> bool:
    """A file that was copied in keeps its old time of writing, but not that of its last change."""
    stamp = file_stamp(path)
    return max(stamp.modified_ns, stamp.changed_ns) >= since * 1e9
