"""The one query parser and matcher: what a query's words are, where a text has them, and which places answer
best.

A query is plain text, and nothing in it is an operator. Texts are compared in the form that `fold` gives.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from Stemmer import Stemmer  # type: ignore[import-not-found]

from ctxtop.core.base.decoding import fold, is_whole
from ctxtop.core.base.errors import CtxtopError

# Words and their occurrences.

MAX_QUERY = 2000
MAX_TERMS = 64

# Words that only make a query a sentence. A hit need not have them, unless they are all there is.
FILLER_WORDS = frozenset(
    """a about actually also am an and any anyone are as at be because been being but by came can come comes
    could did didn't do does doesn't don't during each every few for from had happen happened happens has have
    here how i if in into is isn't it its just many me much my not of on or our please really should so some
    still such than that the their them then there these they this those to too us was we were what when where
    whether which who whom whose why will with would you your""".split()  # noqa: SIM905
)

# For a character class: Thai, kana and Han, which are written without spaces.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"

_QUOTES = "\"'`“”‘’«»"
_OPENING = _QUOTES + "([¿¡"
_CLOSING = _QUOTES + ")],.;:?!*。？，"
_SHORTEST_PART = 4
_SHORTEST_SENTENCE = 5  # Characters without spaces. Fewer are one word or name, which must match whole.
_GAPS = bytes(byte for byte in range(128) if not bytes([byte]).isalnum())
_LETTER_JOINT = rb"(?<=[a-z]{2})[-_](?=[a-z]{2})"
_VALUE_JOINT = rb"(?<=[a-z])[=:](?=[a-z0-9])"


class Fit(IntEnum):
    """How well a text has a term."""

    PART = 1  # Inside a longer word: `exception` in `NullPointerException`.
    FORM = 2  # With another ending or other joints: `loaded` for `loads`, `maxTokens` for `max_tokens`.
    EXACT = 3


class Occurrence(NamedTuple):
    start: int
    end: int
    fit: Fit


class Term:
    """One word of a query."""

    def __init__(self, word: str) -> None:
        self.word = word
        self.needle = fold(word).strip()
        self.filler = self.needle.decode().replace("’", "'") in FILLER_WORDS
        self.stem = stem(self.needle) if self.needle.isalpha() and len(self.needle) > 2 else b""
        self.key = self.stem or self.needle  # Terms with one key are one word.
        # A number or a short word turns up inside longer ones by chance.
        self.slight = self.needle.isdigit() or (self.needle.isalnum() and len(self.needle) < _SHORTEST_PART)
        self._pieces = re.split(b"(%s|%s)" % (_LETTER_JOINT, _VALUE_JOINT), self.needle)

    @cached_property
    def root(self) -> bytes:
        """What the folded form of every text that has the term contains."""
        if not self.stem:
            return max(self._pieces[::2], key=len)
        # The stemmer rewrites the end of what it keeps: retry, retri; possibility, possibl; hoping, hope.
        root = re.sub(rb"(?<=..)(?:[eiy]|(?<=b)le?)$", b"", self.stem)
        while not self.needle.startswith(root):
            root = root[:-1]
        return root

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        if self.stem:
            return re.compile(self.root + b"[a-z]*")
        joints = {b"-": b"[-_ ]?", b"_": b"[-_ ]?", b"=": b'"? ?[=:] ?"?', b":": b'"? ?[=:] ?"?'}
        parts = (joints[piece] if at % 2 else re.escape(piece) for at, piece in enumerate(self._pieces))
        return re.compile(b"".join(parts))

    def occurrences(self, folded: bytes) -> Iterator[Occurrence]:
        """Each place where a folded text has the term, in order."""
        needle = self.needle
        for found in self._pattern.finditer(folded) if self.root in folded else ():
            spelling = found[0]
            start, end = found.span()
            edges = folded[start - 1 : start] + folded[end : end + 1]
            whole = not edges.strip(_GAPS) or is_whole(folded, start, end)  # The first test is far quicker.
            if whole and spelling == needle:
                yield Occurrence(start, end, Fit.EXACT)
            elif whole and (not self.stem or stem(spelling) == self.stem):
                yield Occurrence(start, end, Fit.FORM)
            elif (inside := spelling.find(needle)) >= 0:
                yield Occurrence(start + inside, start + inside + len(needle), Fit.PART)

    def fit(self, folded: bytes) -> Fit | None:
        """The best way in which a folded text has the term. None if it lacks it."""
        best = None
        for occurrence in self.occurrences(folded):
            best = max(best or occurrence.fit, occurrence.fit)
            if best is Fit.EXACT:
                break
        return best

    def found_in(self, folded: bytes) -> bool:
        return self.needle in folded or any(self.occurrences(folded))

    def stands_in(self, folded: bytes) -> bool:
        """Whether it is a word of the text, and not only inside one."""
        return any(found.fit is not Fit.PART for found in self.occurrences(folded))


class Query:
    """Raises `CtxtopError` for a query that is empty or too long."""

    def __init__(self, text: str) -> None:
        self.text = checked_query(text)
        words = [term for word in _bare_words(self.text) if (term := Term(word)).needle]
        if not words:
            raise CtxtopError("The query is empty.")
        self._in_order = [term.needle for term in words]
        distinct: dict[bytes, Term] = {}
        for term in words:
            distinct.setdefault(term.key, term)
        self.terms = list(distinct.values())
        # `NOT NULL` and `WHERE` are not filler where somebody took the trouble to type them so.
        shouted = {term for term in self.terms if len(term.word) > 1 and term.word.isupper()}
        self.keywords = [term for term in self.terms if not term.filler or term in shouted] or self.terms
        # Anything but a look-up of a few bare words.
        self.is_question = len(self.keywords) > 3 or len(self.keywords) < len(self.terms)

    @cached_property
    def phrase(self) -> re.Pattern[bytes]:
        """Finds all of the words in order, with only spaces and punctuation between: `"status":500`."""
        first, *rest = map(re.escape, self._in_order)
        start = b"(?<![a-z0-9]%s)" % first if self._in_order[0][:1].isalnum() else b""
        end = b"(?![a-z0-9])" if self._in_order[-1][-1:].isalnum() else b""
        return re.compile(rb"[^a-z0-9\x80-\xff\n]{1,6}".join([first + start, *rest]) + end)

    def with_pieces_of(self, terms: Iterable[Term]) -> "Query":
        """With the words that some joined terms are made of as well: `static` for `express.static`."""
        joined = " ".join(term.word for term in terms if not term.word.isalnum())
        return self.with_words(re.findall(r"[^\W\d_]{3,}", joined))

    def with_words(self, words: Sequence[str]) -> "Query":
        """With more words after its own, as far as the limits allow. The same object if there are none."""
        room = MAX_TERMS - len(self.text.split())
        return Query(" ".join([self.text, *words[:room]])[:MAX_QUERY]) if words[:room] else self

    def missing(self, folded: bytes) -> list[Term]:
        """The keywords that a folded text lacks."""
        return [term for term in self.keywords if not term.found_in(folded)]

    def spellings(self, text: str) -> list[str]:
        """The keywords as a text has them, folded, for highlighting."""
        folded = fold(text)
        found = (folded[start:end] for term in self.keywords for start, end, _ in term.occurrences(folded))
        return [spelling.decode(errors="replace") for spelling in dict.fromkeys(found)]


@lru_cache(maxsize=50_000)
def stem(word: bytes) -> bytes:
    """The Snowball English stem of a folded word."""
    # A stemmer must not be shared between threads, and making one costs less than a lock.
    stemmed: bytes = Stemmer("english", 0).stemWord(word)
    return stemmed


def checked_query(text: str) -> str:
    """A query of words on one line, within the limits."""
    words = checked_text(text).split()
    if len(set(words)) > MAX_TERMS:
        raise CtxtopError(f"The query has more than the limit of {MAX_TERMS} words.")
    return " ".join(words)


def checked_text(text: str) -> str:
    """A query of any kind as valid Unicode, unless it is empty or too long."""
    if len(text) > MAX_QUERY:
        raise CtxtopError(f"The query is longer than the limit of {MAX_QUERY:,} characters.")
    # In an ASCII locale, Python passes the bytes of a UTF-8 argument on as lone surrogates.
    text = re.sub("[\udc80-\udcff]+", _respelled, text).encode(errors="replace").decode().replace("\0", " ")
    if not text.strip():
        raise CtxtopError("The query is empty.")
    return text


def _respelled(found: re.Match[str]) -> str:
    data = found[0].encode(errors="surrogateescape")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")  # As `clean` reads such bytes in a file.


def query_words(text: str) -> list[str]:
    """The distinct words of a text, less the quotes and sentence marks around them."""
    words: dict[str, str] = {}
    for word in _bare_words(text):
        words.setdefault(word.lower(), word)
    return list(words.values())


def _bare_words(text: str) -> Iterator[str]:
    """`C++`, `=>` and `a[0]` stay whole."""
    for typed in text.split():
        word = re.sub(r"(?<=[^\W\d_])['’]s$", "", typed.lstrip(_OPENING).rstrip(_CLOSING))
        for opening, closing in ("()", "[]"):
            if word.count(opening) > word.count(closing) and word + closing in typed:
                word = word[:-1] if word.endswith(opening) else word + closing
        yield word if any(letter.isalnum() for letter in word) else typed


def sentence_pieces(term: Term) -> list[str]:
    """Returns the pieces of a term that is a sentence without spaces, and none for any other term.

    They are each two neighbouring characters, as no dictionary says where its words end, and its Latin words.
    """
    text = term.needle.decode()
    if len(re.findall(f"[{UNSPACED}]", text)) < _SHORTEST_SENTENCE:
        return []
    pairs = re.findall(f"(?=([{UNSPACED}]{{2}}))", text)
    return [*pairs, *re.findall(r"[a-z][a-z0-9_]+", text)][:MAX_TERMS]


def is_filler(word: str) -> bool:
    return word.lower() in FILLER_WORDS


def key_words(words: list[str]) -> list[str]:
    """Less the fillers, unless they are all there is."""
    return [word for word in words if not is_filler(word)] or words


def key_stems(text: str) -> set[bytes]:
    """What a text of any length is about: its words without fillers and endings."""
    words = re.findall(r"\w+(?:'t)?", fold(text).decode().replace("’", "'"))
    return {stem(word.encode()) for word in words if word not in FILLER_WORDS}


def within_edits(one: str, other: str, edits: int, *, swaps: bool = False) -> bool:
    """Whether the Levenshtein distance is at most `edits`. With `swaps`, `teh` is one edit from `the`."""
    if abs(len(one) - len(other)) > edits:
        return False
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return True
    one = one[same:]
    other = other[same:]
    rests = [(one[1:], other[1:]), (one[1:], other), (one, other[1:])]
    if swaps and one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return edits > 0 and any(within_edits(*rest, edits - 1, swaps=swaps) for rest in rests)


def holds(text: str, word: str) -> bool:
    """Whether a search for the word would find it in the text."""
    return Term(word).found_in(fold(text))


# Finds the places in a text that answer a query best.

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
