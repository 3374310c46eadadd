"""Whether a command that an agent ran was a check, such as tests or a build, and whether it passed."""

import re

from ctxtop.core.model.shell import parse_command
from ctxtop.core.model.tools import Outcome, ToolUse
from ctxtop.core.session.session import Session, ToolRun

# Patterns stay text until they are needed: `status` imports this on every refresh.
_CHECK = (
    r"(?:\b|_)(?:tests?|spec|build|lint|check|vet|clippy|typecheck|verify|compile|e2e)(?:\b|_)"
    r"|^(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|tsc|mypy|pyright|eslint|make|ninja"
    r"|cmake|gcc|g\+\+|clang|javac|mvnw?|gradlew?|xcodebuild|golangci-lint)\b"
)
# A pipe into `tail` hides the exit code, so the totals have to tell.
_FAILED = (
    r"(?m)\b[1-9]\d* (?:failed|failing|errors?)\b|^(?:--- )?FAIL(?:ED)?\b"
    r"|^error(?:\[\w+\])?: |\berror TS\d|: error: "
)
_COMMITS = r"(git|jj|hg) (commit|push)|gh pr (create|merge)|glab mr (create|merge)"
_LOOKED_AT = 20_000


def check_names(tool: ToolUse) -> list[str]:
    """The checks that a command runs, each by program and subcommand, such as `go test`."""
    names = parse_command(tool.command).names if tool.command else ()
    return [name for name in names if re.search(_CHECK, name) and not name.startswith("git ")]


def check_name(tool: ToolUse) -> str:
    """The last of them. Empty if the command is no check."""
    return next(reversed(check_names(tool)), "")


def has_committed(run: ToolRun) -> bool:
    """Whether a command committed, pushed or merged the work, which settles what came before it."""
    names = parse_command(run.tool.command).names if run.tool.command else ()
    return any(re.fullmatch(_COMMITS, name) for name in names) and bool(run.results) and not run.failed


def check_failed(session: Session, run: ToolRun) -> bool | None:
    """None if the command never ran, as when the person refused it."""
    outcomes = {session.reader.outcome(result) for result in run.results}
    if not outcomes or outcomes & {Outcome.REFUSED, Outcome.HOOK}:
        return None
    return Outcome.FAILED in outcomes or bool(re.search(_FAILED, output_of(session, run)))


def output_of(session: Session, run: ToolRun) -> str:
    """The end of what a command printed."""
    return "\n".join(session.reader.text(result) for result in run.results)[-_LOOKED_AT:]
