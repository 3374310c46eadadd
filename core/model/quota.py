"""What a plan's meter showed at one moment. The status line uses this, so it imports next to nothing."""

from typing import NamedTuple

FIVE_HOURS = 5 * 60
WEEK = 7 * 24 * 60


class QuotaReading(NamedTuple):
    time: float
    """When it was seen, as a Unix time."""
    window_minutes: int
    """The length of the limit's window. Plans give the same name to windows of different lengths."""
    used_percent: float
    resets_at: float | None = None
    limit: str = ""
    """Which allowance it is, where a model has one apart from the plan's main one."""
