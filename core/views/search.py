"""What `search --json` prints."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from ctxtop.core.search.engine import FileState, Match
from ctxtop.core.views.document import Document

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


class MatchedLines(Struct):
    """The lines of one source that have every keyword."""

    source: str
    lines: int
    phrase_lines: int
    """Those with the query's words side by side. If there are any, `first` and `last` are theirs."""
    first: str
    last: str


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
    routes: list[PredictedReply] | UnsetType = UNSET
    """Only for a store of context-mode's."""


def plain(record: object) -> Any:
    """A record of the lower layers as dictionaries, lists and strings."""
    return msgspec.to_builtins(record, enc_hook=_as_text)


def shaped(kind: type[Shape], record: object, **changes: object) -> Shape:
    """The fields that `kind` declares, taken from a record of the lower layers and from `changes`."""
    return msgspec.convert(plain(record) | plain(changes), kind)


def _as_text(value: object) -> str:
    """A path can hold bytes that are not UTF-8, which JSON cannot."""
    return str(value).encode(errors="backslashreplace").decode()
