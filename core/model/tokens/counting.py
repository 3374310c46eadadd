"""Counting one text as well as can be done offline, and saying how it was done."""

from enum import StrEnum
from typing import NamedTuple

from ctxtop.core.model.tokens import o200k
from ctxtop.core.model.tokens.estimate import shape_of
from ctxtop.core.model.tokens.families import GPT, family_of

# ctok manages about a third of a megabyte a second.
_CTOK_CHARACTERS = 300_000


class Basis(StrEnum):
    MEASURED = "measured"
    """From the provider's usage."""
    COUNTED = "counted"
    """By the model's own tokenizer."""
    ESTIMATED = "estimated"

    @property
    def mark(self) -> str:
        return "~" if self is Basis.ESTIMATED else ""


class Count(NamedTuple):
    tokens: int
    basis: Basis


def estimate_tokens(text: str, model: str) -> int:
    """Instant: no vocabulary is loaded."""
    return round(family_of(model).estimate(shape_of(text)))


def count_tokens(text: str, model: str) -> Count:
    """By the model's own tokenizer where there is one. Loading that takes a few tenths of a second."""
    family = family_of(model)
    if family is GPT:
        return Count(o200k.count(text), Basis.COUNTED)
    if family.ctok_version and 0 < len(text) <= _CTOK_CHARACTERS:
        try:
            from ctok import token_count
        except ImportError:  # It needs Python 3.12.
            pass
        else:
            frame = token_count("a", family.ctok_version) - 1
            return Count(token_count(text, family.ctok_version) - frame, Basis.COUNTED)
    return Count(estimate_tokens(text, model), Basis.ESTIMATED)
