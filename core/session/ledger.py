"""Every call of a session, and the window as it stood at any of them."""

import bisect
import threading
from typing import NamedTuple

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.fitting import claim_for
from ctxtop.core.model.records import Block, Call, Step
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.changes import changes_between
from ctxtop.core.session.reconciler import Entry, Reconciler

_CHANGES_PER_CHECKPOINT = 200


class Lifetime(NamedTuple):
    """A block's time in the window: from call `entered` up to, but not including, call `left`."""

    entered: int
    left: int | None
    tokens: int


class Ledger:
    """Only ever grows, so one thread may read the entries that exist while another adds more."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        """The session's own calls. Call N is at N - 1."""
        self.peak = 0
        self.biggest_step: Entry | None = None
        """The call that grew most, the first aside."""
        self._settler = Reconciler()
        self._settled = 0
        self._checkpoint_numbers: list[int] = []
        self._checkpoints: list[dict[Block, int]] = []
        self._changes_since_checkpoint = 0
        self._stays: dict[Block, Lifetime] = {}
        self._stays_through = 0
        self._stays_lock = threading.Lock()

    def catch_up(self, calls: list[Call]) -> None:
        settler, entries = self._settler, self.entries
        for call in calls[self._settled :]:
            entry = settler.settle(call, 0 if call.inherited else len(entries) + 1)
            if call.inherited:
                self._changes_since_checkpoint = 1 << 60  # No entry will carry this call's changes.
                continue
            # Copying the window once it has changed by its own size keeps memory and look-ups linear.
            self._changes_since_checkpoint += 1 + len(entry.entered) + len(entry.left) + len(entry.resized)
            if not entries or self._changes_since_checkpoint > len(settler.window) + _CHANGES_PER_CHECKPOINT:
                self._checkpoints.append(settler.window.copy())
                self._checkpoint_numbers.append(entry.number)
                self._changes_since_checkpoint = 0
            if entries and entry.growth > (self.biggest_step.growth if self.biggest_step else 0):
                self.biggest_step = entry
            entry.peak = self.peak = max(self.peak, call.usage.prompt)
            entries.append(entry)
        self._settled = len(calls)

    def entry(self, number: int) -> Entry:
        if not 1 <= number <= len(self.entries):
            raise CtxtopError(f"There is no call {number}: the session has {len(self.entries)}.")
        return self.entries[number - 1]

    def window(self, number: int) -> dict[Block, int]:
        """Each block in a call's prompt with its tokens, oldest first."""
        self.entry(number)
        index = bisect.bisect_right(self._checkpoint_numbers, number) - 1
        window = self._checkpoints[index].copy()
        for entry in self.entries[self._checkpoint_numbers[index] : number]:
            for block in entry.left:
                del window[block]
            window.update(entry.resized)
            window.update(entry.entered)
        return window

    def lifetimes(self) -> dict[Block, Lifetime]:
        """Every block that a call has carried, with its latest stay."""
        with self._stays_lock:
            stays = self._stays
            for entry in self.entries[self._stays_through :]:
                for block, tokens in (self.window(1) if entry.number == 1 else entry.entered).items():
                    stays[block] = Lifetime(entry.number, None, tokens)
                for block in entry.left:
                    if stay := stays.get(block):
                        stays[block] = stay._replace(left=entry.number)
                self._stays_through = entry.number
            return stays.copy()

    def coming(self, tip: Step, model: str) -> tuple[dict[Block, int], list[Block]]:
        """What has arrived since the last call, with estimated tokens, and what has left since."""
        changes = changes_between(self.entries[-1].call.saw if self.entries else None, tip)
        family, factor = family_of(model), self._settler.factor
        return {block: claim_for(block, family, factor).tokens for block in changes.entering}, changes.leaving

    def basis(self, block: Block, model: str) -> Basis:
        if block in self._settler.measured:
            return Basis.MEASURED
        exact = block.counted is not None and not block.opaque and block.counted_for == family_of(model).name
        return Basis.COUNTED if exact else Basis.ESTIMATED
