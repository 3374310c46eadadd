"""OpenAI's o200k_base tokenizer, built from the shipped vocabulary so that nothing is downloaded."""

import binascii
import functools
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tiktoken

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
