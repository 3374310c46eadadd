"""Searches every past session. Cached filters and then raw bytes rule most out, and the rest are parsed."""

from collections.abc import Iterator
from itertools import count, zip_longest
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.discovery import glance
from ctxtop.core.base.errors import CtxtopError, describe_os_error
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.model.listing import Location
from ctxtop.core.search.history.filters import Filters
from ctxtop.core.search.history.sessions import Archive, Transcript, may_match, subagents_inside
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.fates import ROLES, BlockFates
from ctxtop.core.search.transcripts.outputs import SavedOutputs
from ctxtop.core.search.transcripts.probes import Probes
from ctxtop.core.search.transcripts.search import Flaws, Located, best_of, enough_keywords, located, mentions
from ctxtop.core.session.session import load_session

# What people look for is more often in what was said than in what a tool printed.
_SPEAKERS = ("user", "assistant", "tool_call", "thinking", "tool_result", "summary", "instructions")
_MORE_FOR_BETTER = 10  # Sessions that are read beyond the limit while some of the hits have flaws.


class History(Struct, frozen=True):
    query: str
    hits: tuple[Located, ...]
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
    """The best hit of each of the newest sessions that match, then their further hits.

    With no project, every project's sessions. Partial matches count only where nothing has every keyword.
    """
    job = Job(progress, cancelled)
    search = _Search(query, Archive(project), limit, context, job)
    for least in dict.fromkeys((len(query.keywords), enough_keywords(query))):
        if groups := search.newest_sessions(least):
            break
    search.filters.build_missing(job)
    turns = [each for turn in zip_longest(*groups) for each in turn if each]
    complete = [each for each in turns if not each.hit.missing]
    hits = sorted(complete or turns, key=lambda each: Flaws.of(each.hit, query))
    return History(
        query=query.text,
        hits=tuple(search.settled(each) for each in hits[:limit]),
        sessions=len(search.archive.transcripts),
        more=search.stopped_early or len(hits) > limit,
        problems=tuple(
            dict.fromkeys([*(each.message for each in search.archive.problems), *search.problems])
        ),
        project=project,
    )


def _utterance(each: Located) -> object:
    """The same for a text and for a fork's copy of it."""
    return each.hit.sha256, each.occasion and each.occasion.time


def _was_seen(each: Located) -> bool:
    return each.occasion is not None and each.occasion.fate in ("seen", "dropped")


def _share(limit: int, flawless: list[int]) -> int:
    """How many of the next session's hits can matter, when it takes turns with sessions that have so many.

    Cutting slices is half the cost of a common word. One hit past the limit shows that there are more.
    """
    return next(turns for turns in count(1) if turns + sum(min(turns, each) for each in flawless) > limit)


class _Search:
    def __init__(self, query: Query, archive: Archive, limit: int, context: int, job: Job) -> None:
        self._query, self._limit, self._context, self._job = query, limit, context, job
        self.archive = archive
        self.filters = Filters(Probes(query))
        self.problems: list[str] = []
        self.stopped_early = False
        self._found: dict[Transcript, list[Located]] = {}
        self._seen: dict[tuple[Transcript, int], bool] = {}

    def newest_sessions(self, least: int) -> list[list[Located]]:
        """The hits of each session with `least` keywords in one block, until enough sessions have one."""
        groups: list[list[Located]] = []
        read: set[Location] = set()
        shown: set[object] = set()
        flawless: list[int] = []  # How many such hits each group has.
        for transcript, saved in self._candidates(least):
            if transcript.location in read:  # A sub-agent can be listed by itself and inside its session.
                continue
            read.add(transcript.location)
            self._found[transcript] = self._hits_in(transcript, least, saved, _share(self._limit, flawless))
            if new := [each for each in self._found[transcript] if _utterance(each) not in shown]:
                groups.append(new)
                shown.update(map(_utterance, new))
                flawless.append(sum(Flaws.of(each.hit, self._query) == Flaws() for each in new))
            if sum(map(bool, flawless)) >= self._limit or len(groups) >= self._limit + _MORE_FOR_BETTER:
                self.stopped_early = len(self._found) < len(self.archive.transcripts)
                break
        return groups

    def _candidates(self, least: int) -> Iterator[tuple[Transcript, SavedOutputs]]:
        """The transcripts that may match, each with those of its saved outputs that may.

        Those that have the keywords only with other endings come last.
        """
        probes, as_typed, later = Probes(self._query), Probes(self._query, as_typed=True), []
        has_endings = any(term.needle != term.root for term in self._query.keywords)
        transcripts, outputs = (
            self.archive.transcripts,
            self.archive.outputs_with(self.filters, probes, least),
        )
        kept = self.archive.kept_with(self._query, least, self._job)
        for done, transcript in enumerate(transcripts):
            self._job.step("Searching sessions", done, len(transcripts))
            own = [file for agent, file in outputs if agent is transcript.agent]
            saved = SavedOutputs.of(transcript.location, own, kept)
            try:
                if saved or may_match(transcript, self.filters, probes, least):
                    found = [(each, saved) for each in (transcript, *subagents_inside(transcript))]
                    if has_endings and not saved and not may_match(transcript, self.filters, as_typed, least):
                        later += found
                    else:
                        yield from found
            except (OSError, CtxtopError) as error:
                self._note(error)
        yield from later

    def _hits_in(self, transcript: Transcript, least: int, saved: SavedOutputs, most: int) -> list[Located]:
        """Best first."""
        try:
            fates = BlockFates(load_session(transcript.location, lambda _: self._job.check(), exact=False))
            blocks = sorted(
                fates.blocks,
                key=lambda block: (_SPEAKERS.index(ROLES[block.category]), -fates.call_of(block)),
            )
            found = mentions(fates.session, blocks, self._query, self._job, least=least, saved=saved)
            best = best_of(found, most)
            return [located(fates, each, self._query, self._context) for each in best]
        except (OSError, CtxtopError) as error:
            self._note(error)
            return []

    def settled(self, each: Located) -> Located:
        """A sub-agent's hit, with its session's id and whether that session had the words too."""
        occasion = each.occasion
        assert occasion
        transcript = next(one for one in self._found if one.location == occasion.location)
        listing = glance(transcript.agent, transcript.location)
        if not (transcript.parent or (listing and listing.is_subagent)):
            return each
        parent = transcript.parent or (listing.parent_id if listing else "")
        own = self._transcript_of(parent)
        seen = own is not None and self._has_seen(own, len(self._query.keywords) - len(each.hit.missing))
        own_listing = own and glance(own.agent, own.location)
        occasion = replace(
            occasion,
            session=parent or occasion.session,
            subagent=listing.id if listing else occasion.session,
            folder=own_listing.cwd if own_listing else occasion.folder,  # Its own may be a passing worktree.
            fate="subagent" if _was_seen(each) and not seen else occasion.fate,
        )
        return replace(each, occasion=occasion)

    def _transcript_of(self, session: str) -> Transcript | None:
        for transcript in self.archive.transcripts if session else ():
            path, thread = transcript.location.path, transcript.location.thread
            if not transcript.parent and session in (thread or f"{path.parent.name}/{path.name}"):
                return transcript
        return None

    def _has_seen(self, transcript: Transcript, least: int) -> bool:
        if any(map(_was_seen, self._found.get(transcript, ()))):
            return True
        if (transcript, least) not in self._seen:
            hits = self._hits_in(transcript, least, SavedOutputs(), self._limit + 1)
            self._seen[transcript, least] = any(map(_was_seen, hits))
        return self._seen[transcript, least]

    def _note(self, error: OSError | CtxtopError) -> None:
        if not isinstance(error, FileNotFoundError):  # Deleted since it was listed.
            self.problems.append(describe_os_error(error) if isinstance(error, OSError) else str(error))
