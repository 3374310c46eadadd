"""Where in a text context-mode's tables match a query.

SQLite's `highlight()` knows, but takes time in proportion to matches times size, and a chunk can be a whole
100 MB log. So it is asked about one small piece at a time, and only about pieces that could match.
"""

import re
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing

from ctxtop.core.search.matcher import within_edits

# What context-mode makes of a query: the terms for each table, and its silent spelling correction.

# Found by indexing a large word list and seeing which words its vocabulary table left out.
STOP_WORDS = frozenset(
    """about add added after all also and are been being both but can could deps dev did does done each fix
    fixed for from get good got had has have her here his how into its just let like make many may more most
    much new not now old one only other our out over run running same say see she should some still such take
    test tests than that the their them then there these they this those through too update updated updates
    use using very was way were what when where which while who will with would year you your""".split()  # noqa: SIM905
)
OPERATORS = frozenset(("and", "or", "not", "near"))
SHORTEST_TRIGRAM = 3

_SYNTAX = re.compile(r"""['"(){}\[\]*:^~]""")


def js_length(text: str) -> int:
    """The program counts in UTF-16 units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def word_terms(query: str) -> list[str]:
    """For the table of stemmed words."""
    return _meaningful([term for term in _SYNTAX.sub(" ", query).split() if term.lower() not in OPERATORS])


def trigram_terms(query: str) -> list[str]:
    """For the table of substrings."""
    return _meaningful(
        [term for term in _SYNTAX.sub("", query).split() if js_length(term) >= SHORTEST_TRIGRAM]
    )


def _meaningful(terms: list[str]) -> list[str]:
    distinct: dict[str, str] = {}
    for term in terms:
        distinct.setdefault(term.lower(), term)
    return [term for key, term in distinct.items() if key not in STOP_WORDS] or list(distinct.values())


def was_dropped(word: str, query: str) -> bool:
    """Whether a word of the query is a stop word or an operator that neither table is asked for."""
    asked = {term.lower() for term in (*word_terms(query), *trigram_terms(query))}
    return word.lower() in STOP_WORDS | OPERATORS and word.lower() not in asked


def any_of(terms: list[str]) -> str:
    """An FTS5 expression in which every term is plain text."""
    return " OR ".join('"' + term.replace('"', '""').replace("\0", " ") + '"' for term in terms)


def corrections(connection: sqlite3.Connection, query: str) -> dict[str, str]:
    """Each word that the program would retry after finding nothing, with the spelling it would use."""
    words = [word for word in query.lower().split() if js_length(word) >= 3 and word not in STOP_WORDS]
    return {word: nearest_word(connection, word) or word for word in words}


def _edits_allowed(word: str) -> int:
    if len(word) <= 4:
        return 1
    return 2 if len(word) <= 12 else 3


def nearest_word(connection: sqlite3.Connection, word: str) -> str | None:
    """The first of the closest vocabulary words, within the edits that the program allows."""
    if connection.execute("SELECT 1 FROM vocabulary WHERE word = ?", (word,)).fetchone():
        return word
    for edits in range(1, _edits_allowed(word) + 1):
        # N edits leave one of N + 1 pieces whole, which lets SQLite discard most of a large vocabulary.
        cuts = [len(word) * part // (edits + 1) for part in range(edits + 2)]
        pieces = [word[cuts[part] : cuts[part + 1]] for part in range(edits + 1)]
        rows = connection.execute(
            "SELECT word FROM vocabulary NOT INDEXED WHERE length(word) BETWEEN ? AND ? "
            f"AND ({' OR '.join(['instr(word, ?)'] * len(pieces))})",
            (len(word) - edits, len(word) + edits, *pieces),
        )
        if nearest := next((str(other) for (other,) in rows if within_edits(word, other, edits)), None):
            return nearest
    return None


# Matches in a text.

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
