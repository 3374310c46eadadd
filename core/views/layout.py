"""What both front ends draw: sections of words and tables, small charts, and names cut to fit."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from ctxtop.core.base.document import Document

# Findings in words and tables, composed once for both front ends.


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


# A result in both of its forms, worked out once.

Shown = TypeVar("Shown", bound=Document, covariant=True)


class Page(NamedTuple, Generic[Shown]):
    document: Shown
    sections: list[Section]
    """The same in sentences and tables. Their rows may lead to blocks, which a document cannot hold."""


# A bar made of characters, so that it fits in any table.

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bar(value: float, largest: float, width: int) -> str:
    """Solid for more, shaded for less."""
    cells = abs(value) / largest * width if largest else 0
    if value < 0:
        return "░" * round(cells)
    whole, eighths = divmod(round(cells * 8), 8)
    return ("█" * whole + _EIGHTHS[eighths]).rstrip()


# Names that fit their place: paths lose their middle, never the file's name.

_PATH = re.compile(r"(?<![^\s'\"=])[^\s'\"=]*[/\\][^\s'\"]*")
_FOLDER = re.compile(r"[/\\]*[^/\\]+[/\\]*")


def relative(label: str, folder: str) -> str:
    """The label with the paths in it given from `folder`."""
    folder = folder.rstrip("/\\")
    if len(folder) < 2:
        return label
    for start in (f"{folder}/", f"{folder}\\", folder.replace("\\", "/") + "/"):
        label = re.sub(rf"(?<![^\s'\"=]){re.escape(start)}(?=\S)", "", label)
    return label


def relative_to_home(folder: str) -> str:
    inside = relative(folder, os.path.expanduser("~"))
    return folder if inside == folder else os.path.join("~", inside)


def fit_label(label: str, width: int) -> str:
    """At most `width` characters. Folders go first, from the middle of the longest path; then the end."""
    if len(label) <= width:
        return label
    for path in sorted(_PATH.findall(label), key=len, reverse=True):
        if len(label) > width and _looks_like_path(path):
            label = label.replace(path, _without_middle(path, len(label) - width), 1)
    return label if len(label) <= width else label[: max(0, width - 1)] + "…"


def fit_path(path: str, width: int) -> str:
    """As `fit_label`, for a text that is all one path, spaces included."""
    if len(path) > width:
        path = _without_middle(path, len(path) - width)
    return path if len(path) <= width else "…" + path[len(path) - width + 1 :]


def _looks_like_path(word: str) -> bool:
    """Not a URL, nor a branch such as `origin/main`."""
    return "://" not in word and (len(_FOLDER.findall(word)) > 2 or "." in word)


def _without_middle(path: str, excess: int) -> str:
    parts: list[str] = _FOLDER.findall(path)
    if len(parts) < 2:
        return path
    gap = "…\\" if "/" not in path else "…/"
    shorter = [parts[0] + gap + "".join(parts[start:]) for start in range(2, len(parts))]
    shorter.append(gap + parts[-1])
    for text in shorter:
        if len(text) <= len(path) - excess:
            return text
    return min(path, shorter[-1], key=len)
