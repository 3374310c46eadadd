"""Gathers the lines of a command's output into failures, each with its name, message, values and place."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from msgspec import Struct, field

from ctxtop.core.analysis.failures import roles
from ctxtop.core.analysis.failures.roles import Role

# A failure's lines end this far from its last telling one, which lets a long traceback through.
_REACH = 60
_CONTEXT_LINES = 4
_MOST_OF_A_KIND = 12


class OutputLine(NamedTuple):
    number: int
    text: str
    repeats: int = 1
    """How many lines that differ only in their numbers it stands for."""


class ReportedFailure(Struct):
    title: OutputLine | None = None
    messages: list[OutputLine] = field(default_factory=list)
    values: list[OutputLine] = field(default_factory=list)
    places: list[OutputLine] = field(default_factory=list)
    """Only those in the person's own code."""
    context: list[OutputLine] = field(default_factory=list)
    """The lines after the title or a message that no rule knows. An unusual runner's message is here."""

    @property
    def headline(self) -> OutputLine:
        """The one line that best says what went wrong."""
        return next(filter(None, (*self.messages[-1:], *self.context[:1], self.title)))

    @property
    def has_detail(self) -> bool:
        """False for a mere entry in a list of failed tests."""
        return bool(self.messages or self.values or self.places)


def failures_in(lines: Iterable[OutputLine]) -> Iterator[ReportedFailure]:
    """Failures in the order of the output. Lines that are far from any failure may be left out."""
    current: ReportedFailure | None = None
    above: list[OutputLine] = []  # Places since the last failure's own, which may belong to the next.
    last_telling = 0
    previous = OutputLine(0, "")
    for line, role in _with_roles(lines):
        if current and _ends(current, role, line, last_telling):
            yield current
            current = None
        if role in (Role.PASSING, Role.TOTALS):
            above = []
        elif role is not Role.NOISE:
            is_place = roles.names_a_place(line.text)
            is_own_place = is_place and not roles.is_library(line.text)
            if role in roles.FAILURE_STARTS:
                if current is None:
                    current = ReportedFailure(places=[] if is_own_place else _leading_to(line, role, above))
                    above = []
                if role is Role.TITLE:
                    current.title = line
                else:
                    _add(current.messages, line)
                last_telling = line.number
            elif current and (role is Role.VALUE or _is_under_a_label(current, line, previous)):
                _add(current.values, line)
            elif current and not is_place and line.number <= last_telling + _CONTEXT_LINES:
                _add_unknown_line(current, line, previous)
            if is_own_place and current and _takes_place(current, role, line, last_telling):
                _add(current.places, line)
            elif is_own_place or (not current and _is_file_name(line.text)):
                above = [*above[-2:], line]
        previous = line
    if current:
        yield current


def first_failure(output: str) -> ReportedFailure | None:
    """The first that says more than a test's name, if any does."""
    lines = (OutputLine(number, text.rstrip()) for number, text in enumerate(output.split("\n"), 1))
    failures = list(failures_in(lines))
    return next((failure for failure in failures if failure.has_detail), next(iter(failures), None))


def _with_roles(lines: Iterable[OutputLine]) -> Iterator[tuple[OutputLine, Role]]:
    """A linter's finding need have no word for an error. The pointer to its place gives it away."""
    for line, below in pairwise(chain(lines, [OutputLine(0, "")])):
        role = roles.role_of(line.text)
        is_pointed_at = below.number == line.number + 1 and roles.is_pointer(below.text)
        is_finding = role is Role.OTHER and is_pointed_at and not roles.is_remark(line.text)
        yield line, Role.DIAGNOSTIC if is_finding else role


def _ends(failure: ReportedFailure, role: Role, line: OutputLine, last_telling: int) -> bool:
    if role in (Role.PASSING, Role.TOTALS, Role.TITLE) or line.number > last_telling + _REACH:
        return True
    if role is Role.DIAGNOSTIC:
        return failure.title is None or roles.is_compiler_error(line.text)
    # Below a log's error line comes its exception. A second exception is a failure of its own.
    is_second = len(failure.messages) > 1 or roles.role_of(failure.headline.text) is Role.MESSAGE
    return role is Role.MESSAGE and failure.title is None and is_second and "Caused by" not in line.text


def _add_unknown_line(failure: ReportedFailure, line: OutputLine, previous: OutputLine) -> None:
    if roles.is_library(line.text):
        return
    if failure.messages[-1:] == [previous] and previous.text.endswith(":"):  # The colon announces it.
        _add(failure.messages, line)
    elif failure.title or line.text[:1].isspace():
        _add(failure.context, line)


def _is_under_a_label(failure: ReportedFailure, line: OutputLine, previous: OutputLine) -> bool:
    """Whether a line is indented below `Expected:`, or below YAML's `error: |` as in TAP's output."""
    labels = [message for message in failure.messages[-1:] if re.search(r": [|>]-?$", message.text)]
    if previous in failure.values:
        labels += [value for value in failure.values if re.search(r":(?: [|>]-?)?$", value.text)]
    if not labels or roles.names_a_place(line.text) or roles.is_library(line.text):
        return False
    return _indent(line.text) > _indent(max(labels).text)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _takes_place(failure: ReportedFailure, role: Role, line: OutputLine, last_telling: int) -> bool:
    """A test's places follow its title. A compiler's come at once, and later ones lead to its next error."""
    return failure.title is not None or role is not Role.OTHER or line.number <= last_telling + _CONTEXT_LINES


def _leading_to(line: OutputLine, role: Role, above: list[OutputLine]) -> list[OutputLine]:
    """The places printed before a failure: a traceback, a template's caller, or what a test logged."""
    near = [place for place in above if place.number >= line.number - _REACH]
    return near if role is Role.TITLE else near[-1:]


def _is_file_name(text: str) -> bool:
    """Linters head each file's findings with its name alone."""
    return re.fullmatch(r"[\w.:/\\@-]+\.\w{1,5}", text) is not None


def _add(lines: list[OutputLine], line: OutputLine) -> None:
    if len(lines) < _MOST_OF_A_KIND:
        lines.append(line)
