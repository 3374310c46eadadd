"""Where in a text context-mode's tables match a query.

SQLite's `highlight()` knows, but takes time in proportion to matches times size, and a chunk can be a whole
100 MB log. So it is asked about one small piece at a time, and only about pieces that could match.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing

from ctxtop.core.search.context_mode.terms import any_of

WORDS = "chunks"
TRIGRAMS = "chunks_trigram"

_PIECE = 16_384
_MARGIN = 512
_OPEN = "\x02"
_CLOSE = "\x03"


def tokens(text: str) -> list[str]:
    """The stems under which the word table files a text."""
    with closing(_scratch_table()) as scratch:
        scratch.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(piece, instance)")
        scratch.execute("INSERT INTO piece VALUES (?)", (text,))
        return [term for (term,) in scratch.execute("SELECT term FROM stems ORDER BY offset")]


def spans(text: str, table: str, terms: list[str]) -> Iterator[tuple[int, int]]:
    """The start and end of each match, in order and on demand."""
    return occurrences(text, terms) if table == TRIGRAMS else _word_spans(text, terms)


def contains(text: str, word: str) -> bool:
    """Letter for letter, in any case, as the trigram table compares."""
    return word.lower() in text.lower()


def occurrences(text: str, words: list[str]) -> Iterator[tuple[int, int]]:
    """Where any of the words stands, in any letter case. Much faster than one case-blind regex."""
    pattern = re.compile("|".join(map(re.escape, words)), re.IGNORECASE)
    overlap = max(map(len, words), default=0)
    lowered = [word.lower() for word in words]
    caseless = lowered == [word.upper() for word in words]
    ascii_only = "".join(words).isascii()
    for start in range(0, len(text), _PIECE):
        piece = text[start : start + _PIECE + overlap]
        if not caseless:
            piece = (_only_ascii(piece) if ascii_only else piece).lower()
        if any(word in piece for word in lowered):
            found = pattern.finditer(text, start, start + _PIECE + overlap)
            yield from (match.span() for match in found if match.start() < start + _PIECE)


def _only_ascii(text: str) -> str:
    """Lowering ASCII is several times faster, and enough to rule a piece out."""
    return text if text.isascii() else text.encode("ascii", "ignore").decode()


def _word_spans(text: str, terms: list[str]) -> Iterator[tuple[int, int]]:
    needs = [need for term in terms if (need := _needed_parts(term))]
    ascii_only = "".join(terms).isascii()
    with closing(_scratch_table()) as scratch:
        for start in range(0, len(text), _PIECE):
            left = max(0, start - _MARGIN)
            piece = text[left : start + _PIECE + _MARGIN]
            folded = _only_ascii(unicodedata.normalize("NFD", piece)).lower() if ascii_only else _fold(piece)
            if any(all(part in folded for part in need) for need in needs):
                for begin, end in _highlighted(scratch, piece, terms):
                    if start <= left + begin < start + _PIECE:
                        yield left + begin, left + end


def _fold(text: str) -> str:
    """Without case or accents, as the word table sees it."""
    if text.isascii():
        return text.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))


def _needed_parts(term: str) -> list[str]:
    # Stemming rewrites at most the last two letters of what it keeps.
    return [_fold(stem[: max(1, len(stem) - 2)] if stem[-1].isalpha() else stem) for stem in tokens(term)]


def _scratch_table() -> sqlite3.Connection:
    scratch = sqlite3.connect(":memory:")
    scratch.execute("CREATE VIRTUAL TABLE piece USING fts5(text, tokenize='porter unicode61')")
    return scratch


def _highlighted(scratch: sqlite3.Connection, piece: str, terms: list[str]) -> Iterator[tuple[int, int]]:
    scratch.execute("INSERT INTO piece VALUES (?)", (re.sub("[\0\x02\x03]", "\x01", piece),))
    rows = scratch.execute(
        "SELECT highlight(piece, 0, ?, ?) FROM piece WHERE piece MATCH ?", (_OPEN, _CLOSE, any_of(terms))
    ).fetchall()
    scratch.rollback()
    for (marked,) in rows:
        for earlier, found in enumerate(re.finditer(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}", marked)):
            yield found.start() - 2 * earlier, found.end() - 2 * earlier - 2
