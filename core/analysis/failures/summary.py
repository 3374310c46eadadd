"""A long output in a few lines: each distinct failure, a count of its repeats, and how the output ends."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from msgspec import Struct, field

from ctxtop.core.analysis.failures import finding
from ctxtop.core.analysis.failures.finding import (
    OutputLine,
    ReportedFailure,
    Role,
    Scan,
    failures_in,
    opening_word,
)
from ctxtop.core.base.text import plural, visible

# The lines that stand out in the output of a failed command, for when the rules cannot say what failed.

_MOST_LINES = 30
_MOST_ALIKE = 10  # More different lines than this that open with the same word are a report of progress.
_NEIGHBOURS = 2


def unusual_lines(lines: Iterable[OutputLine]) -> list[OutputLine]:
    """Best first: places in the person's code and the lines beside them, then the rest from the end."""
    alike: defaultdict[str, list[OutputLine]] = defaultdict(list)
    for line in lines:
        alike[re.sub(r"[\d\s]+", " ", line.text)].append(line)
    openings = Counter(opening_word(text) for text in alike)
    telling = [
        line
        for group in alike.values()
        for line in (group if len(group) <= _MOST_ALIKE else group[-1:])
        if finding.role_of(line.text) not in (Role.PASSING, Role.NOISE) and not finding.is_library(line.text)
    ]
    places = {line.number for line in telling if finding.names_a_place(line.text)}
    rare = [
        line for line in telling if line.number in places or openings[opening_word(line.text)] <= _MOST_ALIKE
    ]

    def is_near_a_place(line: OutputLine) -> bool:
        return not places.isdisjoint(range(line.number - _NEIGHBOURS, line.number + _NEIGHBOURS + 1))

    return sorted(rare, key=lambda line: (is_near_a_place(line), line.number), reverse=True)[:_MOST_LINES]


# The summary itself.

SUMMARY_BYTES = 3600
"""What a short output may have, less the record around the summary."""

_WIDTH = 220
_HEADLINE_WIDTH = 700  # Where there is room, since one line of JSON may be the whole report.
_REPEATS_NAMED = 5
_FIRST_LINES = 3
_LAST_LINES = 6
_HEADING_BYTES = 100
_MOST_GROUPS = 2000  # Past this, failures are folded loosely from the start, so that memory stays small.

_DURATION_OR_ADDRESS = re.compile(
    r"0x[0-9a-f]+|(?<![\d.])[\d.]++ ?m?s\b|\d[\d:.,TZ+-]{7,}|\(\d+\)|thread '[^']*'"
)
_VARIABLE = re.compile(r"""\b[^\W\d]*+\d\w*|'[^']*'|"[^"]*"(?![:,}])|`[^`]*`|‘[^‘’]*’""")
_ERROR_CODE = re.compile(r"\b[A-Z]{1,6}\d{3,5}\b|\[[\w-]+\]$|(?<=  )[\w@/-]+$")


class _Group(Struct):
    first: ReportedFailure
    count: int
    others: list[OutputLine] = field(default_factory=list)
    """The names of the first few repeats."""


def summarise(output: BinaryIO, most_bytes: int = SUMMARY_BYTES, *, has_failed: bool = False) -> str:
    """Numbered lines of UTF-8 output, in its own order, under one line that says what they are.

    If the command `has_failed` and the rules find no failure with a place, the unusual lines are added.
    """
    scan = Scan(output)
    groups, listed = _grouped(failures_in(scan))
    groups = _without_mentions(groups, listed)
    ending = _ending(scan.last, 3 if groups else _LAST_LINES)
    room = most_bytes - _HEADING_BYTES - _size(ending)
    folded = _folded_to_fit(groups, room)
    chosen = {line.number: _shown(line) for line in ending}
    shown = []
    for group in folded:
        if (size := _size(_essentials(group.first)) + len(f"  (×{group.count:,})".encode())) <= room:
            room -= size
            shown.append(group)
            chosen |= {line.number: _shown(line) for line in _essentials(group.first)}
    for group in shown:
        headline = group.first.headline
        longer = _shown(headline, _HEADLINE_WIDTH)
        if (size := len(longer.encode()) - len(chosen[headline.number].encode())) <= room // 4:
            room -= size
            chosen[headline.number] = longer
        if group.count > 1:
            chosen[headline.number] += f"  (×{group.count:,})"
    is_explained = any(group.first.places or _says_more(group.first) for group in groups)
    unusual = unusual_lines(scan.tail()) if has_failed and not is_explained else []
    starting = [] if groups or listed or unusual else _ending(scan.first, len(scan.first))[:_FIRST_LINES]
    for line in (*starting, *_extras(folded, listed, chosen), *unusual):
        if line.number not in chosen and _size([line]) <= room:
            room -= _size([line])
            chosen[line.number] = _shown(line)
    heading = _heading(folded, len(shown), listed, unusual)
    return "\n".join([heading, *(chosen[number] for number in sorted(chosen))])


def _grouped(failures: Iterable[ReportedFailure]) -> tuple[list[_Group], list[OutputLine]]:
    """The distinct failures, and the lines of those that are only named."""
    groups: dict[str, _Group] = {}
    listed: list[OutputLine] = []
    for failure in failures:
        if failure.has_detail:
            key = _exact_key(failure) if len(groups) < _MOST_GROUPS else _loose_key(failure)
            has_room = key in groups or len(groups) < 5 * _MOST_GROUPS
            _fold(groups, key if has_room else "", _Group(failure, failure.headline.repeats))
        elif failure.title and len(listed) < _MOST_GROUPS:
            listed += [failure.title, *failure.context[:1]]
    return list(groups.values()), listed


def _without_mentions(groups: list[_Group], listed: list[OutputLine]) -> list[_Group]:
    """Lines that only mention an error count when there is nothing surer."""
    sure = [group for group in groups if not _is_mention(group.first)]
    return sure if sure or listed else groups


def _says_more(failure: ReportedFailure) -> bool:
    """Whether it opens a short paragraph, whose other lines are then its message."""
    return bool(failure.around) and failure.around[0].number > failure.headline.number


def _is_mention(failure: ReportedFailure) -> bool:
    return failure.is_vague and all(finding.only_mentions_an_error(line.text) for line in failure.messages)


def _heading(groups: list[_Group], shown: int, listed: list[OutputLine], unusual: list[OutputLine]) -> str:
    if not groups:
        if listed:
            return "Failures and end:"
        return "Unusual lines and end:" if unusual else "Start and end:"
    total = sum(group.count for group in groups)
    kinds = f", of {plural(len(groups), 'kind')}" if total > len(groups) else ""
    left_out = f" ({len(groups) - shown:,} not shown)" if shown < len(groups) else ""
    return f"{plural(total, 'error')}{kinds}{left_out}, and the end:"


def _essentials(failure: ReportedFailure) -> list[OutputLine]:
    """Name, message, values and place."""
    messages = [*failure.messages[:2], *failure.messages[-1:]]
    # The name may go on below the title, as far as a colon. With no known message, what follows stands in.
    context = failure.context if failure.title else []
    if messages:
        context = [line for line in context if line.text.endswith(":") and line.number < messages[0].number]
    lines = (
        failure.title,
        *messages,
        *context[:1],
        *failure.values[:4],
        *failure.places[:1],
        failure.headline,
    )
    return sorted({line for line in lines if line})


def _extras(groups: list[_Group], listed: list[OutputLine], chosen: dict[int, str]) -> Iterator[OutputLine]:
    """What else is worth its room, best first. Failures take turns, so that none uses it all."""
    kinds: list[Callable[[_Group], list[OutputLine]]] = [
        lambda group: [*group.first.places[-1:], *group.first.messages],
        lambda group: group.first.values or group.first.context[:2],
        lambda group: group.first.around if group.first.is_vague else [],
        lambda group: group.others[:_REPEATS_NAMED],
    ]
    shown = [group for group in groups if group.first.headline.number in chosen]
    for kind in kinds:
        lists = [kind(group) for group in shown]
        for turn in range(max(map(len, lists), default=0)):
            yield from (lines[turn] for lines in lists if turn < len(lines))
    # Most runners list the failed tests twice, and only once with their messages.
    are_named = any(group.first.title for group in groups)
    if not are_named or len(listed) > 2 * sum(group.count for group in groups):
        yield from listed


def _folded_to_fit(groups: list[_Group], room: int) -> list[_Group]:
    """Folds more and more loosely, until each kind of failure has room."""
    for key in (_loose_key, _code_key):
        if sum(_size(_essentials(group.first)) for group in groups) <= room:
            break
        folded: dict[str, _Group] = {}
        for group in groups:
            _fold(folded, key(group.first), group)
        groups = list(folded.values())
    # Where even that is too much, the first and last failures are the likeliest to matter.
    return [*groups[:3], *reversed(groups[3:])]


def _fold(groups: dict[str, _Group], key: str, group: _Group) -> None:
    if (known := groups.setdefault(key, group)) is not group:
        known.count += group.count
        failure = group.first
        if len(known.others) < _REPEATS_NAMED and failure.title:
            known.others += [failure.title, *group.others]


def _exact_key(failure: ReportedFailure) -> str:
    """The same for failures that differ only in places, times and addresses."""
    messages = failure.messages[-2:] or [*failure.places[:1], *failure.context[:2]]
    lines = [*messages, *failure.values[:4]] or [failure.headline]
    own = [line.text for line in lines if line.text.lstrip()[:1] != ">"]
    return _DURATION_OR_ADDRESS.sub("", " ".join(finding.without_places(" ".join(own)).split()))


def _loose_key(failure: ReportedFailure) -> str:
    """The same for failures that also differ in numbers and quoted text."""
    return _VARIABLE.sub("", _exact_key(failure))


def _code_key(failure: ReportedFailure) -> str:
    """The same for failures with one error code, or whose headlines start alike."""
    code = _ERROR_CODE.search(failure.headline.text) if failure.title is None else None
    return code[0] if code else _VARIABLE.sub("", finding.without_places(failure.headline.text))[:60]


def _ending(lines: Iterable[OutputLine], most: int) -> list[OutputLine]:
    """The last lines that say something, and any totals among them."""
    telling = [(line, role) for line in lines if (role := finding.role_of(line.text)) is not Role.NOISE]
    totals = [line for line, role in telling if role is Role.TOTALS][-3:]
    plain = [line for line, role in telling if role is not Role.PASSING] or [line for line, _ in telling]
    last = plain[-1:] if totals else plain[-most:]
    return sorted({*totals, *last})


def _shown(line: OutputLine, width: int = _WIDTH) -> str:
    text = re.sub(r"([-_=⎯─])\1{3,}", r"\1\1\1", line.text.strip())
    if len(text) > width:
        focus = finding.error_position(text)
        start = min(focus - width // 3, len(text) - width) if focus > width // 2 else 0
        before = "…" if start else ""
        after = "…" if start + width < len(text) else ""
        text = f"{before}{text[start : start + width]}{after}"
    return f"{line.number}: {visible(text)}"


def _size(lines: Iterable[OutputLine]) -> int:
    return sum(len(_shown(line).encode()) + 1 for line in lines)
