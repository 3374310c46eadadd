"""Searches every past session. Cached filters and then raw bytes rule most out, and the rest are parsed."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.discovery import listing_of
from ctxtop.core.base.errors import CtxtopError, describe_os_error
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.model.listing import Location
from ctxtop.core.search.engine import Hit, take_turns
from ctxtop.core.search.history.filters import Filters
from ctxtop.core.search.history.sessions import Archive, Transcript, may_match, subagents_inside
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.fates import ROLES, BlockFates
from ctxtop.core.search.transcripts.outputs import SavedOutputs
from ctxtop.core.search.transcripts.prefilter import Prefilter
from ctxtop.core.search.transcripts.search import PERFECT, BlockSearch, keyword_thresholds, match_rank
from ctxtop.core.session.session import load_session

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
