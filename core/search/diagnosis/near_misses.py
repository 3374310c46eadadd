"""Queries that ask for stored text in a way that no plain-text search understands."""

import re
from collections.abc import Callable

from ctxtop.core.search.diagnosis.wording import quoted, search_for
from ctxtop.core.search.findings import Finding, Stage

_REGEX = r"\\[dwsb]|\.[*+]|\[[^\]]+-[^\]]+\]|\w\|\w|\{\d+(,\d*)?\}"
# Thai, kana and Han, which are written without spaces.
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{4,40}"


def near_miss(word: str, is_stored: Callable[[str], bool], *, has_regex: bool = False) -> Finding | None:
    """Returns a finding if a word that is not stored is a regex, or is stored in another shape."""
    if re.search(_REGEX, word):
        cause = f"{quoted(word)} looks like a regular expression, and the search takes it as plain text."
        fix = "Search with --regex." if has_regex else "Search for literal text, or use grep on the file."
        return Finding(Stage.NO_MATCH, "regex", cause, fix)
    if re.fullmatch(_UNSPACED, word):
        sizes = range(len(word) - 1, max(3, len(word) // 3) - 1, -1)
        pieces = (word[at : at + size] for size in sizes for at in range(len(word) - size + 1))
        if piece := next((piece for piece in pieces if is_stored(piece)), None):
            cause = (
                f"{quoted(word)} has no spaces, so it must match whole, and only {quoted(piece)} is stored."
            )
            return Finding(Stage.NO_MATCH, "unspaced_phrase", cause, *search_for(piece))
    parts = re.split(r"([_.-])", word)
    if len(parts) == 3 and all(parts) and is_stored(swapped := "".join(reversed(parts))):
        cause = f"{quoted(word)} is not stored but {quoted(swapped)} is, and its parts must match in order."
        return Finding(Stage.NO_MATCH, "parts_reordered", cause, *search_for(swapped))
    return None
