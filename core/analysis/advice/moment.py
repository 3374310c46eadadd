"""Whether the agent is at work after a call, and if it waits, what kind of break that is."""

from ctxtop.core.analysis.advice.decision import Moment
from ctxtop.core.analysis.failures.checks import check_name, check_result, has_committed, leaves_open
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.session.session import Session, ToolRun

# Only the end of a turn says how it ended.
_RECENT_CALLS = 12
_TEST_WORDS = ("test", "spec", "e2e", "jest", "mocha", "phpunit", "tox", "nox")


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
    try:
        return _last_settled(session, session.tool_runs(first, number))
    except CtxtopError:  # The file has been rewritten, and the session is about to be read again.
        return "waiting"


def _last_settled(session: Session, runs: list[ToolRun]) -> Moment:
    is_edited = is_mended = False
    for place, run in reversed(list(enumerate(runs))):
        check = check_name(run.tool)
        if has_committed(session, run):
            return "waiting" if is_edited else "committed"
        if check and (result := check_result(session, run)):
            if result == "failed":
                return "waiting" if is_mended else "failing"
            if any(word in check for word in _TEST_WORDS):
                is_sure = result == "passed" and not is_edited and not _is_partial(session, run, runs[:place])
                return "tests_passed" if is_sure else "waiting"
            is_mended = True
        elif (todos := run.tool.todos) and not is_edited:
            states = {todo.status for todo in todos}
            if "completed" in states and "in_progress" not in states:
                return "todo_done"
        is_edited = is_edited or run.tool.writes
    return "waiting"


def _is_partial(session: Session, passed: ToolRun, earlier: list[ToolRun]) -> bool:
    """Whether the run of the same tests before this one failed in a part that this one left out."""
    before = next((run for run in reversed(earlier) if check_name(run.tool) == check_name(passed.tool)), None)
    return (
        before is not None
        and check_result(session, before) == "failed"
        and leaves_open(session, passed, before)
    )
