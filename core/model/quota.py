"""What a plan's meter showed at one moment. The status line uses this, so it imports next to nothing."""

from typing import NamedTuple

FIVE_HOURS = 5 * 60
WEEK = 7 * 24 * 60
# As a Unix time, this is in 2096. A later one is damaged, or counts milliseconds.
LATEST_TIME = 4e9
_YEAR = 366 * 24 * 60
# A meter can pass 100, but not by this much.
_MOST_PERCENT = 10_000


class QuotaReading(NamedTuple):
    time: float
    """When it was seen, as a Unix time."""
    window_minutes: int
    """The length of the limit's window. Plans give the same name to windows of different lengths."""
    used_percent: float
    resets_at: float | None = None
    limit: str = ""
    """Which allowance it is, where a model has one apart from the plan's main one."""

    @property
    def is_plausible(self) -> bool:
        """Whether a meter could have shown it. Any other cannot be dated or added up."""
        return (
            0 <= self.time < LATEST_TIME
            and 0 < self.window_minutes <= _YEAR
            and 0 <= self.used_percent <= _MOST_PERCENT
            and (self.resets_at is None or 0 <= self.resets_at < LATEST_TIME)
        )
