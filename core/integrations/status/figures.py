"""What the status line is made from: a session's figures, and what its agent says."""

import json
from typing import NamedTuple

from ctxtop.core.agents.claude_code.status_line import status_input
from ctxtop.core.agents.hooks.status_input import StatusInput
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.base.errors import CtxtopError


class StatusFigures(NamedTuple):
    """None of them depends on the time. The defaults are those of a session that has not started."""

    composition: dict[str, int]
    model: str = ""
    cwd: str = ""
    window_tokens: int | None = None
    other_window_tokens: int | None = None
    compacts_at_tokens: int | None = None
    is_estimate: bool = False
    """No call has seen this window, or the provider did not report its size."""
    just_compacted: bool = False
    compacts_within_turn: bool = True
    compactions: int = 0
    calls_left: CallsLeft | None = None
    situation: Situation | None = None
    """None before the session's own first call."""
    cost_usd: float | None = None
    """Worked out only when it will be shown."""


def read_status_input(data: bytes) -> StatusInput:
    """What an agent wrote to its status-line command."""
    if not data.strip():
        return StatusInput()
    try:
        values = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise CtxtopError(f"Standard input is not an agent's status-line JSON: {error}") from None
    if not isinstance(values, dict):
        raise CtxtopError("Standard input is not an agent's status-line JSON: it is not an object.")
    return status_input(values)
