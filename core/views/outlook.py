"""The verdict and the room left, for a header or one row of a table."""

import time

from msgspec import Struct

from ctxtop.core.analysis.advice.decision import Decision, Situation, Verdict, decide
from ctxtop.core.analysis.advice.forecast import Forecast
from ctxtop.core.views import verdict as words


class Outlook(Struct, frozen=True):
    """A live one follows the clock, so it can be kept and shown again as the cache runs out."""

    forecast: Forecast
    situation: Situation
    is_live: bool
    """It is of the session as it stands, and not of a past call."""

    @property
    def window_tokens(self) -> int | None:
        return self.forecast.limits.window_tokens

    @property
    def compacts_at_tokens(self) -> int | None:
        return self.forecast.limits.compacts_at_tokens

    @property
    def calls_left_words(self) -> str:
        """`auto-compacts in ~6–21 calls`."""
        return words.calls_left_words(self.forecast.calls_left, compacts=self.forecast.compacts)

    @property
    def calls_left_short(self) -> str:
        """`~6–21 calls`."""
        return words.calls_left_short(self.forecast.calls_left)

    @property
    def decision(self) -> Decision:
        return decide(self.situation, self._now())

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def label(self) -> str:
        return words.verdict_label(self.verdict)

    @property
    def short_reason(self) -> str:
        return words.short_reason(self.decision)

    @property
    def reason(self) -> str:
        return words.reason(self.decision, self._now())

    @property
    def cache_words(self) -> str:
        """`2m left` or `cold`. Empty for a past call."""
        return words.cache_countdown(self.situation.cache_expires_at, time.time()) if self.is_live else ""

    def _now(self) -> float | None:
        return time.time() if self.is_live else None
