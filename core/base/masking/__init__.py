"""Hides keys, tokens and passwords in text, keeping the names and the text around them.

A credential is known by the name that it is given (`assignments`), by its place in a command, an
address or a header (`places`), or by its own shape (`shapes`). All three work on UTF-8 bytes, because
lower-casing those keeps every offset.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ctxtop.core.base.decoding import ESCAPE
from ctxtop.core.base.masking.assignments import assigned_secrets
from ctxtop.core.base.masking.places import LONGEST_SECRET, placed_secrets
from ctxtop.core.base.masking.shapes import shaped_secrets
from ctxtop.core.base.masking.values import MASK, Span

__all__ = ["LONGEST_SECRET", "MASK", "Masked", "mask_credentials", "secret_spans"]


class Masked(NamedTuple):
    text: str
    hidden: int


def mask_credentials(text: str, before: str = "", after: str = "") -> Masked:
    """Replaces each credential in `text` with a mark.

    `before` and `after` are what a slice was cut from, as a cut can part a name from its value.
    """
    # Colour codes can part them too.
    parts = [re.sub(ESCAPE, "", part).encode(errors="surrogatepass") for part in (before, text, after)]
    whole = b"".join(parts)
    start = len(parts[0])
    end = start + len(parts[1])
    kept = []
    at = start
    for first, last in secret_spans(whole):
        if first < end and last > start:
            kept.append(whole[at:first])
            at = last
    if not kept:
        return Masked(text, 0)
    masked = MASK.encode().join([*kept, whole[at:end]])
    return Masked(masked.decode(errors="surrogatepass"), len(kept))


def secret_spans(data: bytes) -> Iterator[Span]:
    """Every credential's span, in order, with overlapping ones joined."""
    lowered = data.lower()
    spans = [*assigned_secrets(data, lowered), *placed_secrets(data, lowered)]
    spans = sorted([*spans, *shaped_secrets(data, spans)], reverse=True)
    while spans:
        first, last = spans.pop()
        while spans and spans[-1][0] < last:
            last = max(last, spans.pop()[1])
        yield first, last
