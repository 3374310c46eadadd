"""The state that all tabs share: the session on screen, its selected call, and what is marked."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctxtop.core.analysis.export.items import ExportItem
    from ctxtop.core.model.records import Listing, Location, SubAgent
    from ctxtop.core.session.reconciler import Entry
    from ctxtop.core.session.session import Session

Exportable = dict[Hashable, Callable[[], Iterable["ExportItem"]]]
"""Things to export, each with the function that reads it. Those run in a worker."""


@dataclass
class SessionState:
    session: Session | None = None
    """It only grows. When the follower has to start over, this becomes another object."""
    calls: int = 0
    """How many calls the screen knows of. The ledger may be ahead of it."""
    revision: int = 0
    """Raised whenever the file has grown, even without a new call."""
    verdict: str = ""
    urgent: bool = False
    """The verdict is to do something."""
    pinned: int | None = None
    """The selected call; None while following the newest."""
    progress: float | None = 0.0
    """None once the file has been read to its end."""
    problem: str = ""
    subagents: list[SubAgent] = field(default_factory=list)
    parents: list[Location] = field(default_factory=list)
    """The way back from a sub-agent."""
    started: Listing | None = None
    """A newer session of the project."""

    @property
    def number(self) -> int:
        return min(self.pinned or self.calls, self.calls)

    @property
    def entry(self) -> Entry | None:
        return self.session.ledger.entries[self.number - 1] if self.session and self.number else None

    def reset(self, parents: list[Location]) -> None:
        self.session, self.calls, self.pinned, self.progress = None, 0, None, 0.0
        self.problem, self.verdict, self.subagents, self.parents = "", "", [], parents

    def select(self, number: int) -> None:
        self.pinned = None if number >= self.calls else max(1, number)


@dataclass
class Workspace:
    project: Path
    watched: SessionState = field(default_factory=SessionState)
    marked: Exportable = field(default_factory=dict)
    store_changes: int = 0
    last_path: str = ""

    def path_of(self, typed: str) -> Path:
        return self.project / os.path.expanduser(typed)

    def unmark_sources(self, labels: Collection[str]) -> None:
        """A source is marked under its label, and a hit under its address, which adds `:range`."""
        for key in list(self.marked):
            if isinstance(key, str) and (key in labels or key.rpartition(":")[0] in labels):
                del self.marked[key]
