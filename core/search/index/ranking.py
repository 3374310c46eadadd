"""Ranks the passages that answer a query.

Every chunk with a keyword is weighed by how rare its keywords are. The most promising are read, and scored
by BM25 and by their best line. Hits are then taken best first, and each lowers the score of its like.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ctxtop.core.base.decoding import clean
from ctxtop.core.search.engine import take_turns
from ctxtop.core.search.index.chunks import (
    Corpus,
    IndexedChunk,
    Line,
    Postings,
    Tallies,
    lines_for,
    word_lines,
)
from ctxtop.core.search.matcher import Fit, Passage, Query, ScoredText, Term, worth
from ctxtop.core.search.slices import is_record

_WEIGHED = 300  # How many chunks the index scores.
_READ = 40  # How many chunks are read, beyond the limit.

# BM25's usual constants.
_K1 = 1.2
_B = 0.75

# A chunk's names are its label, its file's name and its headings.
_NAME_COUNTS_AS = 1.5  # How many occurrences a keyword in the names counts as.
_NAMED_SHARE = 0.5  # The share of a keyword's weight that a chunk gets for having it in its names.

# The share of a line's score that comes from its chunk. A section or a short file (a unit) is about one
# thing, and a stretch of a log or of code is not.
_UNIT = 0.8
_STRETCH = 0.3
_PASSAGE = 1.3  # Brings a line's own score to the scale of BM25.
_BREADTH = 0.3  # A stretch's score grows with this power of its share of the keywords.

_TOGETHER = 1.6  # The factor for a line with every keyword.
_VERBATIM = 2.0  # The factor for a line with the very phrase.
_IN_QUESTIONS = 0.3  # The power to which those two are raised: a question seldom quotes its answer.
_AS_TYPED = 2.5  # For bare words with the endings that they were given: `terminators` before `terminal`.

# A chunk that lacks keywords is a hit only if those that it has weigh this share of the best chunk's.
_WEAKEST = 0.15
# A keyword cannot make a hit alone if it is in this many times as many chunks as the rarest.
_TOO_COMMON = 5
_SECOND_PASSAGE = 0.45  # The share of its chunk's best score that another passage needs.

_SAME_SHAPE = 0.4  # The factor for a line that differs only in its numbers from one that has been shown.


class Choice(NamedTuple):
    """A passage that may become a hit."""

    chunk: IndexedChunk
    text: ScoredText
    passage: Passage
    score: float

    @property
    def line(self) -> bytes:
        folded = self.text.folded
        at = self.passage.anchor.start
        return folded[folded.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]


class PassageRanking:
    """The scored passages of one query. Making it does the search."""

    def __init__(
        self,
        corpus: Corpus,
        query: Query,
        holders: dict[Term, Postings],
        limit: int,
        *,
        count_all: bool = False,
    ) -> None:
        self._corpus = corpus
        self._query = query
        self._limit = limit
        self.holders = holders
        self._spread = {term: _spread(term, holders[term]) for term in holders}
        self.weights = {
            term: math.log(1 + (corpus.size - spread + 0.5) / (spread + 0.5))
            for term, spread in self._spread.items()
        }
        self.tallies = Tallies()
        self.candidates = self._weigh() if self._is_answerable() else {}
        if self.candidates:
            keep = lines_for(limit) if count_all else 1
            self.tallies = word_lines(corpus, query, self.holders, keep=keep, count_all=count_all)
        self.choices = self._score(self._promising())

    def best_first(self, shown: list[Choice]) -> Iterator[Choice]:
        """Yields the choices, with earlier versions last. The caller adds to `shown` those that it takes."""
        current = [choice for choice in self.choices if not choice.chunk.superseded]
        earlier = [choice for choice in self.choices if choice.chunk.superseded]
        best_earlier = max(earlier, key=lambda choice: choice.score, default=None)
        for choice in chain(self._first_and_last(current), self._varied(current, shown)):
            # A full match that is only in an earlier version is worth the last place.
            is_last_place = bool(shown) and len(shown) == self._limit - 1
            if is_last_place and best_earlier and self._lacks(choice) and not self._lacks(best_earlier):
                yield best_earlier
            yield choice
        yield from self._varied(earlier, shown)

    def on_line(self, line: Line) -> Choice:
        """Returns the choice for a line that is known to match."""
        text = self._read(line.chunk)
        start = sum(map(len, text.folded.split(b"\n")[: line.place])) + line.place
        end = text.folded.find(b"\n", start)
        passage = text.passages(start=start, end=end if end >= 0 else None)[0]
        return Choice(line.chunk, text, passage, passage.score)

    def _is_answerable(self) -> bool:
        """False for a few bare words, of which too little is stored to tell what was wanted."""
        stored = [term for term, holders in self.holders.items() if holders.stored]
        if len(stored) == len(self.holders) or self._query.is_question:
            return bool(stored)
        rarest = min((self._spread[term] for term in stored), default=0)
        return len(stored) * 2 >= len(self.holders) and rarest <= max(3, self._corpus.size // 2)

    def _weigh(self) -> dict[int, float]:
        """Returns the chunks that can be hits, with the weight of the keywords that each has."""
        stored = [term for term in self.holders if self._spread[term]]
        rarest_first = sorted(stored, key=lambda term: self._spread[term])
        complete = _with_all(list(self.holders.values()))
        weights: dict[int, float] = {}
        votes: Counter[int] = Counter()  # A hit needs two. A keyword that can make one alone gives both.
        remaining = sum(self.weights[term] for term in rarest_first)
        best = 0.0
        for term in rarest_first:
            holders = self.holders[term]
            weight = self.weights[term]
            groups = [
                holders.exact,
                holders.whole - holders.exact,
                holders.named,
                holders.anywhere - holders.whole,
            ]
            if remaining < _WEAKEST * best:  # No chunk that is new by now could weigh enough.
                groups = [weights.keys() & group for group in groups]
            shares = (1, worth(term, Fit.FORM), _NAMED_SHARE, worth(term, Fit.PART))
            for group, share in zip(groups, shares, strict=True):
                for chunk in group:
                    weights[chunk] = weights.get(chunk, 0) + weight * share
            # A slight keyword is often inside another word by chance, so the last group has no vote.
            voters = set().union(*(groups[:-1] if term.slight else groups))
            votes.update(voters)
            if not complete or self._spread[term] < _TOO_COMMON * self._spread[rarest_first[0]]:
                votes.update(voters)
            remaining -= weight
            best = max(weights.values())
        return {
            chunk: weight
            for chunk, weight in weights.items()
            if chunk in complete or (weight >= _WEAKEST * best and votes[chunk] >= 2)
        }

    def _promising(self) -> list[IndexedChunk]:
        """Returns the chunks to read: in turn, the heaviest, the best by BM25, and each source's best."""
        weights = dict(self.candidates)
        firsts = []  # Each source's first chunk with a matching line.
        for tallies, factor in ((self.tallies.matching, _TOGETHER), (self.tallies.verbatim, _VERBATIM)):
            for tally in tallies.values():
                firsts.append(tally.chunks[0])
                for chunk in tally.chunks:
                    weights[chunk] *= factor
        room = _READ + self._limit
        if len(weights) <= room:
            return self._corpus.chunks(weights)

        def heaviest_first(chunk: int) -> tuple[float, int]:
            return -weights[chunk], chunk

        heaviest = heapq.nsmallest(max(_WEIGHED, room), weights, key=heaviest_first)
        firsts = heapq.nsmallest(room, firsts, key=heaviest_first)
        chunks = {chunk.id: chunk for chunk in self._corpus.chunks({*heaviest, *firsts})}
        by_weight = [chunks[chunk] for chunk in sorted(chunks, key=heaviest_first)]
        scores = self._index_scores(heaviest)
        by_index = sorted(by_weight, key=lambda chunk: -scores.get(chunk.id, 0))
        best_of_source: dict[int, IndexedChunk] = {}
        for candidate in by_weight:
            best_of_source.setdefault(candidate.source, candidate)
        in_turn = dict.fromkeys(take_turns([by_weight, by_index, best_of_source.values()]))
        current = [chunk for chunk in in_turn if not chunk.superseded]
        earlier = [chunk for chunk in in_turn if chunk.superseded]
        return sorted(current[:room] + earlier[: self._limit + 3])

    def _index_scores(self, ids: list[int]) -> dict[int, float]:
        """Returns each chunk's BM25 over whole words, which the index can tell without the text."""
        rows = list(self._corpus.word_counts(self.holders, ids))
        usual_length = sum(row.length for row in rows) / max(len(rows), 1) or 1
        return {
            chunk: sum(
                self.weights[term] * _saturated(count / _verbosity(length / usual_length))
                for term, count in found.items()
            )
            for chunk, length, found in rows
        }

    def _read(self, chunk: IndexedChunk) -> ScoredText:
        return ScoredText(self._corpus.folded(chunk.id), self._query, self.weights, self._corpus.names(chunk))

    def _score(self, chunks: list[IndexedChunk]) -> list[Choice]:
        """Reads the chunks, and returns a choice for each of their better passages."""
        texts = [(chunk, text) for chunk in chunks if (text := self._read(chunk)).found or text.named]
        usual_length = sum(len(text.folded) for _, text in texts) / max(len(texts), 1) or 1
        choices = []
        named_sources = set()
        for chunk, text in texts:
            if not text.found:  # Every chunk of a source has its label, and one of them is enough.
                if chunk.source in named_sources:
                    continue
                named_sources.add(chunk.source)
            bm25 = self._bm25(text, usual_length)
            is_unit = chunk.title or chunk.end - chunk.start == self._corpus.source(chunk.source).size
            share = _UNIT if is_unit else _STRETCH
            breadth = 1 if is_unit else (len(text.held) / len(self.holders)) ** _BREADTH
            best, *others = text.passages(enough=self._limit + 8)
            least = _SECOND_PASSAGE * best.alone
            worthy = [other for other in others if other.together or other.alone >= least]
            for passage in (best, *worthy):
                score = share * bm25 + (1 - share) * _PASSAGE * passage.score
                score *= breadth
                if len(self.holders) > 1:
                    bonus = (_TOGETHER if passage.together else 1) * (_VERBATIM if passage.verbatim else 1)
                    score *= bonus**_IN_QUESTIONS if self._query.is_question else bonus
                if passage.exact and not self._query.is_question:
                    score *= _AS_TYPED
                choices.append(Choice(chunk, text, passage, score))
        return choices

    def _bm25(self, text: ScoredText, usual_length: float) -> float:
        score = 0.0
        length = _verbosity(len(text.folded) / usual_length)
        for term in text.held:
            worths = [worth(term, occurrence.fit) for occurrence in text.found.get(term, ())]
            count = len(worths) / length
            best = max(worths, default=0)
            if term in text.named:
                count += _NAME_COUNTS_AS
                best = max(best, worth(term, text.named[term]))
            score += self.weights[term] * best * _saturated(count)
        return score

    def _lacks(self, choice: Choice) -> bool:
        """Whether a choice's chunk lacks any keyword."""
        return len(choice.text.held) < len(self.holders)

    def _first_and_last(self, choices: list[Choice]) -> list[Choice]:
        """Returns the first and the last matching line, if a log repeats what was asked for."""
        best = max(choices, key=lambda choice: choice.score, default=None)
        if best is None or not best.passage.together:
            return []
        tally = self.tallies.verbatim.get(best.chunk.source) or self.tallies.matching.get(best.chunk.source)
        if tally is None or tally.last is None or tally.count <= self._limit:
            return []
        first = self.on_line(tally.head[0])
        last = self.on_line(tally.last)
        line = clean(self._corpus.text(first.chunk).split("\n")[tally.head[0].place])
        repeats = is_record(line) or _shape(first) == _shape(last) == _shape(best)
        if not repeats or best.chunk.title or (best.passage.exact and not first.passage.exact):
            return []
        return [first._replace(score=best.score), last._replace(score=best.score * _SAME_SHAPE)]

    def _varied(self, choices: list[Choice], shown: list[Choice]) -> Iterator[Choice]:
        """Yields the best first, after a discount for what was shown of the same source or shape."""
        shown_of_source: Counter[int] = Counter()
        shown_shapes: set[bytes] = set()
        counted = 0

        def discounted(choice: Choice) -> float:
            # Another source deserves a place for a full match. It does not for a weaker one.
            rivals = len(shown) if self._lacks(choice) else shown_of_source[choice.chunk.source]
            same_shape = _SAME_SHAPE if self._query.is_question and _shape(choice) in shown_shapes else 1
            return choice.score * same_shape / (1 + rivals**2 / 20)

        heap = [(-choice.score, place) for place, choice in enumerate(choices)]
        heapq.heapify(heap)
        while heap:
            for choice in shown[counted:]:
                shown_of_source[choice.chunk.source] += 1
                shown_shapes.add(_shape(choice))
            counted = len(shown)
            # A discount only grows, so a choice that still leads after its own is the best.
            was, place = heapq.heappop(heap)
            now = -discounted(choices[place])
            if now > was and heap and (now, place) > heap[0]:
                heapq.heappush(heap, (now, place))
            else:
                yield choices[place]._replace(score=-now)


def _saturated(count: float) -> float:
    """Returns what a word's occurrences are worth in BM25: 1 for one, and less for each further one."""
    return count * (_K1 + 1) / (count + _K1)


def _verbosity(relative_length: float) -> float:
    """Returns BM25's correction for a text's length, which is 1 for the usual length."""
    return 1 - _B + _B * relative_length


def _spread(term: Term, holders: Postings) -> float:
    """Returns the number of chunks that have a term. `auth` is rare even where `authentication` is not."""
    words = holders.whole | holders.named
    share = worth(term, Fit.PART) ** 2 if words else 1
    return len(words) + share * len(holders.anywhere - words)


def _with_all(holders: list[Postings]) -> set[int]:
    return set.intersection(*(chunks.anywhere | chunks.named for chunks in holders))


def _shape(choice: Choice) -> bytes:
    """Returns a line without its numbers, which is what the repeats in a log have in common."""
    return choice.line[:300].translate(None, b"0123456789")
