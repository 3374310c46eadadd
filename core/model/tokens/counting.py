"""Counting one text as well as can be done offline, and saying how it was done."""

import binascii
import functools
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.model.tokens.families import GPT, family_of, shape_of

if TYPE_CHECKING:
    import tiktoken


# OpenAI's o200k_base tokenizer, built from the shipped vocabulary so that nothing is downloaded.

VOCABULARY = Path(__file__).with_name("o200k_base.tiktoken.gz")

# tiktoken keeps this pattern inside the function that downloads the vocabulary; a test compares them.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# One endless word takes the tokenizer quadratic time and can overflow its regex stack.
_PIECE = 50_000


@functools.cache
def _encoding() -> "tiktoken.Encoding":
    import gzip

    import tiktoken

    tokens = gzip.decompress(VOCABULARY.read_bytes()).split()[::2]  # The file is in rank order.
    ranks = dict(zip(map(binascii.a2b_base64, tokens), range(len(tokens)), strict=True))
    return tiktoken.Encoding("o200k_base", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens={})


def count(text: str) -> int:
    encode = _encoding().encode_ordinary
    return sum(len(encode(text[start : start + _PIECE])) for start in range(0, len(text), _PIECE))


# Counting a text.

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
        return Count(count(text), Basis.COUNTED)
    if family.ctok_version and 0 < len(text) <= _CTOK_CHARACTERS:
        try:
            from ctok import token_count
        except ImportError:  # It needs Python 3.12.
            pass
        else:
            frame = token_count("a", family.ctok_version) - 1
            return Count(token_count(text, family.ctok_version) - frame, Basis.COUNTED)
    return Count(estimate_tokens(text, model), Basis.ESTIMATED)
