"""A query is plain text: terms divided by spaces, each to be found as it is written."""

import re
from typing import NamedTuple

from ctxtop.core.base.decoding import fold, indexed_form, tokens
from ctxtop.core.base.errors import CtxtopError

MAX_QUERY = 2000
MAX_TERMS = 64

# They count when a chunk has them, but cannot make a hit of a chunk that has nothing else.
_FILLER_WORDS = b"""a an and are as at be by can did do does for from how i in is it not of on or that the
this to was we were what when where which who why with"""
_FILLER = frozenset(_FILLER_WORDS.split())


class Term(NamedTuple):
    word: str  # As typed.
    needle: bytes
    approximate: bool = False

    @property
    def phrase(self) -> str:
        """For MATCH. Tokens are letters and digits only, so nothing in it can be syntax."""
        return phrase(self.needle)

    @property
    def indexable(self) -> bool:
        return bool(self.phrase) and indexed_form(self.needle) == self.needle

    @property
    def filler(self) -> bool:
        return self.needle in _FILLER


def phrase(folded: bytes) -> str:
    found = tokens(folded)[:MAX_TERMS]
    return f'"{" ".join(found)}"' if found else ""


def parse(query: str) -> list[Term]:
    if len(query) > MAX_QUERY:
        raise CtxtopError(f"The query is longer than the limit of {MAX_QUERY:,} characters.")
    terms: dict[bytes, Term] = {}
    for word in query.split():
        if needle := fold(word).strip():
            terms.setdefault(needle, Term(word, needle))
    if not terms:
        raise CtxtopError("The query is empty.")
    if len(terms) > MAX_TERMS:
        raise CtxtopError(f"The query has more than the limit of {MAX_TERMS} words.")
    return list(terms.values())


def looser(term: Term) -> Term | None:
    """What to try for a term that is stored nowhere: it without its quotes, or without an English ending."""
    needle = term.needle.decode().strip("\"'`“”‘’«»()[]?!.,:;*").encode()
    if needle == term.needle and (found := re.fullmatch(rb"([a-z]{4,}?)(?:ies|ied|ing|ed|es|s)", needle)):
        needle = found[1]
    return Term(term.word, needle, True) if needle != term.needle and len(needle) >= 2 else None
