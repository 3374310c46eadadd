"""The one query parser and matcher: what a query's words are, and where a text has them.

A query is plain text, and nothing in it is an operator. Texts are compared in the form that `fold` gives.
"""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

from Stemmer import Stemmer  # type: ignore[import-not-found]

from ctxtop.core.base.decoding import fold, is_whole
from ctxtop.core.base.errors import CtxtopError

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

_QUOTES = "\"'`“”‘’«»"
_OPENING = _QUOTES + "([¿¡"
_CLOSING = _QUOTES + ")],.;:?!*。？，"
_SHORTEST_PART = 4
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
        room = MAX_TERMS - len(self.text.split())
        words = re.findall(r"[^\W\d_]{3,}", joined)[:room]
        return Query(" ".join([self.text, *words])[:MAX_QUERY]) if words else self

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


def is_filler(word: str) -> bool:
    return word.lower() in FILLER_WORDS


def key_words(words: list[str]) -> list[str]:
    """Less the fillers, unless they are all there is."""
    return [word for word in words if not is_filler(word)] or words


def key_stems(text: str) -> set[bytes]:
    """What a text of any length is about: its words without fillers and endings."""
    words = re.findall(r"\w+(?:'t)?", fold(text).decode().replace("’", "'"))
    return {stem(word.encode()) for word in words if word not in FILLER_WORDS}


def holds(text: str, word: str) -> bool:
    """Whether a search for the word would find it in the text."""
    return Term(word).found_in(fold(text))
