"""The lines that stand out in the output of a failed command, for when the rules cannot say what failed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from ctxtop.core.analysis.failures import roles
from ctxtop.core.analysis.failures.finding import OutputLine
from ctxtop.core.analysis.failures.roles import Role

_MOST_LINES = 30
_MOST_ALIKE = 10  # More lines than this that open with the same word are a report of progress.
_NEIGHBOURS = 2


def unusual_lines(lines: Iterable[OutputLine]) -> list[OutputLine]:
    """Best first: places in the person's code and the lines beside them, then the rest from the end."""
    alike: defaultdict[str, list[OutputLine]] = defaultdict(list)
    for line in lines:
        alike[re.sub(r"\d+", "0", line.text)].append(line)
    openings = Counter(_opening(line.text) for group in alike.values() for line in group)
    telling = [
        line
        for group in alike.values()
        for line in (group if len(group) <= _MOST_ALIKE else group[-1:])
        if roles.role_of(line.text) not in (Role.PASSING, Role.NOISE) and not roles.is_library(line.text)
    ]
    places = {line.number for line in telling if roles.names_a_place(line.text)}
    rare = [line for line in telling if line.number in places or openings[_opening(line.text)] <= _MOST_ALIKE]

    def is_near_a_place(line: OutputLine) -> bool:
        return not places.isdisjoint(range(line.number - _NEIGHBOURS, line.number + _NEIGHBOURS + 1))

    return sorted(rare, key=lambda line: (is_near_a_place(line), line.number), reverse=True)[:_MOST_LINES]


def _opening(text: str) -> str:
    """The first word, after any time or counter."""
    word = re.search(r"[^\W\d_]{2,}", text)
    return word[0] if word else ""
