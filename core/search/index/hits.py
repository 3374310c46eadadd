"""One search: chooses the hits and cuts their slices."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ctxtop.core.base.text import one_line
from ctxtop.core.search.engine import Hit, Match, MatchedLines
from ctxtop.core.search.index import replies
from ctxtop.core.search.index.chunks import Corpus, IndexedChunk, LinePattern, Tallies, lines_for
from ctxtop.core.search.index.options import DEFAULT_LIMIT, SearchOptions
from ctxtop.core.search.index.ranking import Choice, PassageRanking
from ctxtop.core.search.matcher import Query, Term, sentence_pieces
from ctxtop.core.search.slices import Cut, Room, cut_line, cut_passage, match_kind, shown
from ctxtop.core.search.store import addresses, catalog

# What a reply may take for each hit. A look-up of a word, or of a rare pair, gets little more than its line.
_BYTES_A_HIT = 416
_HEADER_AND_FOOTER = 90
_MOST_CONTEXT_BYTES = 100_000
_COUNTED_SOURCES = 20
_LEAST_OF_A_SENTENCE = 0.25
_LEAST_ROOM = 130
_MOST_ROOM = 900
_ONE_LINE = Room(usual=0, whole=0, line=360)


class _Spot(NamedTuple):
    """A place that may become a hit."""

    chunk: IndexedChunk
    text: str
    cut: Cut
    match: Match = "words"
    missing: tuple[str, ...] = ()


class IndexSearch:
    """Turns places into hits. This is the same for words and for a regular expression."""

    def __init__(self, corpus: Corpus, options: SearchOptions) -> None:
        self.corpus = corpus
        self.options = options
        self.tallies = Tallies()
        self.keywords: list[Term] = []
        self.absent: list[str] = []  # The keywords that are stored nowhere.
        self.matched_chunks = 0
        self._file_state = cache(catalog.file_state)
        self._start_again()

    def _start_again(self) -> None:
        self.hits: list[Hit] = []
        self.chunks: list[IndexedChunk] = []  # Of the hits.
        self.more = False
        self._ranges: dict[int, list[tuple[int, int]]] = {}
        self._texts: set[tuple[str, str]] = set()

    def counts(self) -> tuple[MatchedLines, ...]:
        """Returns the matching lines of the hits' sources, and then of those that have the most."""
        current = self.tallies.current
        of_hits = [chunk.source for chunk in self.chunks if chunk.source in current]
        by_size = sorted(current, key=lambda source: -current[source].count)
        sources = dict.fromkeys(of_hits + by_size)
        return tuple(map(self._count, list(sources)[:_COUNTED_SOURCES]))

    def _count(self, source: int) -> MatchedLines:
        matching = self.tallies.matching[source]
        verbatim = self.tallies.verbatim.get(source)
        best = verbatim or matching
        assert best.last
        return MatchedLines(
            source=self.corpus.source(source).name,
            lines=matching.count,
            phrase_lines=verbatim.count if verbatim else 0,
            first=self._address(source, str(best.head[0].number)),
            last=self._address(source, str(best.last.number)),
        )

    def _take(self, spot: _Spot) -> bool:
        """Adds a hit and returns True, unless the place is shown already or the reply is full."""
        chunk = spot.chunk
        text = spot.text
        cut = spot.cut
        entry = self.corpus.source(chunk.source)
        start, at, match_end, end = (
            min(chunk.start + entry.encoding.size(text[:place]), entry.size)
            for place in (cut.start, cut.match, cut.match_end, cut.end)
        )
        ranges = self._ranges.setdefault(chunk.source, [])
        if any(low <= at < high and match_end <= high for low, high in ranges):
            return False
        if chunk.superseded and (entry.label, text[cut.start : cut.end]) in self._texts:
            return False  # A later version has said the same.
        if len(self.hits) == self.options.limit:
            self.more = True
            return False
        self._texts.add((entry.label, text[cut.start : cut.end]))
        line = chunk.line + text.count("\n", 0, cut.match)
        if self.options.context:
            first, last = (chunk.line + text.count("\n", 0, place) for place in (cut.start, cut.end - 1))
            start, end = self._with_context(chunk.source, first, last) or (start, end)
        # The slice stops short of its neighbours, so that no text is shown twice.
        start = max([start, *(high for _, high in ranges if high <= at)])
        end = min([end, *(low for low, _ in ranges if low > at and low >= match_end)])
        ranges.append((start, end))
        self.hits.append(self._hit(spot, start, at, end, line))
        self.chunks.append(chunk)
        return True

    def _with_context(self, source: int, first: int, last: int) -> tuple[int, int] | None:
        """Returns the byte range of some lines with their context, or None if that is too long to show."""
        entry = self.corpus.source(source)
        reach = self.options.context
        address = f"{entry.pinned}:{max(first - reach, 1)}-{last + reach}"
        _, start, end = addresses.resolve(self.corpus.scope_of(source).db, address)
        return (start, end) if end - start <= _MOST_CONTEXT_BYTES else None

    def _hit(self, spot: _Spot, start: int, at: int, end: int, line: int) -> Hit:
        chunk = spot.chunk
        entry = self.corpus.source(spot.chunk.source)
        newline = entry.encoding.encode("\n")
        lead = min(len(newline), start)  # Read before the slice, to see whether it starts a line.
        data = self.corpus.stored_bytes(chunk.source, start - lead, end)
        text = entry.encoding.decode(data[lead:])
        cut_before = data[:lead] not in (b"", newline)
        cut_after = end < entry.size and not text.endswith("\n")
        first = line - entry.encoding.decode(data[lead : lead + at - start]).count("\n")
        last = first + text.count("\n", 0, -1)
        lines = f"{first}" if first == last else f"{first}-{last}"
        return Hit(
            source=entry.name,
            address=self._address(chunk.source, f"b{start}-{end}" if cut_before or cut_after else lines),
            sha256=entry.sha256,
            text=shown(text, self.keywords),
            match=spot.match,
            missing=spot.missing,
            title=chunk.title or one_line(spot.cut.head, 90),
            chunk=chunk.id,
            line=line,
            start=start,
            end=end,
            indexed_at=catalog.moment(entry.indexed_at),
            file_state=self._file_state(entry),
            origin=entry.origin,
            superseded=bool(chunk.superseded),
            cut_before=cut_before,
            cut_after=cut_after,
        )

    def _address(self, source: int, place: str) -> str:
        return addresses.address_of(self.corpus.scope_of(source).db, self.corpus.source(source), place)


class PatternSearch(IndexSearch):
    """The lines that a regular expression matches, in file order."""

    def __init__(self, corpus: Corpus, pattern: LinePattern, options: SearchOptions) -> None:
        super().__init__(corpus, options)
        self.tallies = pattern.lines(corpus, keep=lines_for(options.limit))
        self.matched_chunks = sum(len(tally.chunks) for tally in self.tallies.matching.values())
        for chunk, place, match in self.tallies.in_file_order():
            text = corpus.text(chunk)
            span = match or pattern.span_in(text.split("\n")[place]) or (0, 0)
            self._take(_Spot(chunk, text, cut_line(text, place, span, _ONE_LINE)))
            if self.more:
                break


class WordSearch(IndexSearch):
    """The passages that best answer a question or hold some words."""

    def __init__(self, corpus: Corpus, query: Query, options: SearchOptions) -> None:
        super().__init__(corpus, options)
        in_file_order = options.order == "file"
        holders = corpus.holders(query.keywords)
        absent = [term for term in holders if not holders[term].stored]
        # A question may guess at a name, and its pieces can still lead to the answer.
        wider = query.with_pieces_of(absent) if query.is_question else query
        wider = wider.with_words([phrase for term in absent for phrase in _stored_phrases(corpus, term)])
        if wider is not query:
            query = wider
            holders = corpus.holders(query.keywords)
        self._query = query
        self.keywords = query.keywords
        self.ranking = PassageRanking(corpus, query, holders, options.limit, count_all=in_file_order)
        self.tallies = self.ranking.tallies
        self.matched_chunks = len(self.ranking.candidates)
        self.absent = [term.word for term in absent]
        by_line = in_file_order and bool(self.tallies.matching)
        if by_line:
            for line in self.tallies.in_file_order():
                self._take(self._spot(self.ranking.on_line(line), _ONE_LINE))
                if self.more:
                    break
        elif len(query.terms) > 2 or (len(query.terms) == 2 and self.matched_chunks > DEFAULT_LIMIT):
            self._choose_within_budget()
        else:
            self._choose(lambda _: Room())
        if in_file_order and not by_line:
            pairs = sorted(zip(self.chunks, self.hits, strict=True), key=_position)
            self.chunks = [chunk for chunk, _ in pairs]
            self.hits = [hit for _, hit in pairs]

    def _choose(self, room_for: Callable[[int], Room]) -> list[Choice]:
        """Takes the hits anew, and returns their choices. `room_for` is given a hit's place, from 0."""
        self._start_again()
        taken: list[Choice] = []
        for choice in self.ranking.best_first(taken):
            room = room_for(len(taken))
            passage = choice.passage
            if passage.verbatim or (passage.together and not self._query.is_question):
                room = room._replace(fill=False)  # The line itself is what was wanted.
            if self._take(self._spot(choice, room)):
                taken.append(choice)
            elif self.more:
                break
        return taken

    def _choose_within_budget(self) -> None:
        """Gives each hit a few lines, then shares out the rest of the reply by how sure each one is."""
        words = f"{self._query.text} {' '.join(self.absent)}"
        budget = (
            max(self.options.limit, DEFAULT_LIMIT) * _BYTES_A_HIT - _HEADER_AND_FOOTER - len(words.encode())
        )
        taken = self._choose(lambda place: _room(_LEAST_ROOM, place))
        if not taken:
            return
        headings = replies.size_of(self.hits) - sum(len(hit.text.encode()) for hit in self.hits)
        spare = budget - headings - _LEAST_ROOM * len(taken)
        claims = [(choice.score / taken[0].score) ** 2 / (1 + place) for place, choice in enumerate(taken)]
        sizes = [min(_LEAST_ROOM + int(max(spare, 0) * claim / sum(claims)), _MOST_ROOM) for claim in claims]
        for _ in range(2):  # Whole lines leave some room unused, which the first hit then gets.
            self._choose(lambda place: _room(sizes[place] if place < len(sizes) else _LEAST_ROOM, place))
            used = len(self.hits[0].text.encode())
            sizes[0] = max(min(used + budget - replies.size_of(self.hits), _MOST_ROOM), _LEAST_ROOM)

    def _spot(self, choice: Choice, room: Room) -> _Spot:
        text = self.corpus.text(choice.chunk)
        scored = choice.text
        missing = tuple(term.word for term in self.keywords if term not in scored.held)
        match = "partial" if missing else match_kind(scored, choice.passage)
        return _Spot(
            choice.chunk, text, cut_passage(text, scored.folded, choice.passage, room), match, missing
        )


def _stored_phrases(corpus: Corpus, term: Term) -> list[str]:
    """Returns the longest stored phrases of a sentence without spaces, unless they are too little of it."""
    pieces = [Term(piece) for piece in sentence_pieces(term)]
    if not pieces:
        return []
    sentence = term.needle.decode()
    phrases: list[str] = []
    chunks: set[int] = set()  # Those with every pair of the last phrase.
    for piece, holders in corpus.holders(pieces).items():
        longer = phrases[-1] + piece.word[1:] if phrases and phrases[-1][-1] == piece.word[0] else ""
        chunks &= holders.anywhere
        if longer and chunks and longer in sentence and _any_has(corpus, chunks, longer):
            phrases[-1] = longer
        elif holders.anywhere:
            phrases.append(piece.word)
            chunks = set(holders.anywhere)
    return phrases if sum(map(len, phrases)) >= _LEAST_OF_A_SENTENCE * len(sentence) else []


def _any_has(corpus: Corpus, chunks: set[int], phrase: str) -> bool:
    return any(phrase.encode() in corpus.folded(chunk) for chunk in sorted(chunks))


def _room(size: int, place: int) -> Room:
    """Returns the room of a hit. Only the first may take more, to keep a stack trace whole."""
    trace = 0 if place else Room().trace
    return Room(usual=size, line=max(size, 180), whole=size, trace=max(size, trace), fill=True)


def _position(pair: tuple[IndexedChunk, Hit]) -> tuple[int, int, int]:
    chunk, hit = pair
    return chunk.superseded, chunk.source, hit.start or 0
