"""Finds the places in a text that answer a query best."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from ctxtop.core.search.matcher import Fit, Occurrence, Query, Term

DEFINITION = (
    r"\s*(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|final|abstract) )*"
    r"(?:def|class|fn|func|fun|function|struct|impl|trait|interface|enum) +"
)
_DEFINED = re.compile(rf"{DEFINITION}(?:\([\w *]+\) )?\w*".encode())  # What stands before a name there.
_IN_DEFINITION = 1.5  # Or in a heading.

# A line longer than this is taken in pieces of this size.
_PIECE = 200
# A keyword this many bytes from a line is likely to share its slice, and counts in part.
_REACH = 200
_NEARBY = 0.8
_IN_NAMES = 0.6
_NEGLIGIBLE = 0.2  # A line is not scored if no word of it is worth this share of the best in the text.
# What two keywords gain by standing side by side, as a share of the commoner one's weight.
_SIDE_BY_SIDE = 0.5
_LONGEST_GAP = 6
_WORTH = {Fit.EXACT: 1.0, Fit.FORM: 0.9, Fit.PART: 0.5}
_CHANCE_PART = 0.1


class Passage(NamedTuple):
    """A line, or a piece of a long one. Positions are in the folded text."""

    score: float
    distinction: float  # The score, less for words that this text is full of.
    alone: float  # The same, without the keywords on other lines.
    anchor: Occurrence  # Of its most telling keyword.
    start: int
    end: int  # `start` and `end` take in the keywords close by.
    together: bool = False  # It has every keyword itself.
    exact: bool = False  # Each as it was typed.
    verbatim: bool = False  # And in the query's order, side by side.


def worth(term: Term, fit: Fit) -> float:
    """How much of a term's weight an occurrence earns."""
    return _CHANCE_PART if fit is Fit.PART and term.slight else _WORTH[fit]


class ScoredText:
    """A folded text with the places of a query's keywords. `names` are its label and headings, folded."""

    def __init__(
        self, folded: bytes, query: Query, weights: Mapping[Term, float], names: bytes = b""
    ) -> None:
        self.folded, self._query, self._weights = folded, query, weights
        self.found = {term: found for term in query.keywords if (found := list(term.occurrences(folded)))}
        fits = {term: term.fit(names) for term in query.keywords}
        self.named = {term: fit for term, fit in fits.items() if fit and worth(term, fit) > _CHANCE_PART}
        self.held = [term for term in query.keywords if term in self.found or term in self.named]

    def passages(self, *, enough: int = 10, start: int = 0, end: int | None = None) -> list[Passage]:
        """Those between two positions, best first. Reading stops after `enough` that cannot be bettered."""
        if not self.found:
            return [self._first_line()]
        every = ((each, term) for term, found in self.found.items() for each in found)
        places = sorted(
            (pair for pair in every if start <= pair[0].start < (end or len(self.folded))), key=itemgetter(0)
        )
        starts = [each.start for each, _ in places]
        rarity = {term: 1 / (1 + math.log(len(found))) for term, found in self.found.items()}
        has_exact = all(any(each.fit is Fit.EXACT for each in found) for found in self.found.values())
        has_phrase = bool(self._query.phrase.search(self.folded))
        values = [self._weights[term] * rarity[term] * worth(term, each.fit) for each, term in places]
        least = _NEGLIGIBLE * max(values, default=0)
        passages = []
        for low, high in self._lines(starts):
            if max(values[low:high]) < least:
                continue
            first = bisect_left(starts, starts[low] - _REACH)
            near = places[first : bisect_left(starts, starts[high - 1] + _REACH)]
            passages.append(passage := self._passage(places[low:high], near, rarity))
            if passage.verbatim or (not has_phrase and (passage.exact if has_exact else passage.together)):
                enough -= 1
            if not enough:
                break
        return sorted(passages, key=lambda each: (not each.verbatim, not each.together, -each.distinction))

    def _first_line(self) -> Passage:
        """For a text that has the keywords in its names alone."""
        score = sum(self._weights[term] * worth(term, fit) * _IN_NAMES for term, fit in self.named.items())
        at = len(self.folded) - len(self.folded.lstrip())
        return Passage(score, score, score, Occurrence(at, at, Fit.EXACT), at, at)

    def _lines(self, starts: list[int]) -> Iterator[tuple[int, int]]:
        """The ranges of `starts` that share a line. Those of a long line overlap."""
        low = 0
        while low < len(starts):
            limit = starts[low] + _PIECE
            line_end = self.folded.find(b"\n", starts[low], limit)
            high = bisect_left(starts, limit if line_end < 0 else line_end + 1, low)
            yield low, high
            low = high if line_end >= 0 else bisect_left(starts, limit - _PIECE // 2, low)

    def _passage(
        self,
        own: list[tuple[Occurrence, Term]],
        near: list[tuple[Occurrence, Term]],
        rarity: dict[Term, float],
    ) -> Passage:
        weights = self._weights
        anchor, _ = max(
            own, key=lambda pair: weights[pair[1]] * rarity[pair[1]] * worth(pair[1], pair[0].fit)
        )
        credit: dict[Term, float] = {}
        for each, term in own:
            credit[term] = max(credit.get(term, 0), worth(term, each.fit))
        for (before, one), (after, other) in pairwise(own):
            if after.start == before.end and one is not other:  # As in `maxRetries`.
                credit.update(
                    {term: max(credit[term], _WORTH[Fit.FORM]) for term in (one, other) if term.stem}
                )
        start, end = own[0][0].start, own[-1][0].end
        together = sum(share > _CHANCE_PART for share in credit.values()) == len(self._query.keywords)
        exact = len({term for each, term in own if each.fit is Fit.EXACT}) == len(self._query.keywords)
        phrase = together and self._query.phrase.search(self.folded, max(start - 40, 0), end + 40)
        verbatim = bool(phrase and phrase.start() <= end and phrase.end() >= start)
        line_start = self.folded.rfind(b"\n", 0, start) + 1
        if _DEFINED.fullmatch(self.folded, line_start, start):
            credit[own[0][1]] *= _IN_DEFINITION
        elif self.folded.startswith(b"#", line_start):
            credit.update({term: credit[term] * _IN_DEFINITION for term in credit if term in self.named})
        alone = sum(weights[term] * share * rarity[term] for term, share in credit.items())
        if not together:
            for each, term in sorted(near, key=lambda pair: abs(pair[0].start - anchor.start)):
                if (share := worth(term, each.fit) * _NEARBY) > credit.get(term, 0):
                    credit[term], start, end = share, min(start, each.start), max(end, each.end)
            for term, fit in self.named.items():
                credit[term] = max(credit.get(term, 0), worth(term, fit) * _IN_NAMES)
        pairs = {
            frozenset((one, other)): _SIDE_BY_SIDE
            * min(weights[one] * credit[one], weights[other] * credit[other])
            for (before, one), (after, other) in pairwise(own)
            if one is not other and after.start - before.end <= _LONGEST_GAP
        }
        bonus = sum(pairs.values())
        score = bonus + sum(weights[term] * share for term, share in credit.items())
        distinction = bonus / 2 + sum(
            weights[term] * share * rarity.get(term, 1) for term, share in credit.items()
        )
        return Passage(score, distinction, alone, anchor, start, end, together, exact, verbatim)
