"""Credentials that are known by their own shape, with no name beside them.

Vendors' formats come from Kingfisher's rules. They are written to prove a leak, so they pass over a key
that is newer than they are or that was cut short. A prefix followed by random text is therefore hidden too.
"""

import functools
import re
from bisect import bisect
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ctxtop.core.base.masking.values import Span, is_random
from ctxtop.core.base.paths import data_home

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_SHORTEST = 20
_TOKEN_BYTES = bytes(ord("x" if re.match(rb"[\w.+/=-]", bytes([byte])) else " ") for byte in range(256))
_UNBROKEN = re.compile(rb"[A-Za-z0-9]{14}")
_WORDS = re.compile(rb"(?:[A-Z]?[a-z]{2,}+|[_.+/=-])++")
_DIGEST = re.compile(rb"(?<![A-Za-z0-9])[0-9a-f]+(?![A-Za-z0-9])")
_AFTER_PREFIX = re.compile(rb"[A-Za-z0-9][_-][A-Za-z0-9]{24}")
_PREFIXED = re.compile(
    rb"(?<![\w.+-])(?:"
    rb"(?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"
    # A short prefix and hexadecimal digits is usually a file or a branch, unless the prefix says otherwise.
    rb"|(?:[a-z]+[_-])?(?:sk|key|pat|token|secret|api|live)[_-](?:[a-z0-9]{1,8}[_-]){0,2}(?=[a-z]*\d)[a-z0-9]{24,}+[\w-]*+"
    rb"|(?P<random>[A-Za-z][A-Za-z0-9]{1,11}[_.-][\w.+-]{16,}+(?:/[\w+/]*+=++|=*)|[\w-]{30,}+|^[\w+/]{40}$))"
)
# Random too, but they open nothing: providers' ids of calls and messages, and checksums.
_HARMLESS = re.compile(rb"(?:(?:srv)?toolu|msg|call|req|resp|rs|fc|chatcmpl|sha\d+|ses|prt)[_-]")
_HARMLESS_NAME = re.compile(rb"""(?:(?:\b|_)id|Id|ID|base64|h1)[\\"']*[:=,] ?[\\"']*$""")
_ADDRESS = re.compile(rb"[\w+:]+://[^\s/]*:[^\s/]+@")
_LONGEST_TOKEN = 4000
_LONGEST_UNPREFIXED = 63  # Lines of base64 are longer.


def shaped_secrets(data: bytes, known: list[Span]) -> Iterator[Span]:
    """Spans that may overlap. `known` are the credentials found so far, which need no second look."""
    known = sorted(known)
    unsure = False
    for start, end in _long_words(data):
        place = bisect(known, (end, 0))
        if place and known[place - 1][1] >= end:
            continue
        if found := _random_token(data, start, end):
            yield found
        elif not unsure:
            runs = _UNBROKEN.findall(_DIGEST.sub(b"", data[start:end]))
            unsure = any(not run.isalpha() for run in runs) or bool(_AFTER_PREFIX.search(data, start, end))
    # Loading the rules takes longer than all the rest, so it waits for a word that could be a key.
    if unsure:
        for finding in _scanner().scan(data):
            secret = finding.secret.encode()
            place_found = finding.location
            start = data.find(secret, place_found["start_offset"], place_found["end_offset"])
            # Some rules take a whole address, of which `places` hides the password alone.
            if finding.visible and start >= 0 and len(secret) >= _SHORTEST and not _ADDRESS.match(secret):
                yield start, start + len(secret)


def _long_words(data: bytes) -> Iterator[Span]:
    marks = data.translate(_TOKEN_BYTES) + b" "
    long = b"x" * _SHORTEST
    start = marks.find(long)
    while start >= 0:
        end = marks.find(b" ", start)
        written_out_line_end = data[start - 1 : start + 1] in (b"\\n", b"\\t")
        if _UNBROKEN.search(data, start, end) and not _WORDS.fullmatch(data, start, end):
            yield start + 1 if written_out_line_end else start, end
        start = marks.find(long, end)


def _random_token(data: bytes, start: int, end: int) -> Span | None:
    word = data[start:end].rstrip(b".")
    if len(word) > _LONGEST_TOKEN or _HARMLESS_NAME.search(data, max(start - 12, 0), start):
        return None
    for found in _PREFIXED.finditer(word):
        token = found[0]
        if found["random"]:
            is_base64 = (
                re.search(rb"^[A-Za-z0-9]{1,12}[_.-]", token) is None and len(word) > _LONGEST_UNPREFIXED
            )
            is_generated = any(map(is_random, re.findall(rb"[A-Za-z0-9]{16,}", token)))
            if _HARMLESS.match(token) or is_base64:
                return None
            if not is_generated:
                continue
        return start + found.start(), start + found.end()
    return None


@functools.cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(cache_dir=data_home() / "masking-rules"), base64=False)
