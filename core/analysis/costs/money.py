"""Sums of dollars, any of which may be unknown."""

from collections.abc import Iterable


def money(dollars: float | None, sign: str = "") -> str:
    """`sign` is `+` for a change. No price is a dash, never a zero."""
    if dollars is None:
        return "-"
    size = abs(dollars)
    if size < 0.00005:
        return "$0" if size < 1e-9 else "~$0"
    places = 2
    if size < 0.1:
        places = 3 if size >= 0.01 else 4
    return f"{'-' if dollars < 0 else sign}${size:,.{places}f}"


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    result = 0.0
    for amount in amounts:
        if amount is None:
            return None
        result += amount
    return result
