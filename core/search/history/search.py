"""Finds the past sessions that a query is about, and the place in each that shows it.

Sessions come from one ordered stream, of which a search takes the first few. So a limit changes no rank.
"""

import math
import os
import shlex
from collections import deque
from collections.abc import Iterator
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.discovery.finding import listing_of
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError, check_choices, describe_os_error
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block
from ctxtop.core.search.engine import Hit, take_turns
from ctxtop.core.search.history.archive import Archive, Filters, Transcript, may_match, subagents_inside
from ctxtop.core.search.history.ranking import is_the_persons, messages_of, rank_sessions, word_counts
from ctxtop.core.search.matcher import Query, Term, sentence_pieces
from ctxtop.core.search.transcripts.fates import ROLES, BlockFates
from ctxtop.core.search.transcripts.outputs import SavedOutputs
from ctxtop.core.search.transcripts.prefilter import Prefilter
from ctxtop.core.search.transcripts.search import PERFECT, BlockSearch, enough_keywords, match_rank
from ctxtop.core.session.session import load_session

Speaker = Literal["", "user", "assistant", "tool"]

# What people look for is more often in what was said than in what a tool printed.
_ROLE_ORDER = ("user", "assistant", "tool_call", "thinking", "tool_result", "summary", "instructions")
_ROLES_OF = {"user": ("user",), "assistant": ("assistant", "thinking"), "tool": ("tool_call", "tool_result")}
# A conversation with this share of the keywords' weight comes before any tool's output.
_STRONG_SHARE = 0.6
# The search for a block with the keywords close together gives up after so many sessions with them apart.
_MOST_SCATTERED = 10
_SHORTEST_PHRASE = 3  # Words. Two stand side by side in some file or other by chance.
_REPLY_WORTH = 0.6  # A reply is shown in place of a prompt only if it has clearly more of the query.


class HistoryFilter(Struct, frozen=True):
    """Narrows a search of past sessions. Dates are local, and both ends are included."""

    speaker: Speaker = ""
    since: date | None = None
    until: date | None = None
    agent: str = ""

    def __post_init__(self) -> None:
        check_choices("speaker", [self.speaker], get_args(Speaker))
        if self.agent:
            agent_named(self.agent)
        if self.since and self.until and self.since > self.until:
            raise CtxtopError("--since is later than --until.")

    def covers(self, began: float, ended: float) -> bool:
        """Whether any of the time between two Unix times is within the dates."""
        if not (self.since or self.until):
            return True
        if began > ended:
            return False
        first = date.fromtimestamp(began)
        last = date.fromtimestamp(ended)
        return last >= (self.since or date.min) and first <= (self.until or date.max)

    def admits(self, block: Block, fates: BlockFates) -> bool:
        if self.speaker and ROLES[block.category] not in _ROLES_OF[self.speaker]:
            return False
        if self.speaker == "user" and not is_the_persons(block, fates.session):
            return False
        if not (self.since or self.until):
            return True
        written = fates.time_of(block)
        return written is not None and self.covers(written.timestamp(), written.timestamp())


class FoundSession(Struct, frozen=True):
    hits: tuple[Hit, ...]
    """Best first. Those of its sub-agents are among them."""
    lacks: tuple[str, ...]
    """The keywords that it did not match by."""


class History(Struct, frozen=True):
    query: str
    sessions: tuple[FoundSession, ...]
    """Best first."""
    hits: tuple[Hit, ...]
    """The best hit of each session, and then their further hits as far as the limit has room."""
    searched: int
    """The transcripts in scope, with sub-agents'."""
    more_sessions: bool
    more: bool
    """A higher limit would give more sessions or more hits."""
    problems: tuple[str, ...]
    """What could not be searched."""
    project: Path | None
    only: HistoryFilter


def search_history(
    query: Query,
    project: Path | None,
    limit: int,
    *,
    only: HistoryFilter | None = None,
    context: int = 0,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> History:
    """Returns the sessions that match best. With no project, every project's sessions are searched."""
    only = only or HistoryFilter()
    job = Job(progress, cancelled)
    archive = Archive(project, only.agent)
    search = _Search(query, archive, only, context, job)
    matches = search.matches()
    first = list(islice(matches, 1))
    pieces = [piece for term in query.keywords for piece in sentence_pieces(term)]
    if pieces and not first:  # A sentence without spaces is seldom remembered word for word.
        search = _Search(query.with_words(pieces), archive, only, context, job)
        matches = search.matches()
    by_session: dict[tuple[str, str], list[_Match]] = {}
    more_sessions = False
    for match in chain(first, matches):
        key = (match.hit.agent, match.hit.session)
        if key not in by_session and len(by_session) == limit:
            more_sessions = True
            break
        by_session.setdefault(key, []).append(match)
    groups = list(by_session.values())
    hits = [group[0].hit for group in groups]
    if not more_sessions:
        hits += search.further_hits(groups, limit + 1 - len(hits))
    search.filters.build_missing(job)
    commands = {key: _resume_command(group[0]) for key, group in by_session.items()}
    hits = [replace(hit, resume=commands[hit.agent, hit.session]) for hit in hits]
    sessions = []
    for key, (best, *_) in by_session.items():
        own = tuple(hit for hit in hits[:limit] if (hit.agent, hit.session) == key)
        sessions.append(FoundSession(own, best.lacks))
    problems = [problem.message for problem in archive.problems] + search.problems
    return History(
        query=query.text,
        sessions=tuple(sessions),
        hits=tuple(hits[:limit]),
        searched=len(archive.transcripts),
        more_sessions=more_sessions,
        more=more_sessions or len(hits) > limit,
        problems=tuple(dict.fromkeys(problems)),
        project=project,
        only=only,
    )


class _Match(NamedTuple):
    """A transcript that matches, with its best hit."""

    transcript: Transcript
    hit: Hit
    lacks: tuple[str, ...]
    blocks: BlockSearch


class _Search:
    def __init__(self, query: Query, archive: Archive, only: HistoryFilter, context: int, job: Job) -> None:
        self._query = query
        self._archive = archive
        self._only = only
        self._context = context
        self._job = job
        self._prefilter = Prefilter(query)
        self._phrase = Prefilter(query, as_typed=True, as_phrase=True)
        self.filters = Filters()
        self.problems: list[str] = []
        self._matched: set[Location] = set()
        self._without_keywords: set[Transcript] = set()
        self._shown: set[object] = set()
        self._seen: dict[tuple[Transcript, int], bool] = {}
        self._counts = word_counts(archive.transcripts, self._has_a_keyword, job)

    def matches(self) -> Iterator[_Match]:
        """Yields each transcript that matches once, best first."""
        for match in self._in_order():
            if match.transcript.location not in self._matched and self._is_new(match.hit):
                self._matched.add(match.transcript.location)
                yield match._replace(hit=self._with_parent_session(match.hit, match.transcript))

    def _in_order(self) -> Iterator[_Match]:
        keywords = len(self._query.keywords)
        least = keywords if keywords <= 2 else math.ceil(keywords / 2)
        ranking = rank_sessions(self._query, self._counts, len(self._archive.transcripts), self._only.speaker)
        ranked = [found for found in ranking.sessions if found.keywords >= least]
        if self._only.speaker == "tool":
            ranked = []
        strong = [found.transcript for found in ranked if found.share >= _STRONG_SHARE]
        weak = [found.transcript for found in ranked if found.share < _STRONG_SHARE]

        # A pasted error message is made of common words, so only their order tells it from a topic.
        # The two readings take turns, and neither can crowd the other out.
        by_topic = self._in_conversations(strong, ranking.weights, least)
        by_phrase = self._with_phrase([found.transcript for found in ranking.sessions])
        if ranked and ranked[0].keywords == keywords:
            yield from _in_turn(by_topic, by_phrase)
        else:
            yield from _in_turn(by_phrase, by_topic)
        # Words that were hardly spoken are from a tool, such as an error message, if they stand together.
        in_blocks = self._in_blocks(keywords)
        scattered = []
        for match in in_blocks:
            if self._query.missing(fold(match.hit.text)):
                scattered.append(match)
            else:
                yield match
            if len(scattered) == _MOST_SCATTERED:
                break
        yield from self._in_conversations(weak, ranking.weights, least)
        yield from scattered
        yield from in_blocks
        if not self._matched and enough_keywords(self._query) < keywords:
            yield from self._in_blocks(enough_keywords(self._query))

    # Matching by the conversation as a whole.

    def _in_conversations(
        self, transcripts: list[Transcript], weights: dict[Term, float], least: int
    ) -> Iterator[_Match]:
        for transcript in filter(self._is_pending, transcripts):
            try:
                if match := self._in_conversation(transcript, weights, least):
                    yield match
            except (OSError, CtxtopError) as error:
                self._note(error)

    def _in_conversation(
        self, transcript: Transcript, weights: dict[Term, float], least: int
    ) -> _Match | None:
        """Returns the message with most of the query, if the text bears the counts out."""
        search = self._open(transcript, SavedOutputs())
        session = search.fates.session
        messages = [block for block in messages_of(session) if self._only.admits(block, search.fates)]
        if not messages:
            return None
        title = fold(session.reader.name if self._only.speaker != "assistant" else "")
        lacking = set(self._query.missing(title))
        scores = {}
        for block in messages:
            folded = fold(session.reader.text(block))
            held = [term for term in weights if term.found_in(folded)]
            lacking.difference_update(held)
            worth = 1 if is_the_persons(block, session) else _REPLY_WORTH
            scores[block] = worth * sum(weights[term] for term in held)
        if len(weights) - len(lacking) < least:
            return None
        best = max(messages, key=scores.__getitem__)
        hit = search.hit_in(best, weights)
        may_do_better = match_rank(hit, self._query) != PERFECT and self._may_have_phrase(transcript)
        if may_do_better and (quoted := search.phrase_hit(self._blocks(search.fates))):
            return _Match(transcript, quoted, (), search)
        return _Match(transcript, hit, tuple(term.word for term in weights if term in lacking), search)

    # Matching by one block of any kind.

    def _with_phrase(self, ranked: list[Transcript]) -> Iterator[_Match]:
        """Yields the transcripts that have the query word for word: the `ranked`, and then the newest."""
        for transcript in filter(self._is_pending, dict.fromkeys([*ranked, *self._archive.transcripts])):
            self._job.check()
            try:
                if self._may_have_phrase(transcript):
                    search = self._open(transcript, SavedOutputs())
                    if hit := search.phrase_hit(self._blocks(search.fates)):
                        yield _Match(transcript, hit, (), search)
            except (OSError, CtxtopError) as error:
                self._note(error)

    def _may_have_phrase(self, transcript: Transcript) -> bool:
        if len(self._query.terms) < _SHORTEST_PHRASE:
            return False
        return self._may_match(transcript, self._phrase, len(self._query.keywords) + 1)

    def _in_blocks(self, least: int) -> Iterator[_Match]:
        """Yields the transcripts with `least` keywords in one block, newest first."""
        for transcript, saved in self._candidates(least):
            if transcript.location in self._matched:  # A sub-agent can be listed twice.
                continue
            try:
                search = self._open(transcript, saved)
                for hit in search.hits_with(least, self._blocks(search.fates), 1):
                    yield _Match(transcript, hit, hit.missing, search)
            except (OSError, CtxtopError) as error:
                self._note(error)

    def _candidates(self, least: int) -> Iterator[tuple[Transcript, SavedOutputs]]:
        """Yields the transcripts that may match, each with those of its saved outputs that may.

        Those that have the keywords only with other endings come last.
        """
        as_typed = Prefilter(self._query, as_typed=True)
        has_endings = any(term.needle != term.root for term in self._query.keywords)
        transcripts = self._archive.transcripts
        outputs = self._archive.outputs_with(self.filters, self._prefilter, least)
        kept = self._archive.kept_with(self._query, least, self._job)
        later = []
        for done, transcript in enumerate(transcripts):
            self._job.step("Searching sessions", done, len(transcripts))
            if not self._is_in_period(transcript):
                continue
            files = [file for agent, file in outputs if agent is transcript.agent]
            saved = SavedOutputs.of(transcript.location, files, kept)
            try:
                if not (saved or self._may_match(transcript, self._prefilter, least)):
                    continue
                threads = [(thread, saved) for thread in (transcript, *subagents_inside(transcript))]
                if has_endings and not saved and not self._may_match(transcript, as_typed, least):
                    later += threads
                else:
                    yield from threads
            except (OSError, CtxtopError) as error:
                self._note(error)
        yield from later

    def _may_match(self, transcript: Transcript, prefilter: Prefilter, least: int) -> bool:
        if transcript in self._without_keywords:
            return False
        return may_match(transcript, self.filters, prefilter, least)

    def _has_a_keyword(self, transcript: Transcript) -> bool:
        try:
            if self._may_match(transcript, self._prefilter, 1):
                return True
        except (OSError, CtxtopError) as error:
            self._note(error)
        self._without_keywords.add(transcript)
        return False

    def _is_pending(self, transcript: Transcript) -> bool:
        return transcript.location not in self._matched and self._is_in_period(transcript)

    def _is_in_period(self, transcript: Transcript) -> bool:
        counts = self._counts.get(transcript)
        return counts is None or self._only.covers(counts.began, counts.ended)

    def _open(self, transcript: Transcript, saved: SavedOutputs) -> BlockSearch:
        fates = BlockFates(load_session(transcript.location, lambda _: self._job.check()))
        return BlockSearch(fates, self._query, self._job, self._context, saved)

    def _blocks(self, fates: BlockFates) -> list[Block]:
        """Returns the blocks that the filter admits, the likeliest to be wanted first."""
        return sorted(
            (block for block in fates.blocks if self._only.admits(block, fates)),
            key=lambda block: (_ROLE_ORDER.index(ROLES[block.category]), -fates.call_of(block)),
        )

    def _is_new(self, hit: Hit) -> bool:
        """Notes a hit, and returns whether its text is yet to be shown. A fork's copy has the same time."""
        key = (hit.sha256, hit.time)
        is_new = key not in self._shown
        self._shown.add(key)
        return is_new

    def _note(self, error: OSError | CtxtopError) -> None:
        if not isinstance(error, FileNotFoundError):  # Deleted since it was listed.
            self.problems.append(describe_os_error(error) if isinstance(error, OSError) else str(error))

    # What is added once the sessions are known.

    def further_hits(self, groups: list[list[_Match]], room: int) -> list[Hit]:
        """Returns up to `room` more hits. The sessions take turns, and sub-agents' hits come first."""
        by_session = []
        for best, *of_subagents in groups:
            hits = [match.hit for match in of_subagents]
            least = max(len(self._query.keywords) - len(best.hit.missing), enough_keywords(self._query))
            try:
                own = best.blocks.hits_with(least, self._blocks(best.blocks.fates), room + 1)
            except (OSError, CtxtopError) as error:
                self._note(error)
                own = []
            hits += [self._with_parent_session(hit, best.transcript) for hit in own]
            by_session.append(hits)
        from_subagents = [match.hit for group in groups for match in group[1:]]
        new = (hit for hit in take_turns(by_session) if hit in from_subagents or self._is_new(hit))
        return list(islice(new, room))

    def _with_parent_session(self, hit: Hit, transcript: Transcript) -> Hit:
        """Returns a sub-agent's hit with its parent's id and folder, and whether that saw the words too."""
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
            session_title=parent_listing.title if parent_listing else hit.session_title,
            subagent=listing.id if listing else hit.session,
            # The sub-agent's own folder may be a worktree that is gone.
            project=parent_listing.cwd if parent_listing else hit.project,
            fate="subagent" if _was_seen(hit) and not parent_saw_it else hit.fate,
        )

    def _transcript_of(self, session_id: str) -> Transcript | None:
        for transcript in self._archive.transcripts:
            location = transcript.location
            name = location.thread or f"{location.path.parent.name}/{location.path.name}"
            if session_id in name and not transcript.parent:
                return transcript
        return None

    def _has_seen(self, transcript: Transcript, least: int) -> bool:
        """Whether a session's model saw a block with `least` of the keywords."""
        if (transcript, least) not in self._seen:
            try:
                search = self._open(transcript, SavedOutputs())
                seen = [block for block in search.fates.blocks if search.fates.fate(block) != "unsent"]
                self._seen[transcript, least] = bool(search.hits_with(least, seen, 1))
            except (OSError, CtxtopError) as error:
                self._note(error)
                return False
        return self._seen[transcript, least]


def _in_turn(*streams: Iterator[_Match]) -> Iterator[_Match]:
    """Yields from each stream in turn. One is read no sooner than needed, so it can skip what others gave."""
    waiting = deque(streams)
    while waiting:
        stream = waiting.popleft()
        if match := next(stream, None):
            yield match
            waiting.append(stream)


def _resume_command(match: _Match) -> str:
    """Returns the command for a match's session, which for a sub-agent is the one that it worked for."""
    hit = match.hit
    agent = match.transcript.agent
    template = agent.resume_command
    is_orphan = hit.subagent == hit.session
    if not template or is_orphan or hit.session.startswith("-"):
        return ""
    command = template.format(id=shlex.quote(hit.session))
    # An agent looks for a session under the folder that it is started in, and a session can move.
    visited = map(Path, match.blocks.fates.session.folders)
    filed = (folder for folder in visited if agent.is_filed_under(match.transcript.location, folder))
    folder = next(filed, Path(hit.project))
    if not folder.is_absolute() or folder == Path.cwd() or not os.path.isdir(folder):
        return command
    return f"cd {shlex.quote(str(folder))} && {command}"


def _was_seen(hit: Hit) -> bool:
    return hit.fate in ("seen", "dropped")
