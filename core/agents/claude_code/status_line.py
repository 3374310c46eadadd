"""The JSON that Claude Code gives a status-line command. No other agent runs one."""

from typing import Any

from ctxtop.core.agents.hooks.status_input import Quota, StatusInput
from ctxtop.core.base.json_values import at
from ctxtop.core.model.quota import FIVE_HOURS, WEEK

_QUOTAS = {"five_hour": ("5h", FIVE_HOURS), "seven_day": ("7d", WEEK), "spend_limit": ("spend", None)}
_MARGIN = 4  # Two columns on each side.


def status_input(payload: dict[str, Any]) -> StatusInput:
    """A value of the wrong type counts as left out."""

    def text(*keys: str) -> str:
        return value if isinstance(value := at(payload, *keys), str) else ""

    def number(*keys: str) -> float | None:
        value = at(payload, *keys)
        return value if type(value) in (int, float) and 0 <= value < 1e12 else None

    quotas = (
        Quota(name, used, number("rate_limits", key, "resets_at"), minutes)
        for key, (name, minutes) in _QUOTAS.items()
        if (used := number("rate_limits", key, "used_percentage")) is not None
    )
    return StatusInput(
        given=payload,
        transcript=text("transcript_path"),
        project=text("workspace", "project_dir") or text("cwd"),
        model=text("model", "id"),
        model_title=text("model", "display_name"),
        window_tokens=int(number("context_window", "context_window_size") or 0),
        cache_expires_at=number("prompt_cache", "expires_at"),
        cost_usd=number("cost", "total_cost_usd"),
        quotas=tuple(quotas),
        agent="claude-code",
        margin=_MARGIN,
    )
