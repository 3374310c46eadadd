"""What `top` gives: every live session, most urgent first."""

from ctxtop.core.analysis.live.activity import State
from ctxtop.core.analysis.prices.money import money

__all__ = ["money", "state_words"]


def state_words(state: State, since: float | None, now: float, *, in_full: bool = False) -> str:
    """`waiting 3m`, or in full `waiting for you 3m`."""
    name = "waiting for you" if in_full and state is State.WAITING else str(state)
    return f"{name} {short_age(now - since)}".rstrip() if since else name


def short_age(seconds: float) -> str:
    """`3m`, `5h` or `12d`. Nothing for under a minute."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return ""
