"""Gathers the lines of a command's output into failures, each with its name, message, values and place."""

import functools
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple

from msgspec import Struct, field

from ctxtop.core.base.decoding import clean

# What a line of a test run, a build or a log is for. The rules go by conventions that runners share.


class Role(Enum):
    PASSING = auto()
    """A test that passed, or one that starts. It ends the failure before it."""
    TITLE = auto()
    """Names a failed test."""
    DIAGNOSTIC = auto()
    """A failure in one line: a compiler's error, or a log's."""
    MESSAGE = auto()
    """An exception or an assertion, which belongs to the test named above it."""
    VALUE = auto()
    """What was expected, what came, or a line of their difference."""
    TOTALS = auto()
    NOISE = auto()
    OTHER = auto()


FAILURE_STARTS = (Role.TITLE, Role.DIAGNOSTIC, Role.MESSAGE)
HINTS = tuple(
    hint.encode()
    for hint in (
        *("err", "fail", "fatal", "panic", "exception", "traceback", "critical", "denied", "fault", "assert"),
        *("refused", "unable to", "timed out", "killed", "could not"),
        *("not ok", "not found", "no such", "undefined ref", "cannot", "difference (", "value is not"),
        *("--> ", "___", "✕", "✗", "✘", "✖", "×", "●"),
    )
)
"""Every failure has one of these in lower case, or a file's line and column, on one of its lines."""

# Patterns stay text until they are needed, since most commands that import this find no failure.
_ERROR_WORDS = (
    r"errors?|err!|fail(?:ed|ures?|s)?|fatal|panic(?:ked)?|exception|critical|denied|segmentation fault",
    r"(?:command |module |(?<=: ))not found|no such file|undefined reference|cannot find",
    r"connection (?:refused|timed out)|^(?:e: )?(?:unable to|could not)|^killed$",
)
# Not in a name or a path, and not in a count of none.
_ERROR_WORD = (
    rf"(?i:(?<![\w/.-])(?<![ (]0 )(?<!^0 )(?<!\bno )(?:{'|'.join(_ERROR_WORDS)})"
    r"(?![\w/-]|\.[a-z]|\"?[=:] ?(?:0|null|false)\b))"
)
_RULES = {
    Role.PASSING: (
        r"\s*(?:[✓✔√○↓] |ok\b|PASS\b|--- (?:PASS|SKIP)|=== (?:RUN|CONT|PAUSE|NAME)|Passed \S"
        r"|\[\s*(?:OK|RUN)\s*\]|\(pass\) |# Subtest: |(?:Compiling|Checking|Downloading|Downloaded) \S)"
        r"|.*(?:\.\.\.* ?(?:ok|ignored|skipped)|\b(?:PASSED|SKIPPED|XFAIL)\b.*|\bPassed +[\d.]+ sec"
        r"| OK +[\d.]+s|[|\[] ?(?:PASS|SKIP) ?[|\]])$"
    ),
    Role.TOTALS: (
        r"(?!.*(?:\w\.\w+:\d|Error:))(?:.{0,40}?\b\d+ (?:passed|(?:tests? )?failed|passing|failing|problems?"
        r"|errors?(?: in| gen| during|$)|failures?)\b"
        r"|.{0,12}Tests run: \d|Found \d+ errors?\b|# (?:pass|fail) \d+$|\s*\d+ errors?$|FAILED \(\w+=\d)"
    ),
    Role.NOISE: (
        r"[\W_]*$|(?i:[\W_]*(?:failures?|errors|failed tests?(?: \d+)?|fail|failing tests)[\W_]*$)"
        r"|\s*(?:\d+ *\||Hint: |Traceback|stack backtrace|\d+: [\w<].*::)"
        r"|\s*(?:duration_ms|type|failureType): "
        r"|(?:In file included|\s+) from |.*\bnote: (?:candidate|  |Some details|run with)"
    ),
    Role.TITLE: (
        r"\s*(?:[✕✗✘✖×●] (?!Console)|not ok\b|(?:--- )?FAIL(?:ED)?:?\s|\(fail\) |\[\s*(?:FAILED|FAIL)\s*\]"
        r"|_{3,} \S.* _{3,}$|---- \S+ stdout ----|\d+\) \S"
        r"|ERROR:? (?:\w+ \(|\S+\.py\b)|Failed \S+ \[|#\s+Failed test)"
        r"|.*(?:\.\.\. ?(?:FAILED|FAIL|ERROR)$|\S (?:FAILED|ERROR) *(?:\[ *\d+%\])?$"
        r"|<<< (?:FAILURE|ERROR)!|\*\*\*Failed)"
    ),
    Role.MESSAGE: (
        r"E {2,3}\S|\s*(?:Caused by: |Uncaught |Exception in thread \S+ )?[\w.$]*(?:Error|Exception)"
        r"(?: \[\w+\])?(?::\s|:?$)|.*\bpanicked at\b|\s*(?:Failure/Error:|assertion\b|expect\()"
        r"|\s*(?:Difference \(- actual|Value is not ).*:$"
    ),
    Role.VALUE: (
        r"(?i:[\s#E+-]*(?:expected|received|actual|got|want(?:ed)?|left|right|but was|found|required|symbol|"
        r"which is)\b[\w ]{0,16}:)|E  |\s*(?:[-+](?![-+])|> )|\s*\|.*[\^-] \w"
    ),
}
_COMPILER_ERROR = (
    r"\S.*?(?:[:(]\d+[:,\d]*\)?:?| -) (?:fatal )?error\b|\S+:\d+:\d+: (?!note|warning| )"
    r"|\s*\d+:\d+ +✖ "
)
# In running text, a noun such as "errors" may be part of a test's name. With a colon it is not.
_NOUN_IN_TEXT = r"(?<=[A-Za-z] )(?:[Ee]rrors?|[Ff]ail(?:ures?|s)?|[Ee]xception)\b(?! ?[:!(\[\d])"
_IGNORED = ("...ignoring", "(ignored)")
_WARNING = r"(?i:.{0,200}?\b(?:warning|note|info|debug)\b(?:\[[\w-]+\])?[:\] ])"

_PLACE = (
    r"""(?<![\w.@/\\-])[\w.@/\\<>~-]*\w\.[A-Za-z]\w{0,5}"""
    r"""(?::\d+(?::\d+)?|[(:]\[?\d+,\d+[)\]]|"?,? line \d+|:line \d+)"""
)
_LIBRARY = (
    r"node_modules|(?:site|dist)-packages|/lib/python\d|/usr/(?:local/)?(?:include|lib|go|share)\b|/rustc/"
    r"|\.cargo/|\.rustup/|/gems/|/pkg/mod/|/src/(?:runtime|testing)/|\bnode:|<frozen|/include/c\+\+|\bvendor/"
    r"|\bat (?:java|jdk|sun|junit|kotlin|org\.(?:junit|opentest4j|apache|gradle|assertj|hamcrest))\b"
)
_ONE_DIGIT = str.maketrans("23456789", "11111111")
_LOOKED_AT = 600


def role_of(line: str) -> Role:
    # The lines of a log differ mostly in their numbers, so most have been seen before.
    return _role(line[:_LOOKED_AT].translate(_ONE_DIGIT))


@functools.lru_cache(4096)
def _role(line: str) -> Role:
    for role, pattern in _RULES.items():
        if re.match(pattern, line):
            return role
    if re.match(_COMPILER_ERROR, line):
        return Role.DIAGNOSTIC
    word = re.search(_ERROR_WORD, line)
    warning = re.match(_WARNING, line)
    if word and not (warning and warning.end() <= word.start()):
        return Role.DIAGNOSTIC
    return Role.OTHER


def is_compiler_error(line: str) -> bool:
    return bool(re.match(_COMPILER_ERROR, line[:_LOOKED_AT]) or re.match(r"error(?:\[\w+\])?: ", line))


def only_mentions_an_error(line: str) -> bool:
    """Whether the line may be no failure at all, as with "Scenario: lists errors"."""
    return role_of(re.sub(_NOUN_IN_TEXT, "", line[:_LOOKED_AT])) is Role.OTHER


def opening_word(text: str) -> str:
    """The first word, after any time or counter."""
    word = re.search(r"[^\W\d_]{2,}", text)
    return word[0] if word else ""


def is_pointer(line: str) -> bool:
    """Whether the line only gives the place of the one above it: ` --> cart.py:1:8`."""
    return re.match(r"\s*--> \S+:\d", line) is not None


def is_remark(line: str) -> bool:
    """Whether the line calls itself less than an error."""
    return bool(re.match(_WARNING, line)) or line.startswith("help: ")


def error_position(line: str) -> int:
    """Where the part of a long line that matters starts."""
    found = re.search(_ERROR_WORD, line[:_LOOKED_AT])
    return found.start() if found else 0


def names_a_place(line: str) -> bool:
    """Whether the line names a file and a line of it."""
    return re.search(_PLACE, line[:_LOOKED_AT]) is not None


def is_library(line: str) -> bool:
    """Whether the place that a line names is in code that the person did not write."""
    return re.search(_LIBRARY, line) is not None


def without_places(line: str) -> str:
    return re.sub(_PLACE, "", line[:_LOOKED_AT])


# Gathering lines into failures.

# A failure's lines end this far from its last telling one, which lets a long traceback through.
_REACH = 60
_CONTEXT_LINES = 4
_MOST_OF_A_KIND = 12
_PARAGRAPH_LINES = 12  # How far above a failure its heading may be.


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
    around: list[OutputLine] = field(default_factory=list)
    """The lines above and below it in its paragraph, as they stand."""
    is_in_a_log: bool = False
    """Whether its paragraph is so long that the lines around it are about other things."""
    is_ignored: bool = False
    """Whether the program says that it went on regardless."""

    @property
    def headline(self) -> OutputLine:
        """The one line that best says what went wrong."""
        return next(filter(None, (*self.messages[-1:], *self.context[:1], self.title)))

    @property
    def is_vague(self) -> bool:
        """Whether it is known only by a word such as "failed", so the rules cannot tell its parts."""
        if self.title or self.values:
            return False
        texts = [message.text for message in self.messages]
        return not any(role_of(text) is Role.MESSAGE or is_compiler_error(text) for text in texts)

    @property
    def has_detail(self) -> bool:
        """False for a mere entry in a list of failed tests."""
        return bool(self.messages or self.values or any(place != self.title for place in self.places))


def failures_in(lines: Iterable[OutputLine]) -> Iterator[ReportedFailure]:
    """Failures in the order of the output, without those that the program says it ignored."""
    recent: deque[ReportedFailure] = deque()
    for failure in _gathered(lines):
        while recent and recent[0].headline.number < failure.headline.number - _PARAGRAPH_LINES:
            yield recent.popleft()
        if failure.is_ignored:
            # A step's own error comes just before its runner's report of it. Another report is another step.
            report = opening_word(failure.headline.text)
            while recent and opening_word(recent[-1].headline.text) != report:
                recent.pop()
        else:
            recent.append(failure)
    yield from recent


def _gathered(lines: Iterable[OutputLine]) -> Iterator[ReportedFailure]:
    """Lines that are far from any failure may be left out of `lines`."""
    current: ReportedFailure | None = None
    above: list[OutputLine] = []  # Places since the last failure's own, which may belong to the next.
    last_telling = 0
    previous = OutputLine(0, "")
    for line, role, paragraph in _with_paragraphs(_with_roles(lines)):
        if current and _ends(current, role, line, last_telling):
            yield current
            current = None
        if role in (Role.PASSING, Role.TOTALS):
            above = []
        elif role is not Role.NOISE:
            is_place = names_a_place(line.text)
            is_own_place = is_place and not is_library(line.text)
            if role in FAILURE_STARTS:
                if current is None:
                    current = _begin(paragraph, [] if is_own_place else _leading_to(line, role, above))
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
            if current and line.text.endswith(_IGNORED):
                current.is_ignored = True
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
        role = role_of(line.text)
        is_pointed_at = below.number == line.number + 1 and is_pointer(below.text)
        is_finding = role is Role.OTHER and is_pointed_at and not is_remark(line.text)
        yield line, Role.DIAGNOSTIC if is_finding else role


def _with_paragraphs(
    lines: Iterable[tuple[OutputLine, Role]],
) -> Iterator[tuple[OutputLine, Role, deque[OutputLine]]]:
    """Gives each line the last ones above it, back to an empty line, a rule or a test that passed."""
    paragraph: deque[OutputLine] = deque(maxlen=_PARAGRAPH_LINES + 1)
    for line, role in lines:
        if paragraph and paragraph[-1].number + 1 < line.number:
            paragraph.clear()
        yield line, role, paragraph
        if role in (Role.PASSING, Role.TOTALS) or (role is Role.NOISE and _is_break(line.text)):
            paragraph.clear()
        else:
            paragraph.append(line)


def _begin(paragraph: deque[OutputLine], places: list[OutputLine]) -> ReportedFailure:
    if len(paragraph) > _PARAGRAPH_LINES:
        return ReportedFailure(places=places, is_in_a_log=True)
    lines = list(paragraph)
    heading_and_nearest = sorted({*lines[:1], *lines[-_CONTEXT_LINES:]})
    return ReportedFailure(places=places, around=heading_and_nearest)


def _is_break(text: str) -> bool:
    """An empty line or a rule. One with scissors, as Meson draws, leads to the test's own output."""
    return re.fullmatch(r"[\W_]*", text) is not None and "✀" not in text


def _ends(failure: ReportedFailure, role: Role, line: OutputLine, last_telling: int) -> bool:
    if role in (Role.PASSING, Role.TOTALS, Role.TITLE) or line.number > last_telling + _REACH:
        return True
    if role is Role.NOISE:
        return bool(failure.around) and _is_break(line.text) and failure.is_vague
    if role is Role.DIAGNOSTIC:
        return failure.title is None or is_compiler_error(line.text)
    # Below a log's error line comes its exception. A second exception is a failure of its own.
    is_second = len(failure.messages) > 1 or role_of(failure.headline.text) is Role.MESSAGE
    return role is Role.MESSAGE and failure.title is None and is_second and "Caused by" not in line.text


def _add_unknown_line(failure: ReportedFailure, line: OutputLine, previous: OutputLine) -> None:
    if is_library(line.text):
        return
    if not failure.is_in_a_log:
        _add(failure.around, line)
    if failure.messages[-1:] == [previous] and previous.text.endswith(":"):  # The colon announces it.
        _add(failure.messages, line)
    elif failure.title or line.text[:1].isspace():
        _add(failure.context, line)


def _is_under_a_label(failure: ReportedFailure, line: OutputLine, previous: OutputLine) -> bool:
    """Whether a line is indented below `Expected:`, or below YAML's `error: |` as in TAP's output."""
    labels = [message for message in failure.messages[-1:] if re.search(r": [|>]-?$", message.text)]
    if previous in failure.values:
        labels += [value for value in failure.values if re.search(r":(?: [|>]-?)?$", value.text)]
    if not labels or names_a_place(line.text) or is_library(line.text):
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


# Picks the lines worth a close look out of an output of any size.

_PAGE_BYTES = 1 << 18
_LINES_BEFORE = 30
_LINES_AFTER = 60
_EDGE_LINES = 30
_TAIL_LINES = 10_000
# A log that is full of errors would take longer to sum up than to index. So after this many lines an error
# that differs from an earlier one only in its numbers is just counted, and later no error gets neighbours.
_CLOSELY_READ = 5000
_MOST_NEIGHBOURS = 30_000
_LINE_AND_COLUMN = re.compile(rb"\.[a-z]{1,6}:\d+:\d+: ")  # A linter's finding may have no other hint.
_WITH_DIGITS = re.compile(rb"\b[a-z]*+\d\w*+")


class Scan:
    """The lines in and around failures. Plain searches find those far sooner than the rules would."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._given = 0
        self._starts_failure: dict[bytes, bool] = {}
        self._neighbours_until = 0
        self.first: list[OutputLine] = []
        self.last: deque[OutputLine] = deque(maxlen=_EDGE_LINES)

    def __iter__(self) -> Iterator[OutputLine]:
        number = 1  # Of the page's first line.
        last_read = 0
        for page in self._pages():
            lines = page.removesuffix(b"\n").split(b"\n")
            wanted, read_to = self._wanted(page, lines, number)
            self._given += len(wanted)
            # A failure near the top of a page has neighbours on the page before.
            yield from (line for line in self.last if line.number > last_read and line.number in wanted)
            for place in sorted(wanted):
                if place > last_read and number <= place < number + len(lines):
                    yield _line(place, lines[place - number], wanted[place])
            last_read = max(last_read, min(read_to, number + len(lines) - 1))
            self.first = self.first or [
                _line(at, line) for at, line in enumerate(lines[:_EDGE_LINES], number)
            ]
            # A line that is longer than a page is known by its start.
            known = self.last[-1].number if self.last else 0
            ending = range(max(known + 1, number + len(lines) - _EDGE_LINES), number + len(lines))
            self.last.extend(_line(place, lines[place - number]) for place in ending)
            number += page.count(b"\n")

    def tail(self) -> list[OutputLine]:
        """Every line of an output of usual size, and the last ones of a larger."""
        lines: deque[tuple[int, bytes]] = deque(maxlen=_TAIL_LINES)
        number = 1
        for page in self._pages():
            numbered = enumerate(page.removesuffix(b"\n").split(b"\n"), number)
            if lines and lines[-1][0] == number:
                next(numbered)  # The rest of a line that is longer than a page.
            lines.extend(numbered)
            number += page.count(b"\n")
        return [_line(*line) for line in lines]

    def _wanted(self, page: bytes, lines: list[bytes], number: int) -> tuple[dict[int, int], int]:
        """The lines to read by number, each with how many it stands for, and the last line covered."""
        wanted = dict.fromkeys(range(number, self._neighbours_until + 1), 1)
        to_count: dict[int, bytes] = {}
        for at in _hinted_lines(page.lower()):
            shape = _WITH_DIGITS.sub(b"", lines[at][:300])
            is_new = shape not in self._starts_failure
            given = self._given + len(wanted)
            if is_new or given < _CLOSELY_READ:
                text = _line(0, lines[at]).text
                is_start = role_of(text) in FAILURE_STARTS
                self._starts_failure[shape] = is_start or is_pointer(text)
            if not self._starts_failure[shape]:
                continue
            if given < (_MOST_NEIGHBOURS if is_new else _CLOSELY_READ):
                start = max(number + at - _LINES_BEFORE, self._neighbours_until)
                self._neighbours_until = number + at + _LINES_AFTER
                wanted |= dict.fromkeys(range(start, self._neighbours_until + 1), 1)
            else:
                to_count[number + at] = shape
        stand_ins: dict[bytes, int] = {}
        for place in sorted(to_count.keys() - wanted.keys()):
            stand_in = stand_ins.setdefault(to_count[place], place)
            wanted[stand_in] = wanted.get(stand_in, 0) + 1
        if len(self._starts_failure) > _MOST_NEIGHBOURS:
            self._starts_failure.clear()
        return wanted, max([0, *wanted, *to_count])

    def _pages(self) -> Iterator[bytes]:
        self._output.seek(0)
        while page := self._output.read(_PAGE_BYTES):
            if 0 < (end := page.rfind(b"\n") + 1) < len(page):
                self._output.seek(end - len(page), os.SEEK_CUR)
                page = page[:end]
            yield page


def _hinted_lines(page: bytes) -> Iterator[int]:
    """The lines of a page that have one of the hints of a failure, counted from 0."""
    starts = set()
    for hint in HINTS:
        at = page.find(hint)
        while at >= 0:
            starts.add(page.rfind(b"\n", 0, at) + 1)
            end = page.find(b"\n", at)
            at = page.find(hint, end) if end >= 0 else -1
    starts.update(page.rfind(b"\n", 0, found.start()) + 1 for found in _LINE_AND_COLUMN.finditer(page))
    line = previous = 0
    for start in sorted(starts):
        line += page.count(b"\n", previous, start)
        previous = start
        yield line


def _line(number: int, data: bytes, repeats: int = 1) -> OutputLine:
    # A carriage return redraws a progress line, and only the last drawing stays on a screen.
    text = data.rstrip().rpartition(b"\r")[2][:4000].decode(errors="surrogateescape")
    return OutputLine(number, clean(text).rstrip(), repeats)
