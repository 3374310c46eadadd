"""What a line of a test run, a build or a log is for. The rules go by conventions that runners share."""

import functools
import re
from enum import Enum, auto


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
        *("not ok", "not found", "no such", "undefined ref", "cannot"),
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
        r"|.*(?:\.\.\.* ?(?:ok|ignored|skipped)|\b(?:PASSED|SKIPPED|XFAIL)\b.*|\bPassed +[\d.]+ sec)$"
    ),
    Role.TOTALS: (
        r"(?!.*(?:\w\.\w+:\d|Error:))(?:.{0,40}?\b\d+ (?:passed|failed|passing|failing|problems?"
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
    ),
    Role.VALUE: (
        r"(?i:[\s#E+-]*(?:expected|received|actual|got|want(?:ed)?|left|right|but was|found|required|symbol|"
        r"which is)\b[\w ]{0,16}:)|E  |\s*(?:[-+](?![-+])|> )|\s*\|.*[\^-] \w"
    ),
}
_COMPILER_ERROR = r"\S.*?(?:[:(]\d+[:,\d]*\)?:?| -) (?:fatal )?error\b|\S+:\d+:\d+: (?!note|warning| )"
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
