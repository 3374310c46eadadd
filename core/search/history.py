"""Searches every past session. Cached filters and then raw bytes rule most out, and the rest are parsed."""

import math
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.agent import Agent, SideFile
from ctxtop.core.agents.discovery.finding import StoreProblem, list_sessions, listing_of, locations_of
from ctxtop.core.agents.registry import agent_named, agents
from ctxtop.core.base.cache import Cache, Entry
from ctxtop.core.base.errors import CtxtopError, describe_os_error
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import data_home, file_stamp
from ctxtop.core.model.listing import Location
from ctxtop.core.search.engine import Hit, take_turns
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.fates import ROLES, BlockFates
from ctxtop.core.search.transcripts.outputs import KeptText, SavedOutputs
from ctxtop.core.search.transcripts.prefilter import Prefilter, folded_pieces
from ctxtop.core.search.transcripts.search import PERFECT, BlockSearch, keyword_thresholds, match_rank
from ctxtop.core.session.session import load_session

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
    """Rules files out for one query, and notes those that had to be read for want of a filter."""

    def __init__(self, prefilter: Prefilter) -> None:
        self._prefilter = prefilter
        self._cache = Cache("history")
        self._possible: dict[str, int | None] = {}
        self._wanted: dict[str, int] = {}  # Sizes, by path.

    def rule_out(self, path: str, least: int) -> bool:
        """Whether the file certainly has fewer than so many of the keywords."""
        if path not in self._possible:
            self._possible[path] = self._count_possible(path)
        possible = self._possible[path]
        return possible is not None and possible < least

    def _count_possible(self, path: str) -> int | None:
        """Returns how many keywords a file may have, or None if it has no filter of its present content."""
        stamp = file_stamp(path)
        if stamp.size < _SMALLEST_FILE:
            return None
        if bloom_filter := self._cache.get(path, str(stamp)):
            return self._prefilter.count_possible(partial(_may_hold, bloom_filter))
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

    def __init__(self, project: Path | None) -> None:
        self.problems: list[StoreProblem] = []
        self._outputs: list[tuple[Agent, SideFile]] = []
        self._ids: set[str] | None = None  # The project's sessions. None stands for all.
        if project is None:
            found = [
                _dated(agent, location)
                for agent in agents()
                for location in locations_of(agent, self.problems)
            ]
        else:
            listings = list_sessions(project, subagents=True, problems=self.problems)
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
            if not filters.rule_out(file.path, least) and prefilter.in_output(file.path, least)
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
    return not filters.rule_out(path, least) and prefilter.in_file(path, least)


def _dated(agent: Agent, location: Location) -> Transcript:
    if location.thread:  # A database has one time for all of its sessions.
        listing = listing_of(agent, location)
        return Transcript(listing.modified if listing else 0, agent, location)
    try:
        return Transcript(os.stat(location.path).st_mtime, agent, location)
    except OSError:
        return Transcript(-math.inf, agent, location)


# Searches every past session. Cached filters and then raw bytes rule most out, and the rest are parsed.

# What people look for is more often in what was said than in what a tool printed.
_ROLE_ORDER = ("user", "assistant", "tool_call", "thinking", "tool_result", "summary", "instructions")
_EXTRA_SESSIONS = 10  # How many are read beyond the limit while some of the hits are imperfect.


class History(Struct, frozen=True):
    query: str
    hits: tuple[Hit, ...]
    sessions: int  # The transcripts in scope, with sub-agents'.
    more: bool  # A higher limit may give more hits.
    problems: tuple[str, ...]  # What could not be searched.
    project: Path | None


def search_history(
    query: Query,
    project: Path | None,
    limit: int,
    *,
    context: int = 0,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> History:
    """Returns the best hit of each of the newest sessions that match, then their further hits.

    With no project, every project's sessions. Partial matches count only where nothing has every keyword.
    """
    job = Job(progress, cancelled)
    search = _Search(query, Archive(project), limit, context, job)
    for least in keyword_thresholds(query):
        if by_session := search.newest_sessions(least):
            break
    search.filters.build_missing(job)
    hits = take_turns(by_session)
    complete = [hit for hit in hits if not hit.missing]
    best_first = sorted(complete or hits, key=lambda hit: match_rank(hit, query))
    shown = tuple(search.with_parent_session(hit) for hit in best_first[:limit])
    problems = [problem.message for problem in search.archive.problems] + search.problems
    return History(
        query=query.text,
        hits=shown,
        sessions=len(search.archive.transcripts),
        more=search.stopped_early or len(best_first) > limit,
        problems=tuple(dict.fromkeys(problems)),
        project=project,
    )


def _was_seen(hit: Hit) -> bool:
    return hit.fate in ("seen", "dropped")


def _hits_needed(limit: int, perfect_counts: list[int]) -> int:
    """Returns how many of the next session's hits can be shown, given the newer sessions' perfect hits.

    Cutting slices is half the cost of a common word. One hit past the limit shows that there are more.
    """
    turns = 1
    while turns + sum(min(turns, count) for count in perfect_counts) <= limit:
        turns += 1
    return turns


class _Search:
    def __init__(self, query: Query, archive: Archive, limit: int, context: int, job: Job) -> None:
        self._query = query
        self._limit = limit
        self._context = context
        self._job = job
        self.archive = archive
        self.filters = Filters(Prefilter(query))
        self.problems: list[str] = []
        self.stopped_early = False
        self._found: dict[Transcript, list[Hit]] = {}
        self._seen: dict[tuple[Transcript, int], bool] = {}

    def newest_sessions(self, least: int) -> list[list[Hit]]:
        """Returns the hits of each session with `least` keywords in one block, until enough have one."""
        by_session: list[list[Hit]] = []
        perfect_counts: list[int] = []  # One for each list in `by_session`.
        read: set[Location] = set()
        shown: set[object] = set()  # Digests with times, which a text shares with a fork's copy of it.
        for transcript, saved in self._candidates(least):
            if transcript.location in read:  # A sub-agent can be listed by itself and inside its session.
                continue
            read.add(transcript.location)
            hits = self._hits_in(transcript, least, saved, _hits_needed(self._limit, perfect_counts))
            self._found[transcript] = hits
            if new := [hit for hit in hits if (hit.sha256, hit.time) not in shown]:
                by_session.append(new)
                shown.update((hit.sha256, hit.time) for hit in new)
                perfect_counts.append(sum(match_rank(hit, self._query) == PERFECT for hit in new))
            perfect_sessions = sum(count > 0 for count in perfect_counts)
            if perfect_sessions >= self._limit or len(by_session) >= self._limit + _EXTRA_SESSIONS:
                self.stopped_early = len(self._found) < len(self.archive.transcripts)
                break
        return by_session

    def _candidates(self, least: int) -> Iterator[tuple[Transcript, SavedOutputs]]:
        """Yields the transcripts that may match, each with those of its saved outputs that may.

        Those that have the keywords only with other endings come last.
        """
        prefilter = Prefilter(self._query)
        as_typed = Prefilter(self._query, as_typed=True)
        has_endings = any(term.needle != term.root for term in self._query.keywords)
        transcripts = self.archive.transcripts
        outputs = self.archive.outputs_with(self.filters, prefilter, least)
        kept = self.archive.kept_with(self._query, least, self._job)
        later = []
        for done, transcript in enumerate(transcripts):
            self._job.step("Searching sessions", done, len(transcripts))
            files = [file for agent, file in outputs if agent is transcript.agent]
            saved = SavedOutputs.of(transcript.location, files, kept)
            try:
                if not (saved or may_match(transcript, self.filters, prefilter, least)):
                    continue
                threads = [(thread, saved) for thread in (transcript, *subagents_inside(transcript))]
                if has_endings and not saved and not may_match(transcript, self.filters, as_typed, least):
                    later += threads
                else:
                    yield from threads
            except (OSError, CtxtopError) as error:
                self._note(error)
        yield from later

    def _hits_in(self, transcript: Transcript, least: int, saved: SavedOutputs, limit: int) -> list[Hit]:
        """Returns a transcript's hits, best first. One that cannot be read is noted, and has none."""
        try:
            fates = BlockFates(load_session(transcript.location, lambda _: self._job.check()))
            blocks = sorted(
                fates.blocks,
                key=lambda block: (_ROLE_ORDER.index(ROLES[block.category]), -fates.call_of(block)),
            )
            search = BlockSearch(fates, self._query, self._job, self._context, saved)
            return search.hits_with(least, blocks, limit)
        except (OSError, CtxtopError) as error:
            self._note(error)
            return []

    def with_parent_session(self, hit: Hit) -> Hit:
        """Returns a sub-agent's hit with its parent's id and folder, and whether that saw the words too."""
        transcript = next(found for found in self._found if found.location == hit.transcript)
        listing = listing_of(transcript.agent, transcript.location)
        if not (transcript.parent or (listing and listing.is_subagent)):
            return hit
        parent_id = transcript.parent or (listing.parent_id if listing else "")
        parent = self._transcript_of(parent_id) if parent_id else None
        keywords = len(self._query.keywords) - len(hit.missing)
        parent_saw_it = parent is not None and self._has_seen(parent, keywords)
        parent_listing = listing_of(parent.agent, parent.location) if parent else None
        return replace(
            hit,
            session=parent_id or hit.session,
            subagent=listing.id if listing else hit.session,
            # The sub-agent's own folder may be a worktree that is gone.
            project=parent_listing.cwd if parent_listing else hit.project,
            fate="subagent" if _was_seen(hit) and not parent_saw_it else hit.fate,
        )

    def _transcript_of(self, session_id: str) -> Transcript | None:
        for transcript in self.archive.transcripts:
            location = transcript.location
            name = location.thread or f"{location.path.parent.name}/{location.path.name}"
            if session_id in name and not transcript.parent:
                return transcript
        return None

    def _has_seen(self, transcript: Transcript, least: int) -> bool:
        """Whether a session's model saw a block with `least` of the keywords."""
        if any(map(_was_seen, self._found.get(transcript, ()))):
            return True
        if (transcript, least) not in self._seen:
            hits = self._hits_in(transcript, least, SavedOutputs(), self._limit + 1)
            self._seen[transcript, least] = any(map(_was_seen, hits))
        return self._seen[transcript, least]

    def _note(self, error: OSError | CtxtopError) -> None:
        if not isinstance(error, FileNotFoundError):  # Deleted since it was listed.
            self.problems.append(describe_os_error(error) if isinstance(error, OSError) else str(error))
