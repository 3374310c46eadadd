"""Finds the places in a text that answer a query best."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from ctxtop.core.search.matcher import Fit, Occurrence, Query, Term

DEFINITION = (
    r"\s*(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async|final|abstract) )*"
    r"(?:def|class|fn|func|fun|function|struct|impl|trait|interface|enum) +"
)
_DEFINED = re.compile(rf"{DEFINITION}(?:\([\w *]+\) )?\w*".encode())  # What stands before a name there.
_IN_DEFINITION = 1.5  # The factor for a keyword that a line defines, or that is in a heading.

# A line longer than this is taken in pieces of this size.
_PIECE = 200
# A keyword this many bytes from a line is likely to share its slice, and counts in part.
_REACH = 200
_NEARBY = 0.8
_IN_NAMES = 0.6  # The share for a keyword that is only in the label or the headings.
_NEGLIGIBLE = 0.2  # A line is not scored if no word of it is worth this share of the best in the text.
# What two keywords gain by standing side by side, as a share of the commoner one's weight.
_SIDE_BY_SIDE = 0.5
_LONGEST_GAP = 6  # Bytes between two keywords that still stand side by side.
_WORTH = {Fit.EXACT: 1.0, Fit.FORM: 0.9, Fit.PART: 0.5}
_CHANCE_PART = 0.1  # The worth of a slight keyword inside another word, where it may be by chance.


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


class _Place(NamedTuple):
    """One occurrence of one keyword."""

    at: Occurrence
    term: Term
    worth: float


def worth(term: Term, fit: Fit) -> float:
    """Returns how much of a term's weight an occurrence earns."""
    return _CHANCE_PART if fit is Fit.PART and term.slight else _WORTH[fit]


class ScoredText:
    """A folded text with the places of a query's keywords. `names` are its label and headings, folded."""

    def __init__(
        self, folded: bytes, query: Query, weights: Mapping[Term, float], names: bytes = b""
    ) -> None:
        self.folded = folded
        self._query = query
        self._weights = weights
        self.found = {term: found for term in query.keywords if (found := list(term.occurrences(folded)))}
        fits = {term: term.fit(names) for term in query.keywords}
        self.named = {term: fit for term, fit in fits.items() if fit and worth(term, fit) > _CHANCE_PART}
        self.held = [term for term in query.keywords if term in self.found or term in self.named]

    def passages(self, *, enough: int = 10, start: int = 0, end: int | None = None) -> list[Passage]:
        """Returns the passages between two positions, best first.

        Reading stops after `enough` that cannot be bettered.
        """
        if not self.found:
            return [self._first_line()]
        places = [
            _Place(at, term, worth(term, at.fit))
            for term, occurrences in self.found.items()
            for at in occurrences
            if start <= at.start < (end or len(self.folded))
        ]
        places.sort(key=lambda place: place.at)
        starts = [place.at.start for place in places]
        rarity = {term: 1 / (1 + math.log(len(found))) for term, found in self.found.items()}
        has_exact = all(any(at.fit is Fit.EXACT for at in found) for found in self.found.values())
        has_phrase = bool(self._query.phrase.search(self.folded))
        values = [self._weights[place.term] * rarity[place.term] * place.worth for place in places]
        least = _NEGLIGIBLE * max(values, default=0)
        passages = []
        for low, high in self._lines(starts):
            if max(values[low:high]) < least:
                continue
            first = bisect_left(starts, starts[low] - _REACH)
            near = places[first : bisect_left(starts, starts[high - 1] + _REACH)]
            passage = self._passage(places[low:high], near, rarity)
            passages.append(passage)
            has_all = passage.exact if has_exact else passage.together
            if passage.verbatim or (has_all and not has_phrase):
                enough -= 1
            if not enough:
                break
        return sorted(passages, key=_best_first)

    def _first_line(self) -> Passage:
        """Returns the passage of a text that has the keywords in its names alone."""
        score = sum(self._weights[term] * worth(term, fit) * _IN_NAMES for term, fit in self.named.items())
        at = len(self.folded) - len(self.folded.lstrip())
        return Passage(score, score, score, Occurrence(at, at, Fit.EXACT), at, at)

    def _lines(self, starts: list[int]) -> Iterator[tuple[int, int]]:
        """Yields the ranges of `starts` that share a line. Those of a long line overlap."""
        low = 0
        while low < len(starts):
            limit = starts[low] + _PIECE
            line_end = self.folded.find(b"\n", starts[low], limit)
            high = bisect_left(starts, limit if line_end < 0 else line_end + 1, low)
            yield low, high
            low = high if line_end >= 0 else bisect_left(starts, limit - _PIECE // 2, low)

    def _passage(self, own: list[_Place], near: list[_Place], rarity: dict[Term, float]) -> Passage:
        """Scores a line. `own` are its keywords, and `near` includes those of the lines around it."""
        weights = self._weights
        keywords = len(self._query.keywords)
        anchor = max(own, key=lambda place: weights[place.term] * rarity[place.term] * place.worth).at
        start = own[0].at.start
        end = own[-1].at.end
        credit = _credit(own)
        together = sum(share > _CHANCE_PART for share in credit.values()) == keywords
        exact = len({place.term for place in own if place.at.fit is Fit.EXACT}) == keywords
        verbatim = together and self._has_phrase_at(start, end)
        for term in self._defined(own):
            credit[term] *= _IN_DEFINITION
        alone = sum(weights[term] * share * rarity[term] for term, share in credit.items())

        if not together:
            for place in sorted(near, key=lambda place: abs(place.at.start - anchor.start)):
                if place.worth * _NEARBY > credit.get(place.term, 0):
                    credit[place.term] = place.worth * _NEARBY
                    start = min(start, place.at.start)
                    end = max(end, place.at.end)
            for term, fit in self.named.items():
                credit[term] = max(credit.get(term, 0), worth(term, fit) * _IN_NAMES)

        earned = {term: weights[term] * share for term, share in credit.items()}
        bonus = _side_by_side_bonus(own, earned)
        score = bonus + sum(earned.values())
        distinction = bonus / 2 + sum(weight * rarity.get(term, 1) for term, weight in earned.items())
        return Passage(score, distinction, alone, anchor, start, end, together, exact, verbatim)

    def _has_phrase_at(self, start: int, end: int) -> bool:
        phrase = self._query.phrase.search(self.folded, max(start - 40, 0), end + 40)
        return phrase is not None and phrase.start() <= end and phrase.end() >= start

    def _defined(self, own: list[_Place]) -> set[Term]:
        """Returns the keyword that a line of code defines, or those that a heading introduces."""
        start = own[0].at.start
        line_start = self.folded.rfind(b"\n", 0, start) + 1
        if _DEFINED.fullmatch(self.folded, line_start, start):
            return {own[0].term}
        if self.folded.startswith(b"#", line_start):
            return {place.term for place in own if place.term in self.named}
        return set()


def _credit(places: list[_Place]) -> dict[Term, float]:
    """Returns the share of its weight that each keyword earns on a line."""
    credit: dict[Term, float] = {}
    for place in places:
        credit[place.term] = max(credit.get(place.term, 0), place.worth)
    for before, after in pairwise(places):
        if after.at.start == before.at.end and before.term is not after.term:  # As in `maxRetries`.
            for term in (before.term, after.term):
                if term.stem:
                    credit[term] = max(credit[term], _WORTH[Fit.FORM])
    return credit


def _side_by_side_bonus(places: list[_Place], earned: dict[Term, float]) -> float:
    """Returns what a line gains for keywords that are neighbours. Each pair of keywords counts once."""
    bonuses = {}
    for before, after in pairwise(places):
        if before.term is not after.term and after.at.start - before.at.end <= _LONGEST_GAP:
            pair = frozenset((before.term, after.term))
            bonuses[pair] = _SIDE_BY_SIDE * min(earned[before.term], earned[after.term])
    return sum(bonuses.values())


def _best_first(passage: Passage) -> tuple[bool, bool, float]:
    return not passage.verbatim, not passage.together, -passage.distinction
