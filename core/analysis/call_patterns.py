"""What a call did, as far as a bill cares: it only polled, it started a sub-agent, or it repeats itself."""

import re
from typing import Literal

from ctxtop.core.model.records import TOOL_CALLS, Call
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.session import Session

_SLEEP = re.compile(r"\s*(?:sleep|(?i:start-sleep))\s")
_POLLS_IN_A_ROW = 3
_LOOP_CALLS = 6
_LONGEST_LOOP = 2


def polled_with(call: Call) -> str:
    """The tool's name if all that a call does is wait for something, or sleep and look again. Else empty."""
    uses = _uses(call)
    if not uses or not all(use.polls or _SLEEP.match(use.command) for use in uses):
        return ""
    return uses[0].name if uses[0].polls else "sleep"


def delegates(call: Call) -> bool:
    return any(use.kind is ToolKind.SUBAGENT for use in _uses(call))


def _uses(call: Call) -> list[ToolUse]:
    tools = [block.tool for block in call.reply if block.category is TOOL_CALLS and block.tool]
    return [use for tool in tools for use in tool.inner or (tool,)]


def repetition(session: Session) -> Literal["polling", "looping", ""]:
    """A loop is one or two requests made again and again, with the same results each time."""
    entries = session.ledger.entries
    recent = [entry.call for entry in entries[-_POLLS_IN_A_ROW:]]
    if len(recent) == _POLLS_IN_A_ROW and all(map(polled_with, recent)):
        return "polling"
    if len(entries) <= _LOOP_CALLS or not all(entry.call.asks for entry in entries[-_LOOP_CALLS - 1 :]):
        return ""
    runs = session.tool_runs(len(entries) - _LOOP_CALLS, len(entries) - 1)
    different = {
        (run.tool.name, run.tool.subject, run.request.shape, *(block.shape for block in run.results))
        for run in runs
    }
    return "looping" if len(different) <= _LONGEST_LOOP else ""
