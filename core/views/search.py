"""What `search --json` prints."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import UNSET, Struct, UnsetType

from ctxtop.core.base.document import Document
from ctxtop.core.search.engine import Fate, FileState, Hit, Match, MatchedLines, Reply, Role


class SearchHit(Struct):
    source: str
    address: str
    """What `get` takes to write the slice's exact bytes."""
    sha256: str | None
    """Of the whole source."""
    text: str
    match: Match
    missing: list[str]
    """The keywords that the hit's chunk lacks."""
    title: str
    chunk: int | None
    line: int | None
    """Of the match. `start` and `end` bound the slice, in bytes."""
    start: int | None
    end: int | None
    indexed_at: datetime | None
    file_state: FileState
    origin: str | None
    superseded: bool
    cut_before: bool
    """Whether `text` starts in the middle of a line."""
    cut_after: bool
    whereabouts: str | UnsetType = UNSET
    """With a session: whether the model can still see the text."""
    left_at_call: int | UnsetType | None = UNSET
    tokens: int | UnsetType = UNSET
    session: str | UnsetType = UNSET
    """The full id. Only a hit from a transcript has this key and those that follow."""
    session_title: str | UnsetType = UNSET
    agent: str | UnsetType = UNSET
    subagent: str | UnsetType | None = UNSET
    project: str | UnsetType = UNSET
    time: datetime | UnsetType | None = UNSET
    role: Role | UnsetType = UNSET
    call: int | UnsetType = UNSET
    fate: Fate | UnsetType = UNSET
    """Whether the model saw the text, and what became of it."""
    resume: str | UnsetType = UNSET
    """With `--sessions`: the shell command that takes the session up again, if its agent has one."""


class PredictedReply(Struct):
    """What one of context-mode's searches would return."""

    route: str
    hits: list[SearchHit]
    lacks: list[str]
    notes: list[str]


class SearchReport(Document, kw_only=True):
    query: str
    hits: list[SearchHit]
    matched_chunks: int | None
    matched_lines: int | None
    counted_all: bool
    """False if the counts of lines are lower bounds."""
    counts: list[MatchedLines]
    more: bool
    """Whether a higher limit would give more hits."""
    notes: list[str]
    sessions: int | UnsetType = UNSET
    """With `--sessions`: how many transcripts were in scope."""
    routes: list[PredictedReply] | UnsetType = UNSET
    """Only for a store of context-mode's."""


def search_hit(hit: Hit) -> SearchHit:
    """Returns a hit in the form that `--json` prints, which leaves out the keys that do not apply to it."""
    printed = SearchHit(
        source=hit.source,
        address=hit.address,
        sha256=hit.sha256,
        text=hit.text,
        match=hit.match,
        missing=list(hit.missing),
        title=hit.title,
        chunk=hit.chunk,
        line=hit.line,
        start=hit.start,
        end=hit.end,
        indexed_at=hit.indexed_at,
        file_state=hit.file_state,
        origin=hit.origin,
        superseded=hit.superseded,
        cut_before=hit.cut_before,
        cut_after=hit.cut_after,
    )
    if hit.tokens is not None:
        printed.left_at_call = hit.left_at_call
        printed.tokens = hit.tokens
    if hit.role and hit.fate:
        printed.session = hit.session
        printed.session_title = hit.session_title
        printed.agent = hit.agent
        printed.subagent = hit.subagent
        printed.project = hit.project
        printed.time = hit.time
        printed.role = hit.role
        printed.call = hit.call
        printed.fate = hit.fate
        printed.resume = hit.resume or UNSET
    return printed


def search_report(reply: Reply) -> SearchReport:
    return SearchReport(
        query=reply.query,
        hits=[search_hit(hit) for hit in reply.hits],
        matched_chunks=reply.matched_chunks,
        matched_lines=reply.matched_lines,
        counted_all=reply.counted_all,
        counts=list(reply.counts),
        more=reply.more,
        notes=list(reply.notes),
    )


def predicted_reply(reply: Reply, lacks: Sequence[str]) -> PredictedReply:
    hits = [search_hit(hit) for hit in reply.hits]
    return PredictedReply(reply.route, hits, list(lacks), list(reply.notes))
