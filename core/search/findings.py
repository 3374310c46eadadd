"""What an engine is asked about a miss, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ctxtop.core.search.engine import Hit, Reply
from ctxtop.core.search.matcher import Query

# What one search did with each word of its query. `why` and `probe` read this, whatever the engine.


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
    spelling: str = ""  # The word as the chunk has it, if that is another form: `translate` for `translated`.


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


# Questions and answers.


class Stage(StrEnum):
    """The first step at which a word was lost, in the order of the steps. Earlier is worse."""

    ABSENT = "absent"
    NOT_INDEXED = "not_indexed"
    STALE = "stale"
    WRONG_SCOPE = "wrong_scope"
    NO_MATCH = "no_match"
    NOT_RETURNED = "not_returned"
    NOT_IN_SLICE = "not_in_slice"
    NOT_SENT = "not_sent"
    DROPPED = "dropped"
    FOUND = "found"

    @property
    def position(self) -> int:
        return list(Stage).index(self)


class Question(Struct, frozen=True):
    query: str
    project: Path
    word: str = ""
    """The word to follow. By default it is the query's rarest."""
    file: Path | None = None
    """Where the word should have come from."""
    store: Path | None = None
    """One database to look in. By default all of the project's are."""
    engine: Literal["", "ctxtop", "context-mode"] = ""
    route: str = ""
    limit: int | None = None
    source: str = ""
    kind: str = ""
    """`route`, `source` and `kind` repeat what a search of context-mode was given."""

    @property
    def names_an_index(self) -> bool:
        """Whether it is about one store or engine, and so not about searches of files."""
        return bool(self.store or self.engine or self.route or self.source or self.kind)

    @property
    def leaves_answer_open(self) -> bool:
        """Whether the query has several keywords, and nobody has said which word the answer holds."""
        return not self.word and len(Query(self.query).keywords) > 1


class FixAction(Struct, frozen=True):
    """A fix that `why --fix` can carry out."""

    kind: Literal["index", "index_session", "index_context_mode", "search"]
    title: str
    path: str | None
    query: str
    session: str
    store: str | None

    @property
    def needs_confirmation(self) -> bool:
        """It changes another program's store."""
        return self.kind == "index_context_mode"


class Applied(Struct, frozen=True):
    message: str
    question: Question
    """Explain this to see whether the fix worked."""


class Finding(Struct, frozen=True):
    stage: Stage
    reason: str
    """A stable name for the cause, listed in core/analysis/why/README.md."""
    cause: str
    fix: str
    action: FixAction | None = None
    unknown: str = ""
    """What the evidence cannot settle."""


class FalseHit(Struct, frozen=True):
    """A hit that is not what it seems."""

    reason: Literal["any_word", "no_operators", "respelled", "stemmed", "symbols_dropped", "deleted_file"]
    source: str
    cause: str
    words: tuple[str, ...] = ()
    """Those of the query that it is false about."""


class InFile(Struct, frozen=True):
    """Where a file has a word."""

    path: Path
    line: int
    byte: int
    encoding: str = "utf-8"
    compressed: bool = False

    @property
    def plain(self) -> bool:
        return self.encoding == "utf-8" and not self.compressed


class Evidence(Struct, frozen=True):
    """What one route did with the query."""

    title: str
    trace: Trace
    false_hits: tuple[FalseHit, ...] = ()
    notes: tuple[str, ...] = ()
    ranked_next: tuple[Hit, ...] = ()
    """The hits that a higher limit would add. Only for a query whose answer is not known."""


class Examiner(Protocol):
    """An engine's evidence about one question, with the causes and fixes that only it knows."""

    path: Path
    project: Path | None
    """The folder that the store is for, if that is known."""
    evidence: list[Evidence]

    @property
    def files(self) -> Mapping[str, bool]:
        """The path of each stored file, and whether the store surely has all that the file now has."""

    def file_of(self, label: str) -> Path | None: ...

    def explain_stored(self, evidence: Evidence, word: str) -> Finding: ...

    def explain_unstored(self, word: str, in_file: InFile | None) -> Finding: ...

    def explain_outdated(self, word: str, file: Path) -> Finding:
        """The reply has the word, and the file that it came from no longer does."""
