"""What `audit` finds."""

from typing import Literal

from msgspec import Struct

from ctxtop.core.base.document import Document

SearchResult = Literal["hits", "empty", "cut", "error"]
Reason = Literal[
    "bad_filter",
    "syntax",
    "case",
    "filter",
    "path",
    "ignored",
    "hidden",
    "multiline",
    "encoding",
    "changed",
    "cut",
    "absent",
    "unknown",
]
# `whole`: a run's output was short enough to come back as it was, so nothing was searched.
SearchOutcome = Literal["answered", "empty", "refused", "failed", "whole", "unanswered"]


class FileMatch(Struct, frozen=True):
    path: str
    """From the project's folder."""
    line: int | None = None
    """None for a file that was found by its name."""
    text: str = ""
    commit: str = ""
    """The commit that it was read from, where the file has changed since the search."""
    has_changed: bool = False
    """The file has been written since the search."""

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class FoundLater(Struct, frozen=True):
    """Where the agent came upon what it had searched for."""

    call: int
    path: str
    calls: int
    """How many calls that took."""
    tokens: int
    """How much the window grew meanwhile."""


class CheckedSearch(Struct, frozen=True, kw_only=True):
    call: int
    tool: str
    """The agent's name for it."""
    query: str
    where: str = ""
    """Its paths and filters."""
    result: SearchResult
    reason: Reason | None
    """None when it had hits."""
    flagged: bool
    """It could not have worked, or the model was misled by its reply."""
    cause: str = ""
    match: FileMatch | None = None
    """The first line that it missed."""
    retry: str = ""
    """A command for the project's folder that finds `match`, or else the search as it was meant."""
    found_later: FoundLater | None = None
    said_next: str = ""
    """What the model wrote when it had seen the reply."""
    tell_agent: str = ""
    """A sentence to paste to the agent."""
    notes: tuple[str, ...] = ()
    engine: str
    """`ctxtop` or `context-mode` for a search of an index. Else the program, or the agent."""
    route: str
    """`tool` or `shell` for a search of files."""
    reply: str
    outcome: SearchOutcome
    word: str = ""
    """For a search of an index: the rarest of the query's words that is known to exist, else its longest."""
    has_word: bool
    held_by: str = ""
    """Where else the word is, when the reply lacks it."""


class CheckedRun(Struct):
    """One of context-mode's runs of code. It shrank if output was stored or cut, and not sent whole."""

    call: int
    tool: str
    intent: str
    reply_bytes: int
    shrank: bool


class AuditedSubAgent(Struct):
    title: str
    session: str
    """What to give `audit` for this one alone."""
    searches: list[CheckedSearch]
    """Their calls are numbered in the sub-agent's own session."""


class AuditReport(Document, kw_only=True):
    searches: list[CheckedSearch]
    runs: list[CheckedRun]
    flagged: int
    """How many are flagged, with the sub-agents'."""
    runs_that_shrank: int
    notes: list[str]
    subagents: list[AuditedSubAgent]
    """Those that searched files."""
