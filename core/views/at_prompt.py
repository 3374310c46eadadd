"""What ctxtop says inside an agent. Most breaks need none of the tables, so those are imported on demand."""

from typing import TYPE_CHECKING

from ctxtop.core.agents.hooks.at_prompt import Key, PromptState
from ctxtop.core.analysis.advice.decision import Decision
from ctxtop.core.base.text import one_line, short_count
from ctxtop.core.integrations.hook.breaks import Obstacle, may_be_answered_by_digit
from ctxtop.core.views import verdict

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session

# The line above the prompt.


def offer(decision: Decision) -> tuple[str, ...]:
    """The verdict in ever shorter forms, so that the agent can fit it to its terminal as that changes."""
    forms = [verdict.headline(decision)]
    while (shorter := verdict.headline(decision, len(forms[-1]) - 1)) not in forms:
        forms.append(shorter)
    return tuple(forms)


def countdown(decision: Decision, seconds: int) -> tuple[str, ...]:
    start = f"Compacting in {seconds} s"
    return *(f"{start}. {form}" for form in offer(decision)), f"{start}: {verdict.short_reason(decision)}."


def keys(state: PromptState) -> tuple[Key, ...]:
    # A digit that answers the model must not start a compaction.
    digits = ("8", "9") if may_be_answered_by_digit(state.answer) else ("1", "2")
    compact, later = state.keys or digits
    return Key(compact, "Compact", "compact"), Key(later, "Later", "later")


# Messages.

HELP = (
    "/ctxtop shows what fills the window, and /ctxtop prompt, command or file groups it. "
    "It also takes compact, later, pause and resume."
)
COMPACTING = "Compacting with the brief."
COMPACTED = "Compacted with the brief."
NO_CALL = "The session has made no call yet."
BUSY = "The agent is at work. Compact when its turn has ended."
PAUSED = "Nothing is compacted unasked in this session, until /ctxtop resume."
RESUMED = "This session is compacted at good moments again."
NOT_AUTOMATIC = "Nothing is compacted unasked. `ctxtop install --auto-compact` turns that on."

_WAITS_FOR: dict[Obstacle, str] = {
    "working": "the agent is at work",
    "unfinished": "no turn has just run to its end",
    "question": "the agent has asked you something",
    "typing": "you are typing",
    "jobs": "a background job is running",
    "cold": "the cache has lapsed",
    "failing": "a command is still failing",
}


def advice_without_keys(decision: Decision) -> str:
    return f"ctxtop: {verdict.headline(decision)} Type /compact."


def put_off(tokens: int) -> str:
    return f"Put off until the window reaches {short_count(round(tokens, -3))}."


def compacting_unasked(decision: Decision) -> str:
    return f"Compacting unasked, with the brief. {verdict.headline(decision)}"


def compacted_unasked(decision: Decision) -> str:
    return f"Compacted unasked: {verdict.short_reason(decision)}. /ctxtop pause stops that for this session."


def not_compacted(error: str) -> str:
    return f"The session was not compacted: {one_line(error, 200)}"


def verdict_sentence(decision: Decision, now: float) -> str:
    return verdict.headline(decision) or f"Carry on. {verdict.reason(decision, now)}"


def left_to_the_person(obstacle: Obstacle | None) -> str:
    """Why `--auto-compact` has not acted. Empty if it is off, or nothing is in its way."""
    if obstacle == "paused":
        return PAUSED
    return f"Compacting is left to you, since {_WAITS_FOR[obstacle]}." if obstacle in _WAITS_FOR else ""


# The window, as plain text that fits on a screen.

_OVERVIEW_ROWS = 5
_LEAST_SHARE = 0.01
_GROUPING_ROWS = 15
_BAR_WIDTH = 12


def window_text(session: "Session", grouping: str, columns: int) -> str:
    """The largest parts of the window in the named grouping, or else by category, command and file."""
    from ctxtop.core.model.records import Category
    from ctxtop.core.session.breakdown import Grouping, group_window
    from ctxtop.core.views.layout import bar, fit_label
    from ctxtop.core.views.report import group_facts, group_label

    number = len(session.ledger.entries)
    if session.is_window_unseen:
        number += 1
        window = session.window_now()
    else:
        window = session.ledger.window(number)
    total = max(1, sum(window.values()))
    mark = "~" if session.is_window_unseen else ""
    lines = [f"{mark}{total:,} tokens are in the window. Its parts are estimated."]
    groupings = [Grouping(grouping)] if grouping else [Grouping.CATEGORY, Grouping.COMMAND, Grouping.FILE]
    for by in groupings:
        groups = group_window(session, number, window, by)
        if by is not Grouping.CATEGORY:
            groups = [group for group in groups if not isinstance(group.cause, Category)]
        if not grouping:
            groups = [group for group in groups if group.tokens >= total * _LEAST_SHARE]
        if groups:
            lines.append(f"By {by}")
        for group in groups[: _GROUPING_ROWS if grouping else _OVERVIEW_ROWS]:
            share = group.tokens / total
            start = f"{short_count(group.tokens):>7} {share:>4.0%} {bar(share, 1, _BAR_WIDTH):<{_BAR_WIDTH}} "
            facts = "" if by is Grouping.CATEGORY else group_facts(group, by)
            room = max(10, columns - len(start) - len(facts) - 2)
            lines.append(f"{start}{fit_label(group_label(session, group, by), room)}  {facts}".rstrip())
    return "\n".join(lines)
