"""What `search --json` prints."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from ctxtop.core.base.document import Document
from ctxtop.core.search.engine import FileState, Hit, Match, MatchedLines

if TYPE_CHECKING:
    from ctxtop.core.search.transcripts.search import Located

Shape = TypeVar("Shape")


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
    agent: str | UnsetType = UNSET
    subagent: str | UnsetType | None = UNSET
    project: str | UnsetType = UNSET
    time: datetime | UnsetType | None = UNSET
    role: (
        Literal["user", "assistant", "thinking", "tool_call", "tool_result", "instructions", "summary"]
        | UnsetType
    ) = UNSET
    call: int | UnsetType = UNSET
    fate: Literal["seen", "cut", "kept_out", "subagent", "dropped", "unsent"] | UnsetType = UNSET
    """Whether the model saw the text, and what became of it."""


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
    """Returns a hit in the form that `--json` prints."""
    return shaped(SearchHit, hit)


def located_hit(located: "Located") -> dict[str, Any]:
    """The fields of a `SearchHit` that has been looked for in a session."""
    fields: dict[str, Any] = plain(located.hit)
    fields |= {"left_at_call": located.stay.left if located.stay else None, "tokens": located.tokens}
    if occasion := located.occasion:
        names = ("session", "agent", "subagent", "time", "role", "call", "fate")
        fields |= {name: getattr(occasion, name) for name in names} | {"project": occasion.folder}
    return fields


def plain(record: object) -> Any:
    """A record of the lower layers as dictionaries, lists and strings."""
    return msgspec.to_builtins(record, enc_hook=str)


def shaped(kind: type[Shape], record: object, **changes: object) -> Shape:
    """The fields that `kind` declares, taken from a record of the lower layers and from `changes`."""
    return msgspec.convert(plain(record) | plain(changes), kind)
