"""Finding a project's newest session again without looking at every session on the machine.

A status bar asks every few seconds. Among thousands of sessions, the answer is kept with the state of the
folders and the recent files, and all are looked at again only when a folder changes or a minute has passed.
"""

import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.registry import agent_named, agents
from ctxtop.core.agents.session_files import folders_holding
from ctxtop.core.base.cache_files import cache_file, read_cache, write_cache
from ctxtop.core.base.paths import Stamp, stamp_of
from ctxtop.core.model.listing import Location

_FEW_SESSIONS = 1000
_WATCHED_FILES, _WATCHED_FOLDERS = 1000, 3000
_TRUSTED_SECONDS = 60
# Some file systems round times down to two seconds.
_CLOCK_SLACK_SECONDS = 2


class _LastSearch(Struct):
    time: float
    roots: list[str]
    folders: dict[str, Stamp]
    watched: list[tuple[str, str, str]]
    """The agent, path and thread of the sessions that are likeliest to be taken up again."""
    answer: tuple[str, str, str] | None


class NewestSearch:
    """One search for a project's newest session, helped by what the last one found."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._started = time.time()
        self._roots = [str(folder) for agent in agents() for folder in agent.folders()]
        self._file = cache_file("newest", str(project))
        self._last: _LastSearch | None
        try:
            last = msgspec.msgpack.decode(read_cache(self._file), type=_LastSearch)
        except ValueError:
            self._last = None
        else:
            answer_stands = last.answer is None or os.path.exists(last.answer[1])
            self._last = last if last.roots == self._roots and answer_stands else None

    def shortlist(self) -> list[tuple[Agent, Location]] | None:
        """The last answer and the sessions written to since. None if all must be looked at."""
        last = self._last
        if last is None or not 0 <= self._started - last.time < _TRUSTED_SECONDS:
            return None
        if any(stamp_of(folder) != stamp for folder, stamp in last.folders.items()):
            return None
        chosen = [each for each in last.watched if self._has_changed(each[1])]
        for agent in agents():
            opened = (session.path for session in agent.open_sessions() or () if session.path)
            chosen += [(agent.name, str(path), "") for path in opened]
        chosen += [last.answer] if last.answer else []
        return [(agent_named(name), Location(Path(path), thread)) for name, path, thread in set(chosen)]

    def rules_out(self, location: Location) -> bool:
        """Whether the last search passed a session over, and it has not changed since."""
        if self._last is None or location.thread or self._has_changed(str(location.path)):
            return False
        return self._last.answer is None or self._last.answer[1] != str(location.path)

    def remember(self, files: list[tuple[Agent, Location]], answer: Location | None) -> None:
        """Keep the result of looking at all `files`, which are newest first."""
        if len(files) <= _FEW_SESSIONS:
            return
        keys = [(agent.name, str(location.path), location.thread) for agent, location in files]
        holding = folders_holding((path for _, path, _ in keys), map(Path, self._roots))
        holding.update(f"{path}{suffix}" for _, path, thread in keys if thread for suffix in ("", "-wal"))
        stamps = {folder: stamp_of(folder) for folder in holding}
        # A folder that changed while it was being listed must be listed again.
        late = [name for name, stamp in stamps.items() if stamp[0] > self._started * 1e9]
        newest = sorted(stamps, key=lambda name: stamps[name], reverse=True)[:_WATCHED_FOLDERS]
        chosen = next((key for key in keys if answer and key[1:] == (str(answer.path), answer.thread)), None)
        folder = os.path.dirname(chosen[1]) + os.sep if chosen else "\0"
        files_only = [key for key in keys if not key[2]]
        beside = [key for key in files_only[_WATCHED_FILES:] if key[1].startswith(folder)]
        last = _LastSearch(
            time=self._started,
            roots=self._roots,
            folders={name: (-1, 0) if name in late else stamps[name] for name in (*newest, *self._roots)},
            watched=files_only[:_WATCHED_FILES] + beside[:_WATCHED_FILES],
            answer=chosen,
        )
        try:
            write_cache(self._file, msgspec.msgpack.encode(last))
        except UnicodeError:  # A path that is not text only costs the shortcut.
            return

    def _has_changed(self, path: str) -> bool:
        """A file that was copied in keeps its old time of writing, but not that of its last change."""
        try:
            status = os.stat(path)
        except OSError:
            return False
        since = self._last.time - _CLOCK_SLACK_SECONDS if self._last else 0
        return max(status.st_mtime, status.st_ctime) >= since
