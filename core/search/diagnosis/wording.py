"""Phrases and fixes that several explanations share."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from ctxtop.core.base.text import one_line
from ctxtop.core.search.findings import Finding, FixAction, InFile, Stage

NO_FIX = "Nothing to fix."


def quoted(*words: str) -> str:
    return listed(f"“{one_line(word, 60)}”" for word in words)


def listed(items: Iterable[str]) -> str:
    *rest, last = list(items) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def short(label: str | Path) -> str:
    """A source as a person would name it: a file by its name, output by its label."""
    text = str(label)
    return one_line(text.rpartition("/")[2] if text.startswith("/") or ":/" in text else text, 60) or text


def command(*words: str | Path) -> str:
    return f"`{shlex.join(map(str, words))}`"


def on_line(word: str, in_file: InFile) -> str:
    return f"{quoted(word)} is on line {in_file.line:,} of {short(in_file.path)}"


def not_in_file(word: str, file: Path) -> Finding:
    cause = f"{quoted(word)} is not in {short(file)}."
    return Finding(Stage.ABSENT, "nowhere", cause, "Check the spelling and the file.")


def index_here(file: Path | None) -> tuple[str, FixAction | None]:
    """A `Finding`'s fix and action."""
    if file is None or not file.is_file():
        return (
            "Run the command again through `ctxtop run`, which keeps its output and cuts at the word.",
            None,
        )
    fix = f"Index it in ctxtop, which returns the line itself: {command('ctxtop', 'index', file)}."
    title = f"Index {short(file)} in ctxtop"
    return fix, FixAction("index", title, path=str(file), query="", session="", store=None)


def index_there(file: Path, database: Path) -> FixAction:
    title = f"Index {short(file)} in context-mode"
    return FixAction("index_context_mode", title, path=str(file), query="", session="", store=str(database))


def search_for(query: str, advice: str = "") -> tuple[str, FixAction]:
    """A `Finding`'s fix and action."""
    title = f"Search for {quoted(query)}"
    return advice or f"{title}.", FixAction("search", title, path=None, query=query, session="", store=None)
