"""Findings in words and tables, composed once for both front ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Section:
    """All of its text is safe for a terminal, but may look like markup."""

    title: str
    lines: tuple[str, ...] = ()
    """Sentences, to be wrapped."""
    headings: tuple[str, ...] = ()
    """One that starts with `>` aligns right."""
    rows: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that go under the table."""


def table(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    *lines: str,
    most: int | None = None,
    notes: Iterable[str] = (),
) -> Section:
    every = tuple(map(tuple, rows))
    shown = every[:most]
    rest = [f"And {len(every) - len(shown):,} more."] if len(shown) < len(every) else []
    return Section(title, lines, tuple(headings), shown, (*rest, *notes))


def money(dollars: float | None, sign: str = "") -> str:
    """`sign` is `+` for a change. No price is a dash, never a zero."""
    if dollars is None:
        return "-"
    size = abs(dollars)
    if size < 0.00005:
        return "$0" if size < 1e-9 else "~$0"
    places = 2 if size >= 0.1 else 3 if size >= 0.01 else 4
    return f"{'-' if dollars < 0 else sign}${size:,.{places}f}"


def total(amounts: Iterable[float | None]) -> float | None:
    """Unknown if any part is."""
    result = 0.0
    for amount in amounts:
        if amount is None:
            return None
        result += amount
    return result
