"""Whether the agent is at work after a call, and if it waits, what kind of break that is."""

import re

from ctxtop.core.analysis.advice.decision import Moment
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Outcome
from ctxtop.core.model.shell import parse_command
from ctxtop.core.session.session import Session, ToolRun

# Only the end of a turn says how it ended.
_RECENT_CALLS = 12
_COMMITS = re.compile(r"(git|jj|hg) (commit|push)|gh pr (create|merge)|glab mr (create|merge)")
_TESTS = re.compile(r"\b(tests?|(py|vi|c|unit|next)test|jest|mocha|rspec|phpunit|tox|nox)\b")
# A pipe to `tail` or `grep` hides the exit code, so the runner's own words count too.
_FAILURE = re.compile(
    r"\b[1-9]\d* (failed|failing|failures?)\b|^(--- )?FAIL(ED)?\b|test result: FAILED", re.M
)
_LOOKED_AT = 4000


def moment_at(session: Session, number: int | None = None) -> Moment:
    """After a call, or else as things stand."""
    entries = session.ledger.entries
    if number is None:
        is_waiting = session.reader.activity.state == "waiting"
    else:
        is_waiting = entries[number - 1].call.ends_turn
    return break_after(session, number or len(entries)) if is_waiting else "working"


def break_after(session: Session, number: int) -> Moment:
    """The kind of break that a turn which ends at this call leaves, by the last thing that it settled."""
    recent = session.ledger.entries[max(0, number - _RECENT_CALLS) : number]
    first = next((entry.number for entry in reversed(recent) if entry.call.after_prompt), recent[0].number)
    is_edited = False
    for run in reversed(session.tool_runs(first, number)):
        names = parse_command(run.tool.command).names if run.tool.command else ()
        is_commit = any(_COMMITS.fullmatch(name) for name in names)
        if is_commit or any(_TESTS.search(name) for name in names):
            outcome = _outcome(session, run)
            if outcome is Outcome.FAILED and not is_commit:
                return "failing"
            if outcome is Outcome.OK:
                return "waiting" if is_edited else "committed" if is_commit else "tests_passed"
        elif (todos := run.tool.todos) and not is_edited:
            states = {todo.status for todo in todos}
            if "completed" in states and "in_progress" not in states:
                return "todo_done"
        is_edited = is_edited or run.tool.writes
    return "waiting"


def _outcome(session: Session, run: ToolRun) -> Outcome | None:
    """None if there is no result to go by."""
    if not run.results:
        return None
    result = run.results[0]
    try:
        outcome = session.reader.outcome(result)
        is_hidden_failure = outcome is Outcome.OK and _FAILURE.search(
            session.reader.text(result)[-_LOOKED_AT:]
        )
    except CtxtopError:  # The file has been rewritten, and the session is about to be read again.
        return None
    return Outcome.FAILED if is_hidden_failure else outcome
