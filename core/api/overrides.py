"""Overriding a model's window and prices for one job."""

from ctxtop.core.session.overrides import NO_OVERRIDE, Override, parse_prices, parse_size

__all__ = ["Override", "parse_override"]


def parse_override(window: str | None = None, price: str | None = None) -> Override:
    """What `--window 1m` and `--price input=5,output=25` stand for, to pass to a function as `given`."""
    sized = NO_OVERRIDE if window is None else Override(window=parse_size(window, "--window"))
    return sized if price is None else sized.over(parse_prices(price))
