"""The files outside ctxtop that hold a text which came from a command or an agent's session."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Literal

import zstandard

from ctxtop.core.agents.discovery import locations_of
from ctxtop.core.agents.registry import agents
from ctxtop.core.base.compressed import unpacked_pages
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import COMMAND_ORIGIN, SourceRow
from ctxtop.core.search.store.store import Store

# `read`: a file that the call named. `saved`: the agent's own copy of a long result.
Holder = Literal["transcript", "saved", "read"]

_LINES_OF_A_PAGE = 50
# In bytes. A longer one is compared by its start.
_SHORTEST_LINE = 12
_LONGEST_LINE = 160
_MUCH = 0.2  # A file with less of the sample than this only has some phrases in common with the text.
_LINE_NUMBER = rb"^(?:[^\s:]+:)?\d+[:\t]"  # As `grep -n` and `nl` write it.
_RECORD_DIGEST = rb"\| sha256 ([0-9a-f]{8})"


class SessionCopies:
    """A file counts for what it holds now, since a command can name one that it never prints."""

    def of(self, store: Store, entries: list[SourceRow]) -> Iterator[tuple[str, Holder, str]]:
        """Each source's label, with the kind and the path of a file that has its text or its record."""
        by_session = defaultdict(list)
        for entry in entries:
            if not entry.file_path:
                by_session[(entry.audience or "").partition("/")[0]].append(entry)
        for session, own in by_session.items():
            transcripts, saved = self._files_of(session) if session else ([], [])
            for path in transcripts:
                digests = {
                    digest.decode() for page in _pages(path) for digest in re.findall(_RECORD_DIGEST, page)
                }
                yield from ((entry.label, "transcript", path) for entry in own if entry.sha256[:8] in digests)
            files: dict[str, Holder] = dict.fromkeys([*saved, *_noted_outputs(store, own)], "saved")
            named = (path for entry in own for path in _files_named(store, entry))
            files |= {path: "read" for path in named if path not in files}
            samples = {entry: _sample(store, entry) for entry in own} if files else {}
            for path, kind in files.items():
                yield from ((entry.label, kind, path) for entry in _held_by(path, samples))

    def _files_of(self, session: str) -> tuple[list[str], list[str]]:
        """Its transcripts and its saved outputs. Some agents put only the start of an id in a path."""
        own = [(path, is_output) for name, path, is_output in self._agent_files if session[:8] in name]
        return [path for path, is_output in own if not is_output], [path for path, output in own if output]

    @cached_property
    def _agent_files(self) -> list[tuple[str, str, bool]]:
        """For each file of every agent: a name with its session's id, its path, and if it is an output."""
        files = []
        for agent in agents():
            files += [(str(found), str(found.path), False) for found in locations_of(agent, [])]
            with suppress(CtxtopError):  # An agent's unreadable folder must not stop a purge.
                files += [(file.path, file.path, file.is_output) for file in agent.side_files()]
        return files


def _noted_outputs(store: Store, entries: list[SourceRow]) -> list[str]:
    """Some agents save a result outside their own folder, and only the hook is told where."""
    with store.reading() as db:
        paths = [catalog.fact(db, catalog.saved_copy_fact(entry.id)) for entry in entries]
    return [os.fsdecode(path) for path in paths if path]


def _files_named(store: Store, entry: SourceRow) -> list[str]:
    """The origin is the command that `run` ran, the file that a tool read, or a tool and its call's files."""
    origin = entry.origin or ""
    if not (store.session or origin.startswith(COMMAND_ORIGIN)):
        return []
    try:
        words = [origin] if os.path.isabs(origin) else shlex.split(origin.removeprefix(COMMAND_ORIGIN))[1:]
    except ValueError:  # A long command was cut inside its quotes.
        return []
    return list(filter(os.path.isfile, (os.path.join(store.project or "", word) for word in words)))


def _sample(store: Store, entry: SourceRow) -> set[bytes]:
    sample: set[bytes] = set()
    with store.reading() as db, suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
        for page in catalog.stored_bytes(db, entry.id, 0, entry.size):
            lines = page.split(b"\n")
            sample.update(_line_starts(lines[:: len(lines) // _LINES_OF_A_PAGE + 1]))
    return {line for line in sample if len(line) >= _SHORTEST_LINE}


def _held_by(path: str, samples: dict[SourceRow, set[bytes]]) -> list[SourceRow]:
    """The sources of which a file has the whole text, or much of the sample."""
    spellings = defaultdict(set)
    for entry, sample in samples.items():
        for line in sample:
            for spelling in (line, re.sub(_LINE_NUMBER, b"", line).strip()):
                spellings[spelling].add((entry, line))
    digest = sha256()
    found = set()
    for page in _pages(path):
        digest.update(page)
        for spelling in spellings.keys() & _line_starts(page.split(b"\n")):
            found |= spellings[spelling]
    shared = Counter(entry for entry, _ in found)
    return [
        entry
        for entry, sample in samples.items()
        if entry.sha256 == digest.hexdigest() or shared[entry] > _MUCH * len(sample)
    ]


def _line_starts(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line[:_LONGEST_LINE].strip() for line in lines)


def _pages(path: str) -> Iterator[bytes]:
    """As much of a regular file as can be read."""
    if os.path.isfile(path):
        with suppress(OSError, CtxtopError), open(path, "rb") as file:
            yield from unpacked_pages(file)
