"""What an agent tells its status-line command. A cached status needs this and no other part of the agent."""

from typing import Any, NamedTuple


class Quota(NamedTuple):
    """How much of a plan's allowance for some period is used."""

    name: str
    used_percent: float
    resets_at: float | None
    window_minutes: int | None = None
    """The period's length, if it has a fixed one."""


class StatusInput(NamedTuple):
    """What an agent tells its status-line command. Whatever it leaves out is empty."""

    given: dict[str, Any] | None = None
    """All of it, for a format that names the agent's own fields."""
    transcript: str = ""
    project: str = ""
    model: str = ""
    model_title: str = ""
    window_tokens: int = 0
    """The model's limit."""
    cache_expires_at: float | None = None
    cost_usd: float | None = None
    quotas: tuple[Quota, ...] = ()
    agent: str = ""
    margin: int = 0
    """How many of the terminal's columns the agent keeps for itself."""
