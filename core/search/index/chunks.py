"""The chunks that one search covers, in one snapshot of each store, and where they have a term."""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from hashlib import file_digest
from itertools import accumulate, chain, compress, islice
from pathlib import Path
from time import time
from typing import NamedTuple

import zstandard
from msgspec import Struct, field

from ctxtop.core.base.compressed import PAGE_BYTES
from ctxtop.core.base.decoding import ESCAPE, clean, fold, tokens, vocabulary
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import byte_size
from ctxtop.core.search.matcher import MAX_TERMS, Query, Term, checked_text, stem
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import SourceRow, sql_list
from ctxtop.core.search.store.exclusions import IgnoredPaths
from ctxtop.core.search.store.passages import CHUNK_SEPARATOR, names_of, unpack
from ctxtop.core.search.store.store import Store

# Chunks and sources are numbered across stores: the store's place in the list, then the id in that store.
_STORE = 1 << 40
# A term that is a whole word in more chunks than this is not looked for inside words, if another is rarer.
# The chunks of the rarer term are read in any case, and there it is seen wherever it stands.
_WIDESPREAD = 1000


class Scope(NamedTuple):
    """An open store, and the ids of the sources to search in it. None means all of them."""

    store: Store
    db: sqlite3.Connection
    sources: Collection[int] | None = None


class IndexedChunk(NamedTuple):
    id: int
    source: int
    start: int
    end: int
    line: int
    title: str
    superseded: int


class Postings(Struct):
    """The chunks that have a term."""

    forms: set[bytes] = field(default_factory=set)  # Its other endings that are stored.
    whole: set[int] = field(default_factory=set)  # As a word, going by the index, which has no punctuation.
    exact: set[int] = field(default_factory=set)  # Of those, with the ending that was typed.
    anywhere: set[int] = field(default_factory=set)
    named: set[int] = field(default_factory=set)  # In their label, file name or headings.

    @property
    def stored(self) -> bool:
        return bool(self.anywhere or self.named)


class WordCounts(NamedTuple):
    chunk: int
    length: int  # In words.
    found: dict[Term, int]


class Corpus:
    def __init__(self, scopes: Sequence[Scope], job: Job) -> None:
        self.scopes = scopes
        self.job = job
        self._ignored = [sql_list(IgnoredPaths(scope.db).source_ids()) for scope in scopes]
        self._only: set[int] | None = None
        self._hidden: set[int] = set()
        if any(scope.sources is not None for scope in scopes):
            self._only = set(self._ids("SELECT id FROM chunks WHERE source IN ({live})"))
            self.size = len(self._only)
        else:
            hidden = "SELECT id FROM main.sources EXCEPT {live}"
            self._hidden = set(self._ids(f"SELECT id FROM chunks WHERE source IN ({hidden})"))
            counts = (scope.db.execute("SELECT count(*) FROM chunks").fetchone()[0] for scope in scopes)
            self.size = sum(counts) - len(self._hidden)
        self._blocks = list(self._ids("SELECT id FROM blocks ORDER BY id"))
        if self._only is not None:
            self._blocks = sorted(set(map(self._block_of, self._only)))
        self._block_texts = lru_cache(16)(lambda block: unpack(self._read(block, "data")))
        self._sources: dict[int, SourceRow] = {}
        self._window = (0, 0, b"")

    def scope_of(self, number: int) -> Scope:
        """The store that has a chunk or a source."""
        return self.scopes[number // _STORE]

    def all_chunks(self) -> list[IndexedChunk]:
        return self.chunks(self._visible(self._ids("SELECT id FROM chunks")))

    def chunks(self, ids: Iterable[int]) -> list[IndexedChunk]:
        """In the order of their ids, which within a source is the order of its text."""
        found: list[IndexedChunk] = []
        for base, db, own in self._by_store(ids):
            rows = db.execute(
                "SELECT chunks.id + :base, source + :base, start, stop, line, title, superseded FROM chunks "
                f"JOIN sources ON sources.id = source WHERE chunks.id IN {own} ORDER BY chunks.id",
                {"base": base},
            )
            found += map(IndexedChunk._make, rows)
        return found

    def chunks_of(self, file: Path) -> set[int]:
        """The chunks of any version of a file or, if it is not indexed, of an exact copy."""
        query = "SELECT id FROM chunks WHERE source IN (SELECT id FROM sources WHERE %s = ?)"
        if (own := set(self._ids(query % "file_path", bytes(file)))) or not file.is_file():
            return own
        with file.open("rb") as content:
            return set(self._ids(query % "sha256", file_digest(content, "sha256").hexdigest()))

    def source(self, number: int) -> SourceRow:
        if number not in self._sources:
            (self._sources[number],) = catalog.entries(self.scope_of(number).db, "id = ?", number % _STORE)
        return self._sources[number]

    def folded(self, chunk: int) -> bytes:
        block = self._block_of(chunk)
        return self._block_texts(block)[chunk - block]

    def names(self, chunk: IndexedChunk) -> bytes:
        source = self.source(chunk.source)
        return fold(names_of(source.label, source.file_path, chunk.title))

    def stored_bytes(self, source: int, start: int, end: int) -> bytes:
        """Reads ahead, since unpacking a page for each of its lines would take seconds."""
        open_source, offset, data = self._window
        end = min(end, self.source(source).size)
        if open_source != source or start < offset or end > offset + len(data):
            self.job.check()
            offset = max(start - 8, 0)  # A hit also asks for the line end before it.
            db = self.scope_of(source).db
            data = b"".join(catalog.stored_bytes(db, source % _STORE, offset, max(end, offset + PAGE_BYTES)))
            self._window = (source, offset, data)
        return data[start - offset : end - offset]

    def text(self, chunk: IndexedChunk) -> str:
        """As it was in its source."""
        data = self.stored_bytes(chunk.source, chunk.start, chunk.end)
        return self.source(chunk.source).encoding.decode(data)

    def holders(self, terms: Sequence[Term]) -> dict[Term, Postings]:
        """The index answers for whole words. Parts of words, punctuation and CJK take a scan of the text."""
        found = {term: Postings() for term in terms}
        blocks = self._read_vocabularies(found)
        for term, holders in found.items():
            self._ask_index(term, holders)
        rarest = min(len(holders.whole) for holders in found.values())
        scanned: dict[int, list[Term]] = {}
        for term, holders in found.items():
            widespread = len(holders.whole) > max(_WIDESPREAD, rarest)
            if widespread or tokens(term.needle) == [term.needle.decode()]:
                holders.anywhere = set(holders.whole)
            if not widespread:
                for block in blocks[term]:
                    scanned.setdefault(block, []).append(term)
        for block, wanted in sorted(scanned.items(), key=lambda item: item[0]):
            self._scan(block, {term: found[term].anywhere for term in wanted})
        for holders in found.values():
            holders.anywhere = self._visible(holders.anywhere)
            holders.whole &= holders.anywhere
            holders.exact &= holders.anywhere
        return found

    def word_counts(self, holders: dict[Term, Postings], ids: Iterable[int]) -> Iterator[WordCounts]:
        """From the index alone, which spares reading the chunks."""
        from sqlite_fts4 import decode_matchinfo

        asked = [(term, phrase) for term, postings in holders.items() for phrase in _phrases(term, postings)]
        if not asked:
            return
        for base, db, own in self._by_store(ids):
            rows = db.execute(
                f"SELECT docid, matchinfo(words, 'ly') FROM words WHERE text MATCH ? AND +docid IN {own}",
                (" OR ".join(phrase for _, phrase in asked),),
            )
            for chunk, info in rows:
                # Each figure is there twice: for the text, and for the names.
                length, *counts = decode_matchinfo(info)[::2]
                found: dict[Term, int] = {}
                for (term, _), count in compress(zip(asked, counts, strict=True), counts):
                    found[term] = found.get(term, 0) + count
                yield WordCounts(base + chunk, length, found)

    def index_hits(self, term: Term, holders: Postings) -> int:
        """How often the index has seen the term as a word."""
        from sqlite_fts4 import decode_matchinfo

        query = "SELECT matchinfo(words, 'x') FROM words WHERE text MATCH ? LIMIT 1"
        phrases = _phrases(term, holders)
        rows = (scope.db.execute(query, (phrase,)) for scope in self.scopes for phrase in phrases)
        return sum(decode_matchinfo(info)[1] for (info,) in chain.from_iterable(rows))

    def _read_vocabularies(self, found: dict[Term, Postings]) -> dict[Term, list[int]]:
        """Notes each term's stored endings, and returns the blocks whose text may have it."""
        blocks: dict[Term, list[int]] = {term: [] for term in found}
        runs = {term: vocabulary(term.needle) for term in found}
        endings = {term: re.compile(b" (%s[a-z]*)" % term.root) for term in found if term.stem}
        has_letters = any(runs.values())
        for block in self._blocks:
            known = b" " + zstandard.decompress(self._read(block, "vocabulary")) if has_letters else b""
            for term, holders in found.items():
                if all(map(known.__contains__, runs[term])):
                    blocks[term].append(block)
                if term.stem:
                    holders.forms.update(endings[term].findall(known))
        for term, holders in found.items():
            holders.forms = {form for form in holders.forms if stem(form) == term.stem}
        return blocks

    def _ask_index(self, term: Term, holders: Postings) -> None:
        """Notes the chunks that have a term as a whole word, in their text or in their names."""
        phrases = _phrases(term, holders)
        holders.whole = self._matching("text", phrases)
        has_forms = holders.forms - {term.needle}
        holders.exact = self._matching("text", _phrases(term, Postings())) if has_forms else holders.whole
        holders.named = self._matching("names", phrases) if term.needle.isascii() else set()
        if not (term.needle.isalnum() and term.needle.isascii()):
            holders.named = self._named(term, holders.named)

    def _scan(self, block: int, found: dict[Term, set[int]]) -> None:
        """Adds to each term's chunks those of a block whose text has it."""
        query = "SELECT count FROM blocks WHERE id = ?"
        (count,) = self.scope_of(block).db.execute(query, (block % _STORE,)).fetchone()
        unsettled = [
            term for term, chunks in found.items() if not chunks.issuperset(range(block, block + count))
        ]
        data = zstandard.decompress(self._read(block, "data")) if unsettled else b""
        if present := [term for term in unsettled if term.root in data]:
            texts = list(enumerate(data.split(CHUNK_SEPARATOR), block))
            for term in present:
                known = found[term]
                if term.stem:  # The index has answered for its other endings.
                    known.update([chunk for chunk, text in texts if term.needle in text])
                else:
                    known.update(
                        [chunk for chunk, text in texts if term.root in text and term.found_in(text)]
                    )

    def _named(self, term: Term, suspects: set[int]) -> set[int]:
        """Checks the names themselves, for a term that the index cannot vouch for."""
        if not term.needle.isascii():
            unusual = "label || title GLOB '*[^ -~]*'"
            query = f"SELECT chunks.id FROM chunks JOIN sources ON sources.id = source WHERE {unusual}"
            suspects = self._visible(self._ids(query))
        return {chunk.id for chunk in self.chunks(suspects) if term.found_in(self.names(chunk))}

    def _matching(self, column: str, phrases: list[str]) -> set[int]:
        query = f"SELECT docid FROM words WHERE {column} MATCH ?"
        return self._visible(self._ids(query, " OR ".join(phrases))) if phrases else set()

    def _visible(self, ids: Iterable[int]) -> set[int]:
        return set(ids) - self._hidden if self._only is None else self._only.intersection(ids)

    def _ids(self, query: str, *values: object) -> Iterator[int]:
        """Asks every store. `{live}` stands for the sources in scope that are neither expired nor ignored."""
        live = f"SELECT id FROM sources WHERE (expires_at IS NULL OR expires_at > {time()})"
        for place, (_, db, sources) in enumerate(self.scopes):
            self.job.check()
            chosen = f"{live} AND id NOT IN {self._ignored[place]}"
            if sources is not None:
                chosen += f" AND id IN {sql_list(sources)}"
            ids = chain.from_iterable(db.execute(query.format(live=chosen), values))
            yield from map((place * _STORE).__add__, ids) if place else ids

    def _by_store(self, ids: Iterable[int]) -> Iterator[tuple[int, sqlite3.Connection, str]]:
        """For each store: what its numbers start from, its connection, and its own ids as an SQL list."""
        groups: dict[int, list[int]] = {}
        for number in ids:
            groups.setdefault(number // _STORE, []).append(number % _STORE)
        for place in sorted(groups):
            yield place * _STORE, self.scopes[place].db, sql_list(groups[place])

    def _block_of(self, chunk: int) -> int:
        return self._blocks[bisect_right(self._blocks, chunk) - 1]

    def _read(self, block: int, column: str) -> bytes:
        self.job.check()
        query = f"SELECT {column} FROM blocks WHERE id = ?"
        data: bytes = self.scope_of(block).db.execute(query, (block % _STORE,)).fetchone()[0]
        return data


@contextmanager
def open_corpus(chosen: Mapping[Store, Collection[int] | None], job: Job | None = None) -> Iterator[Corpus]:
    """`chosen` has the ids of the sources to search in each store. None means all of them."""
    with ExitStack() as stack:
        scopes = [Scope(store, stack.enter_context(store.reading()), ids) for store, ids in chosen.items()]
        yield Corpus(scopes, job or Job())


def _phrases(term: Term, holders: Postings) -> list[str]:
    """For MATCH. Tokens are letters and digits only, so nothing in them can be syntax."""
    phrases = (" ".join(tokens(form)[:MAX_TERMS]) for form in sorted({term.needle, *holders.forms}))
    return [f'"{phrase}"' for phrase in phrases if phrase]


# The lines that match, in file order: those with every keyword, or those that a regular expression finds.

# A ranked search counts the lines of this many chunks, about 32 MB, and beyond that says "at least".
COUNTED_CHUNKS = 8192
_PATTERN_SECONDS = 2  # For a line or a chunk, and again for each `_LONG_LINE` characters of it.
_LONG_LINE = 10_000_000
_LONGEST_LINE = 256_000_000  # In bytes. A regular expression needs the whole line in memory.
_LARGEST_PATTERN = 100_000  # In parts, with its repeats written out, as compiling writes them.

_PATTERN_PART = re.compile(
    r"\\[pPN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?\#[^)]*\)"  # An escape, a class or a comment.
    r"|\{(?!\})(?P<least>\d*)(?P<open>,\d*)?\}|.",  # A counted repeat, or any other character.
    re.DOTALL,
)
# Anchors of the whole text, look-arounds and possessive repeats can fail on a chunk that has a matching line.
_SEES_OTHER_LINES = re.compile(r"\\[AZzG]|\(\?[^:P]|\(\*|[*+?}]\+")


class Line(NamedTuple):
    chunk: IndexedChunk
    place: int  # Among the chunk's lines, from 0.
    match: tuple[int, int] | None = None  # Its columns in the chunk, if the line is longer than a chunk.

    @property
    def number(self) -> int:
        return self.chunk.line + self.place


class Tally(Struct):
    """The matching lines of one source."""

    count: int = 0
    head: list[Line] = field(default_factory=list)  # The first few.
    last: Line | None = None
    chunks: list[int] = field(default_factory=list)

    @property
    def superseded(self) -> bool:
        return bool(self.head[0].chunk.superseded)

    def add(
        self, chunk: IndexedChunk, places: list[int], keep: int, match: tuple[int, int] | None = None
    ) -> None:
        if places and self.last and self.last.number == chunk.line + places[0]:
            places = places[1:]  # A long line goes on from one chunk into the next.
        if places:
            self.count += len(places)
            self.head += (Line(chunk, place, match) for place in islice(places, keep - len(self.head)))
            self.last = Line(chunk, places[-1])
            self.chunks.append(chunk.id)


class Tallies(Struct):
    """By source, in the order in which they were stored."""

    matching: dict[int, Tally] = field(default_factory=dict)
    verbatim: dict[int, Tally] = field(default_factory=dict)  # Only the lines with the query as a phrase.
    complete: bool = True  # False if only the two ends of some source were counted.

    @property
    def current(self) -> dict[int, Tally]:
        """`matching`, without earlier versions."""
        return {source: tally for source, tally in self.matching.items() if not tally.superseded}

    def in_file_order(self) -> Iterator[Line]:
        """Earlier versions come last."""
        tallies = sorted(self.matching.values(), key=lambda tally: tally.superseded)
        return (line for tally in tallies for line in tally.head)


def lines_for(limit: int) -> int:
    """How many lines to keep of a source, given that one hit can be a stack trace with many of them."""
    return 30 * limit


def word_lines(
    corpus: Corpus, query: Query, holders: dict[Term, Postings], *, keep: int, count_all: bool
) -> Tallies:
    """The lines that have every keyword. Each tally keeps the first `keep` of them."""
    terms = sorted(holders, key=lambda term: len(holders[term].anywhere))
    # `500` is not counted in `15003`, unless it stands alone nowhere.
    alone = {term: Query(term.word).phrase for term in terms if term.slight and holders[term].whole}
    ids = set.intersection(
        *(holders[term].whole if term in alone else holders[term].anywhere for term in terms)
    )
    chunks = corpus.chunks(ids) if count_all else _ends(corpus.chunks(ids))
    tallies = Tallies(complete=len(chunks) == len(ids))
    has_phrase = len(query.terms) > 1 or any(found.exact != found.anywhere for found in holders.values())
    for chunk in chunks:
        folded = corpus.folded(chunk.id)
        lines = folded.split(b"\n")
        places = list(range(len(lines)))
        for term in terms:
            needle = term.needle
            root = term.root
            if term in alone and not holders[term].forms - {needle}:
                places = [at for at in places if alone[term].search(lines[at])]
            elif term in alone:
                places = [at for at in places if root in lines[at] and term.stands_in(lines[at])]
            else:
                places = [at for at in places if lines[at].find(root) >= 0]
                if root != needle:
                    places = [at for at in places if term.found_in(lines[at])]
        _note(tallies.matching, chunk, places, keep)
        if places and has_phrase and query.phrase.search(folded):
            _note(tallies.verbatim, chunk, [at for at in places if query.phrase.search(lines[at])], keep)
    return tallies


def _note(tallies: dict[int, Tally], chunk: IndexedChunk, places: list[int], keep: int) -> None:
    if places:
        tallies.setdefault(chunk.source, Tally()).add(chunk, places, keep)


def _ends(chunks: list[IndexedChunk]) -> list[IndexedChunk]:
    """No more than can be counted quickly. Small sources are taken whole, and large ones at both ends."""
    if len(chunks) <= COUNTED_CHUNKS:
        return chunks
    by_source: dict[int, list[IndexedChunk]] = {}
    for chunk in chunks:
        by_source.setdefault(chunk.source, []).append(chunk)
    taken: list[IndexedChunk] = []
    for done, own in enumerate(sorted(by_source.values(), key=len)):
        half = max((COUNTED_CHUNKS - len(taken)) // (len(by_source) - done) // 2, 1)
        taken += own if len(own) <= 2 * half else own[:half] + own[-half:]
    return sorted(taken)


class LinePattern:
    """A regular expression for single lines. Case counts only if the expression has a capital letter."""

    def __init__(self, text: str) -> None:
        import regex  # Unlike `re`, it can give up on an expression that would never finish.

        self.text = checked_text(text)
        if _written_out_size(self.text) > _LARGEST_PATTERN:
            raise CtxtopError(
                f"The regular expression is too large: its repeats come to more than {_LARGEST_PATTERN:,} "
                "parts. Use smaller counts, or + and *."
            )
        literal = re.sub(r"\\[pP]\{\w*\}|\\.|\(\?P", "", self.text)
        flags = regex.MULTILINE | (regex.IGNORECASE if literal == literal.lower() else 0)
        # To `re`, the `{e}` in `failed: {e}` is text. This library would take it for a fuzzy match.
        source = _PATTERN_PART.sub(lambda part: r"\{" if part[0] == "{" else part[0], self.text)
        self._can_pass_over_chunks = not _SEES_OTHER_LINES.search(self.text)
        if self._can_pass_over_chunks:
            source = _with_one_try_a_line(source)
        try:
            self._search = regex.compile(source, flags).search
        except (regex.error, RecursionError, OverflowError, ValueError) as error:
            raise CtxtopError(f"The query is not a regular expression: {error}.") from error

    def span_in(self, line: str) -> tuple[int, int] | None:
        """The columns of the first match in a line as it is stored, with any colour codes."""
        span = self._find(clean(line).removesuffix("\r"))
        return span and (_stored_column(line, span[0]), _stored_column(line, span[1]))

    def lines(self, corpus: Corpus, *, keep: int) -> Tallies:
        tallies = Tallies()
        pieces: list[IndexedChunk] = []  # The chunks of a long line, until its end comes.
        for chunk in sorted(corpus.all_chunks(), key=lambda chunk: chunk.source):
            text = corpus.text(chunk)
            if not text.endswith("\n") and chunk.end < corpus.source(chunk.source).size:
                pieces.append(chunk)
                continue
            if pieces:
                self._note_long_line(tallies, corpus, [*pieces, chunk], keep)
            text = clean(text).replace("\r\n", "\n").removesuffix("\n")
            if not self._can_pass_over_chunks or self._find(text):
                lines = islice(enumerate(text.split("\n")), 1 if pieces else 0, None)
                _note(tallies.matching, chunk, [place for place, line in lines if self._find(line)], keep)
            pieces = []
        return tallies

    def _note_long_line(
        self, tallies: Tallies, corpus: Corpus, pieces: list[IndexedChunk], keep: int
    ) -> None:
        """Matches the line that starts the first of some chunks and ends in the last."""
        first = pieces[0]
        source = corpus.source(first.source)
        if pieces[-1].end - first.start > _LONGEST_LINE:
            raise CtxtopError(
                f"Line {first.line:,} of {source.name} is longer than the {byte_size(_LONGEST_LINE)} that "
                "--regex can match. Search for words, or choose other sources with --source."
            )
        encoding = source.encoding
        line = encoding.decode(corpus.stored_bytes(first.source, first.start, pieces[-1].end)).partition(
            "\n"
        )[0]
        if span := self.span_in(line):
            offset = first.start + encoding.size(line[: span[0]])
            chunk = next(piece for piece in reversed(pieces) if piece.start <= offset)
            column = len(encoding.decode(corpus.stored_bytes(chunk.source, chunk.start, offset)))
            end = min(column + span[1] - span[0], len(corpus.text(chunk).partition("\n")[0]))
            tallies.matching.setdefault(chunk.source, Tally()).add(chunk, [0], keep, (column, end))

    def _find(self, text: str) -> tuple[int, int] | None:
        try:
            found = self._search(text, timeout=_PATTERN_SECONDS * (1 + len(text) / _LONG_LINE))
        except TimeoutError as error:
            raise CtxtopError(
                "The regular expression takes too long. Avoid repeats within repeats, and on very long lines "
                "bound a repeat: .{0,200} in place of .*"
            ) from error
        return found.span() if found else None


def _stored_column(line: str, column: int) -> int:
    """Where a column of a cleaned line is in the line itself."""
    if "\x1b" in line or "\ufeff" in line:
        for hidden in re.finditer(f"{ESCAPE}|\ufeff", line):
            if hidden.start() > column:
                break
            column += len(hidden[0])
    return column


def _with_one_try_a_line(pattern: str) -> str:
    """Makes `error.*88421` give up on a line once it has failed from the first `error`.

    No later one could succeed, and trying them all takes quadratic time. That holds only where the start has
    a fixed length, and the pattern is not a choice of several.
    """
    parts = [part[0] for part in _PATTERN_PART.finditer(pattern)]
    depths = list(accumulate((part == "(") - (part == ")") for part in parts))
    is_choice = any(part == "|" and not depth for part, depth in zip(parts, depths, strict=True))
    if is_choice or min(depths) < 0 or depths[-1] or parts[-1] == "\\":
        return pattern
    for place, part in enumerate(parts):
        if parts[place : place + 2] in ([".", "*"], [".", "+"]):
            return f"{''.join(parts[:place])}(?:{''.join(parts[place:])}|.*(*SKIP)(*FAIL))"
        if part.startswith(("(", "*", "+", "?", "{")):
            break
    return pattern


def _written_out_size(pattern: str) -> int:
    """How many parts a pattern has once each repeat is written out as often as it must match."""
    groups = [0]  # The size so far of each group that is open.
    last = 0  # The size of what a repeat would apply to.
    for part in _PATTERN_PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
        elif part[0] == ")" and len(groups) > 1:
            last = groups.pop() + 1
            groups[-1] += last
        elif part[0] == "+" or part["least"] is not None:
            # One more copy stands for all the optional turns.
            copies = 2 if part[0] == "+" else max(int(part["least"] or 0) + bool(part["open"]), 1)
            groups[-1] += last * (copies - 1)
            last *= copies
        elif not (part[0].isspace() or part[0].startswith("(?#")):  # A repeat can reach back over these.
            last = 1
            groups[-1] += 1
    return sum(groups)
