"""What one search did with each word of its query. `why` and `probe` read this, whatever the engine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from ctxtop.core.search.engine import Reply


class WordPlace(Struct, frozen=True):
    """Where a word is stored, and what the search did with that chunk."""

    source: str
    chunk: int
    chunk_size: int
    byte_in_chunk: int
    byte: int | None  # In the source, if the store records that.
    line: int | None
    rank: int | None  # From 1, among the chunks that matched the query. None if it did not match.
    returned: bool
    cut: list[tuple[int, int]]  # The byte ranges of the chunk that the reply shows.


class WordEvidence(Struct, frozen=True):
    term: str
    tokens: list[str]  # What the full-text index was asked for. Empty if it was not asked.
    index_hits: int  # From matchinfo: occurrences in the whole store,
    index_chunks: int  # and the chunks that have one.
    stored_chunks: int  # Chunks whose text holds the term, whatever the tokenizer made of it.
    place: WordPlace | None  # The occurrence that came nearest to being shown. None if it is stored nowhere.
    in_reply: bool


class Trace(Struct, frozen=True):
    """The evidence for one query by one route."""

    reply: Reply
    terms: list[WordEvidence]
    limit: int

    def term(self, word: str) -> WordEvidence:
        return next(term for term in self.terms if term.term.lower() == word.lower())


class Searchable(Protocol):
    """A store that can be searched, from any thread."""

    @property
    def name(self) -> str: ...

    @property
    def routes(self) -> Sequence[str]:
        """The ways to search it, which can give different replies. The first is the default."""

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply: ...

    def trace(self, query: str, *, route: str | None = None) -> Trace: ...


Scratch = Callable[[Path], AbstractContextManager[Searchable]]
"""Indexes a file or a folder into a throwaway store, which is deleted when the `with` block ends."""
