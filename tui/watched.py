"""The session on screen, and the call that is selected in it."""

from dataclasses import dataclass, field

from ctxtop.core.ledger.settler import Entry
from ctxtop.core.session import Session
from ctxtop.core.transcripts.records import Location, SubAgent


@dataclass
class Watched:
    session: Session | None = None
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

    @property
    def number(self) -> int:
        return min(self.pinned or self.calls, self.calls)

    @property
    def entry(self) -> Entry | None:
        # A reload swaps the ledger for an empty one before the screen hears of it.
        entries = self.session.ledger.entries if self.session else []
        return entries[self.number - 1] if 0 < self.number <= len(entries) else None

    def reset(self, parents: list[Location]) -> None:
        self.session, self.calls, self.pinned, self.progress = None, 0, None, 0.0
        self.problem, self.verdict, self.subagents, self.parents = "", "", [], parents

    def select(self, number: int) -> None:
        self.pinned = None if number >= self.calls else max(1, number)
