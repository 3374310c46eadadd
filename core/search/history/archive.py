"""The transcripts that a search of past sessions covers, and ruling them out without parsing them."""

import math
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.agent import Agent, SideFile
from ctxtop.core.agents.discovery.finding import StoreProblem, list_sessions, listing_of, locations_of
from ctxtop.core.agents.registry import agent_named, agents
from ctxtop.core.base.cache import Cache, Entry
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home, file_stamp
from ctxtop.core.model.listing import Location
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.outputs import KeptText
from ctxtop.core.search.transcripts.prefilter import Prefilter, folded_pieces

# A cached Bloom filter for each large transcript, so that a search need not read those that lack its words.
# A filter holds no text. It has one bit for each hash of four bytes in a row, so it also rules out parts of
# words.

_GRAM = 4
_MULTIPLIER = 0x9E3779B1  # Fibonacci hashing: the top bits of the 32-bit product are the hash.
_MOST_HASH_BITS = 23
_GRAMS_AT_ONCE = 1 << 15  # Larger arrays go back to the system each time, which doubles the cost.
_BITS_PER_GRAM = 4  # At least. Under a quarter of the hashes are then in use.

_SMALLEST_FILE = 32_000  # A smaller one is searched as quickly as its filter is opened.
_WORTH_BUILDING = 32_000_000  # Fewer bytes are searched long before NumPy is imported.
_BUILD_SECONDS = 3  # What one search may add. The next goes on with the rest.
_STILL_GROWING_SECONDS = 3600


class Filters:
    """Rules files out for one search, and notes those that had to be read for want of a filter."""

    def __init__(self) -> None:
        self._cache = Cache("history")
        self._possible: dict[tuple[str, Prefilter], int | None] = {}
        self._wanted: dict[str, int] = {}  # Sizes, by path.

    def rule_out(self, path: str, prefilter: Prefilter, least: int) -> bool:
        """Whether the file certainly has fewer than so many of the keywords."""
        if (path, prefilter) not in self._possible:
            self._possible[path, prefilter] = self._count_possible(path, prefilter)
        possible = self._possible[path, prefilter]
        return possible is not None and possible < least

    def _count_possible(self, path: str, prefilter: Prefilter) -> int | None:
        """Returns how many keywords a file may have, or None if it has no filter of its present content."""
        stamp = file_stamp(path)
        if stamp.size < _SMALLEST_FILE:
            return None
        if bloom_filter := self._cache.get(path, str(stamp)):
            return prefilter.count_possible(partial(_may_hold, bloom_filter))
        # The filter of a session that is in use would be out of date again at its next call.
        is_growing = time.time() - stamp.modified < _STILL_GROWING_SECONDS
        if not (is_growing and path in self._cache):
            self._wanted[path] = stamp.size
        return None

    def build_missing(self, job: Job) -> None:
        """Saves the filters that this search lacked. It builds them on every core, for a limited time."""
        if sum(self._wanted.values()) < _WORTH_BUILDING:
            return
        from ctxtop.core.base.jobs import in_parallel

        deadline = time.monotonic() + _BUILD_SECONDS
        doing = "Preparing for later searches"
        for entry in in_parallel(_build, list(self._wanted), doing, job.progress, job.cancelled):
            if entry:
                self._cache.put(*entry)
            if time.monotonic() > deadline:
                break


def _build(path: str) -> Entry | None:
    """A file's filter, or None if it cannot be read. Each search names such files itself."""
    stamp = file_stamp(path)  # Before reading, so that a write in between outdates the filter.
    try:
        return Entry(path, str(stamp), _filter(folded_pieces(path), stamp.size))
    except (OSError, CtxtopError):
        return None


def _filter(pieces: Iterator[bytes], file_size: int) -> bytes:
    """A byte with the length of a hash in bits, and then a bit for each hash."""
    import numpy

    hash_bits = min(file_size.bit_length() + 1, _MOST_HASH_BITS)
    found = numpy.zeros(1 << hash_bits, bool)
    for piece in pieces:
        grams = numpy.ndarray(max(len(piece) - _GRAM + 1, 0), "<u4", piece, strides=(1,))
        for start in range(0, len(grams), _GRAMS_AT_ONCE):
            hashes = grams[start : start + _GRAMS_AT_ONCE] * numpy.uint32(_MULTIPLIER)
            hashes >>= 32 - hash_bits
            found[hashes.astype(numpy.intp)] = True
    # Text repeats itself, so shorter hashes are usually enough. Joining neighbours drops a hash's last bit.
    needed = max(int(numpy.count_nonzero(found)), 1) * _BITS_PER_GRAM
    while len(found) >= 2 * needed:
        found = found.view(numpy.uint16) != 0
        hash_bits -= 1
    return bytes([hash_bits]) + numpy.packbits(found, bitorder="little").tobytes()


def _may_hold(bloom_filter: bytes, text: bytes) -> bool:
    """Whether the filter has the bit of every four bytes in a row of the text."""
    hash_bits = bloom_filter[0]
    for at in range(len(text) - _GRAM + 1):
        product = int.from_bytes(text[at : at + _GRAM], "little") * _MULTIPLIER & 0xFFFFFFFF
        byte, bit = divmod(product >> (32 - hash_bits), 8)
        if not bloom_filter[1 + byte] >> bit & 1:
            return False
    return True


# The transcripts that a history search covers, and a look at their raw bytes.


class Transcript(NamedTuple):
    modified: float
    agent: Agent
    location: Location
    parent: str = ""  # For a sub-agent, its session's id, where the path tells it.


class Archive:
    """Every transcript of a project, or of all projects, newest first, with sub-agents'."""

    def __init__(self, project: Path | None, agent_name: str = "") -> None:
        """With `agent_name`, only that agent's."""
        self.problems: list[StoreProblem] = []
        self._outputs: list[tuple[Agent, SideFile]] = []
        self._ids: set[str] | None = None  # The project's sessions. None stands for all.
        if project is None:
            found = [
                _dated(agent, location)
                for agent in ([agent_named(agent_name)] if agent_name else agents())
                for location in locations_of(agent, self.problems)
            ]
        else:
            listings = list_sessions(project, subagents=True, problems=self.problems)
            listings = [listing for listing in listings if agent_name in ("", listing.agent)]
            self._ids = {listing.id for listing in listings}
            found = [
                Transcript(listing.modified, agent_named(listing.agent), listing.location)
                for listing in listings
            ]
        by_location = {transcript.location: transcript for transcript in found}
        for agent in dict.fromkeys(transcript.agent for transcript in found):
            try:
                for file in agent.side_files():
                    self._add_side_file(agent, file, by_location)
            except CtxtopError as error:
                self.problems.append(StoreProblem(agent.name, str(error)))
        self.transcripts = sorted(by_location.values(), key=lambda found: found.modified, reverse=True)

    def _add_side_file(self, agent: Agent, file: SideFile, transcripts: dict[Location, Transcript]) -> None:
        """Notes a saved output or a sub-agent's transcript, if its session is in scope."""
        if file.is_output:
            if self._ids is None or not file.session or file.session in self._ids:
                self._outputs.append((agent, file))
            return
        location = Location(Path(file.path))
        parent = file.session
        if self._ids is not None and not parent:
            listing = listing_of(agent, location)
            parent = listing.parent_id if listing else ""
        if self._ids is None or parent in self._ids:
            transcripts[location] = _dated(agent, location)._replace(parent=parent)

    def outputs_with(
        self, filters: Filters, prefilter: Prefilter, least: int
    ) -> list[tuple[Agent, SideFile]]:
        """Returns the saved outputs that may hold enough of the keywords."""
        return [
            (agent, file)
            for agent, file in self._outputs
            if not filters.rule_out(file.path, prefilter, least) and prefilter.in_output(file.path, least)
        ]

    def kept_with(self, query: Query, least: int, job: Job) -> list[KeptText]:
        """Returns the results that the hook still keeps, and that have enough of the keywords."""
        if not any((data_home() / "sessions").glob("*/*")):
            return []  # Without the hook, a search does not wait for the store's imports.
        from ctxtop.core.search.store.sessions import every_session_store
        from ctxtop.core.search.transcripts.kept import kept_in

        found = []
        for store in every_session_store():
            if self._ids is None or (store.session or "").partition("/")[0] in self._ids:
                try:
                    found += kept_in(store, query, least, job)
                except CtxtopError as error:
                    job.check()
                    self.problems.append(StoreProblem("ctxtop", str(error)))
        return found


def subagents_inside(transcript: Transcript) -> list[Transcript]:
    """Returns the sub-agents whose records are in their session's own file."""
    location = transcript.location
    inner = () if location.thread else transcript.agent.subagent_locations(location, 0)
    return [transcript._replace(location=thread) for thread in inner if thread.path == location.path]


def may_match(transcript: Transcript, filters: Filters, prefilter: Prefilter, least: int) -> bool:
    """Whether a transcript's raw bytes have enough of the keywords. Raises OSError."""
    records = transcript.agent.raw_records(transcript.location)
    if records is not None:
        return prefilter.in_pieces(records, least)
    path = str(transcript.location.path)
    return not filters.rule_out(path, prefilter, least) and prefilter.in_file(path, least)


def _dated(agent: Agent, location: Location) -> Transcript:
    if location.thread:  # A database has one time for all of its sessions.
        listing = listing_of(agent, location)
        return Transcript(listing.modified if listing else 0, agent, location)
    try:
        return Transcript(os.stat(location.path).st_mtime, agent, location)
    except OSError:
        return Transcript(-math.inf, agent, location)
