"""Names that fit their place: paths lose their middle, never the file's name."""

import os
import re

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
    parts = _FOLDER.findall(path)
    if len(parts) < 2:
        return path
    gap = "…\\" if "/" not in path else "…/"
    shorter = [
        *(parts[0] + gap + "".join(parts[start:]) for start in range(2, len(parts))),
        gap + parts[-1],
    ]
    return next(
        (text for text in shorter if len(text) <= len(path) - excess), min(path, shorter[-1], key=len)
    )
