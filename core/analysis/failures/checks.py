"""Whether a command that an agent ran was a check, such as tests or a build, and whether it passed."""

import posixpath
import re
from typing import Literal

from ctxtop.core.base.decoding import clean
from ctxtop.core.model.shell import parse_command, programs
from ctxtop.core.model.tools import Outcome, ToolUse
from ctxtop.core.session.session import Session, ToolRun

# Patterns stay text until they are needed: `status` imports this on every refresh.
_CHECK = (
    r"(?:\b|_)(?:tests?|spec|build|lint|check|vet|clippy|typecheck|verify|compile|e2e)(?:\b|_)"
    r"|^(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|tsc|mypy|pyright|eslint|make|ninja"
    r"|cmake|gcc|g\+\+|clang|javac|mvnw?|gradlew?|xcodebuild|golangci-lint)\b"
)
_FAILED = (
    r"(?m)\b[1-9]\d* (?:fail(?:ed|ing|ures?)?|errors?)\b|^(?:--- )?FAIL(?:ED)?\b|^# fail [1-9]"
    r"|^error(?:\[\w+\])?: |\berror TS\d|: error: "
)
# Where the exit code is hidden, as by a pipe into `tail`, only the output can tell.
_PROBABLY_FAILED = (
    r"(?m)^[^\w\n]*+[1-9]\d* issues?:|\bBUILD FAIL|\btask failed|\b(?:Failures|Errors|Failed): +[1-9]"
    r"|^\S*\(fail\) |\*\*\* .{0,300}Error \d|\b(?:exited with|exit) (?:code|status):? [1-9]"
    r"|^panic: |^npm (?:ERR!|error)"
)
_PASSED = (
    r"(?m)\b[1-9]\d* pass(?:ed|ing)?\b|\b0 (?:fail(?:ed|ures)?|issues|errors)\b|^# fail 0|^(?:\S+ )?ok\s"
    r"|^(?:--- )?PASS\b|^OK\b|\bBUILD SUCCESS|(?i:\b(?:checks|tests) passed|\bno issues\b)"
)
_COMMITS = r"(git|jj|hg) (commit|push)|gh pr (create|merge)|glab mr (create|merge)"
# The new commit, the range that was pushed, or the request's address.
_COMMITTED = r"(?m)^\[.+ [0-9a-f]{7,}\] |^ +(?:[0-9a-f]{7,}\.\.|[*+] ).* -> |^https://\S+/\d+$"
# With one of these, a program only says what it would do.
_REHEARSING = {"--version", "--help", "--dry-run", "--collect-only", "--list", "--listTests", "version"}
# A word with `/`, `::` or `.` inside it. Nothing backtracks, since an argument can be a whole script.
_TARGET = r"[^-\s\w]*+\w(?>\S*?(?:/|::|\.))[^\w\s]*+\w\S*+"
_LOOKED_AT = 20_000

CheckResult = Literal["passed", "failed", "unclear"]


def check_names(tool: ToolUse) -> list[str]:
    """The checks that a command runs, each by program and subcommand, such as `go test`."""
    names = parse_command(tool.command).names if tool.command else ()
    return [name for name in names if re.search(_CHECK, name) and not name.startswith("git ")]


def check_name(tool: ToolUse) -> str:
    """The last of them. Empty if the command is no check."""
    return next(reversed(check_names(tool)), "")


def has_committed(session: Session, run: ToolRun) -> bool:
    """Whether a command committed, pushed or merged the work, which settles what came before it."""
    command = parse_command(run.tool.command)
    commits = [name for name in command.names if re.fullmatch(_COMMITS, name)]
    if not commits or not run.results or run.failed:
        return False
    if _succeeded(session, run, commits) and not _REHEARSING & _arguments(run.tool):
        return True
    return "--dry-run" not in _arguments(run.tool) and bool(re.search(_COMMITTED, output_of(session, run)))


def check_result(session: Session, run: ToolRun) -> CheckResult | None:
    """How a command ended. None if it checked nothing, as when the person refused it.

    It has passed only if its exit code or its output says so.
    """
    outcomes = {session.reader.outcome(result) for result in run.results}
    if not outcomes or outcomes & {Outcome.REFUSED, Outcome.HOOK}:
        return None
    output = clean(output_of(session, run))
    checks = check_names(run.tool)
    if re.search(_FAILED, output):
        return "failed"
    if Outcome.FAILED in outcomes:
        # `pytest | grep FAILED` ends with 1 when all is well.
        names = [words[0] for words in programs(run.tool.command)]
        ends_in_search = names[-1:] in (["grep"], ["rg"])
        return "unclear" if checks and ends_in_search else "failed"
    if _REHEARSING & _arguments(run.tool) and not re.search(_PASSED, output):
        return None
    if _succeeded(session, run, checks):
        return "passed"
    if re.search(_PROBABLY_FAILED, output):
        return "failed"
    is_over = not session.reader.is_unfinished(run.results[-1])
    return "passed" if is_over and re.search(_PASSED, output) else "unclear"


def leaves_open(session: Session, later: ToolRun, failed: ToolRun) -> bool:
    """Whether a later run of the same check was of other files or tests than those that had failed."""
    before = _targets(failed.tool)
    after = _targets(later.tool)
    if not before < after:
        return False
    output = output_of(session, failed)
    return not any(posixpath.basename(target.rstrip("/.")) in output for target in after - before)


def _succeeded(session: Session, run: ToolRun, names: list[str]) -> bool:
    """Whether a line that did not fail has ended, with an exit code that speaks for all of these programs."""
    decisive = parse_command(run.tool.command).decisive
    return all(name in decisive for name in names) and not session.reader.is_unfinished(run.results[-1])


def _arguments(tool: ToolUse) -> set[str]:
    return {word for words in programs(tool.command) for word in words[1:]}


def _targets(tool: ToolUse) -> set[str]:
    """The files, folders and tests that a command names."""
    return {word for word in _arguments(tool) if re.fullmatch(_TARGET, word)}


def output_of(session: Session, run: ToolRun) -> str:
    """The end of what a command printed."""
    return "\n".join(session.reader.text(result) for result in run.results)[-_LOOKED_AT:]
