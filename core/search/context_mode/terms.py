"""What context-mode makes of a query: the terms for each table, and its silent spelling correction."""

import re
import sqlite3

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


def nearest_word(connection: sqlite3.Connection, word: str) -> str | None:
    """The first of the closest vocabulary words, within the edits that the program allows."""
    if connection.execute("SELECT 1 FROM vocabulary WHERE word = ?", (word,)).fetchone():
        return word
    allowed = 1 if len(word) <= 4 else 2 if len(word) <= 12 else 3
    for edits in range(1, allowed + 1):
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


def within_edits(one: str, other: str, edits: int) -> bool:
    """Whether the Levenshtein distance is at most `edits`."""
    if abs(len(one) - len(other)) > edits:
        return False
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return True
    return edits > 0 and (
        within_edits(one[same + 1 :], other[same + 1 :], edits - 1)
        or within_edits(one[same + 1 :], other[same:], edits - 1)
        or within_edits(one[same:], other[same + 1 :], edits - 1)
    )
