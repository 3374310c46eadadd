"""An open session: a reader and the ledger that follows it."""

import gc
from collections.abc import Callable

from ctxtop.core.agents.reading.lines import Replaced
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.agents.registry import reader_for
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.records import Block, Location
from ctxtop.core.session.ledger import Ledger, Lifetime
from ctxtop.core.session.lifetimes import block_lifetimes


class Session:
    def __init__(self, location: Location) -> None:
        """Recognises the file but reads nothing yet."""
        self.location = location
        self.reader = reader_for(location.path)(location)
        self.ledger = Ledger()
        self._amendments = 0

    def advance(self) -> bool:
        """Take in one batch; False when nothing was new. `reader` and `ledger` may be new afterwards."""
        try:
            if not self.reader.advance():
                return False
        except Replaced:
            self.reader, self.ledger = reader_for(self.location.path)(self.location), Ledger()
            return True
        ledger = self.ledger if self.reader.amendments == self._amendments else Ledger()
        ledger.catch_up(self.reader.calls)
        self.ledger, self._amendments = ledger, self.reader.amendments
        return True

    @property
    def model(self) -> str:
        entries = self.ledger.entries
        return entries[-1].call.model if entries else self.reader.model

    def block_lifetimes(self) -> dict[Block, Lifetime]:
        """Every block that has been in the window or is about to be, with its latest stay."""
        return block_lifetimes(self.ledger, self.reader, self.model)

    def caveats(self) -> list[str]:
        """What could not be read, in words."""
        skipped = dict(self.reader.skipped)
        notes = [f"{plural(count, 'damaged record')} skipped"] if (count := skipped.pop(DAMAGED, 0)) else []
        if skipped:
            kinds = one_line(", ".join(skipped), 60)
            notes.append(f"{plural(sum(skipped.values()), 'unknown record')} skipped ({kinds})")
        if self.reader.gaps:
            notes.append(f"history missing in {plural(self.reader.gaps, 'place')}")
        if unreported := self.reader.unreported:
            notes.append(f"no provider usage for {plural(unreported, 'call')}, so the sizes are estimates")
        return notes


def load_session(location: Location, progress: Callable[[float], None] | None = None) -> Session:
    """Read a session to its end."""
    session = Session(location)
    # Loading makes many objects and no cycles, so the collector would only scan them over and over.
    collecting = gc.isenabled()
    gc.disable()
    try:
        while session.advance():
            if progress:
                progress(session.reader.progress)
    finally:
        if collecting:
            gc.enable()
    return session
