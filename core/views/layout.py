"""Findings in words and tables, composed once for both front ends."""

from collections.abc import Iterable, Sequence

from msgspec import Struct


class Section(Struct, frozen=True):
    """A title, a sentence or a cell that starts with ✓, ✗ or ! is good news, bad news or a warning."""

    title: str
    lines: tuple[str, ...] = ()
    """Sentences, to be wrapped."""
    headings: tuple[str, ...] = ()
    """One that starts with `>` aligns right. A narrow screen leaves out the last columns first."""
    rows: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that go under the table."""
    subjects: tuple[object, ...] = ()
    """What each row is about, such as a block or a call's number, so that the app can lead to it."""
    paste: str = ""
    """Text to copy. It comes last, and is shown as it is, since wrapping would change it."""


def table(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    *lines: str,
    most: int | None = None,
    notes: Iterable[str] = (),
    subjects: Iterable[object] = (),
) -> Section:
    every = tuple(map(tuple, rows))
    shown = every[:most]
    rest = [f"And {len(every) - len(shown):,} more."] if len(shown) < len(every) else []
    return Section(title, lines, tuple(headings), shown, (*rest, *notes), tuple(subjects)[:most])


def tick(good: bool) -> str:
    return "✓" if good else "✗"
