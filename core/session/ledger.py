"""Every call of a session, and the window as it stood at any of them."""

import bisect
import threading
from collections.abc import Iterator
from typing import NamedTuple

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Block, Call, Step
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.reconciler import Entry, Reconciler

_CHANGES_PER_CHECKPOINT = 200


class Lifetime(NamedTuple):
    """A block's time in the window: from call `entered` up to, but not including, call `left`."""

    entered: int
    left: int | None
    tokens: int


class Span(NamedTuple):
    """The calls that carried a block at one size. A block that is resized starts a new span."""

    block: Block
    tokens: int
    calls: range
    arrives: bool
    """The block was not in the call before."""
    leaves: bool
    """It is not in the call after."""


class Ledger:
    """Only ever grows, so one thread may read the entries that exist while another adds more."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        """The session's own calls. Call N is at N - 1."""
        self.peak = 0
        self.unreported = 0
        """Calls whose usage the transcript does not hold."""
        self.biggest_step: Entry | None = None
        """The call that grew most, the first aside."""
        self.reconciler = Reconciler()
        self.settled = 0
        """How many of the reader's calls it has taken in."""
        self.resumed_at = 0
        """If it started from saved figures, the last call of those."""
        self.model_peaks: dict[str, int] = {}
        self._after_inherited = False
        self._checkpoint_numbers = [0]
        self._checkpoints: list[dict[Block, int]] = [{}]
        """Copies of the window, made on the way to the calls that have been asked for."""
        self._lifetimes: dict[Block, Lifetime] = {}
        self._lifetimes_through = 0
        self._lock = threading.Lock()

    def resume(self, entries: list[Entry], reconciler: Reconciler, settled: int) -> None:
        """Start from saved entries. The reconciler holds the totals of the last one."""
        for entry in entries:
            self._append(entry)
        self.reconciler = reconciler
        self.settled = settled
        self.resumed_at = len(entries)

    def catch_up(self, calls: list[Call]) -> None:
        """Settle those of the reader's calls that are new."""
        for call in calls[self.settled :]:
            entry = self.reconciler.settle(call, len(self.entries) + 1)
            if not call.inherited:
                if self._after_inherited:
                    self._include_inherited_changes(entry)
                self._append(entry)
            self._after_inherited = call.inherited
        self.settled = len(calls)

    def _append(self, entry: Entry) -> None:
        call = entry.call
        if not call.usage.reported:
            self.unreported += 1
        if self.entries and entry.growth > (self.biggest_step.growth if self.biggest_step else 0):
            self.biggest_step = entry
        if call.usage.prompt > self.model_peaks.get(call.model, 0):
            self.model_peaks[call.model] = call.usage.prompt
            self.peak = max(self.peak, call.usage.prompt)
        entry.peak = self.peak
        entry.model_peak = self.model_peaks.get(call.model, 0)
        self.entries.append(entry)

    def _include_inherited_changes(self, entry: Entry) -> None:
        """Inherited calls have no entries, so the next call of the session's own carries their changes."""
        before = self.window(len(self.entries)) if self.entries else {}
        now = self.reconciler.window.sizes
        entry.entered = {block: tokens for block, tokens in now.items() if block not in before}
        entry.left = {block: tokens for block, tokens in before.items() if block not in now}
        entry.resized = {
            block: tokens for block, tokens in now.items() if before.get(block, tokens) != tokens
        }

    def entry(self, number: int) -> Entry:
        if not 1 <= number <= len(self.entries):
            raise CtxtopError(f"There is no call {number}: the session has {len(self.entries)}.")
        return self.entries[number - 1]

    def window(self, number: int) -> dict[Block, int]:
        """Each block in a call's prompt with its tokens, oldest first."""
        self.entry(number)
        with self._lock:
            index = bisect.bisect_right(self._checkpoint_numbers, number) - 1
            start = self._checkpoint_numbers[index]
            window = self._checkpoints[index].copy()
            changes = 0
            for entry in self.entries[start:number]:
                for block in entry.left:
                    del window[block]
                window.update(entry.resized)
                window.update(entry.entered)
                # Copying the window once it has changed by its own size keeps memory and look-ups linear.
                changes += 1 + len(entry.entered) + len(entry.left) + len(entry.resized)
                # Every walk counts from a checkpoint, so one can fall due only after the last.
                if changes > len(window) + _CHANGES_PER_CHECKPOINT:
                    self._checkpoints.append(window.copy())
                    self._checkpoint_numbers.append(entry.number)
                    changes = 0
        return window

    def spans(self, through: int | None = None) -> Iterator[Span]:
        """Every block with the calls that carried it, up to call `through`, in the order that spans end."""
        held: dict[Block, tuple[int, int, bool]] = {}  # Tokens, the span's first call, and `arrives`.
        entries = self.entries[:through]
        for entry in entries:
            now = entry.number
            for block in entry.left:
                tokens, since, arrives = held.pop(block)
                yield Span(block, tokens, range(since, now), arrives, leaves=True)
            for block, size in entry.resized.items():
                tokens, since, arrives = held[block]
                yield Span(block, tokens, range(since, now), arrives, leaves=False)
                held[block] = size, now, False
            for block, size in entry.entered.items():
                held[block] = size, now, True
        for block, (tokens, since, arrives) in held.items():
            yield Span(block, tokens, range(since, len(entries) + 1), arrives, leaves=False)

    def lifetimes(self) -> dict[Block, Lifetime]:
        """Every block that a call has carried, with its latest stay."""
        with self._lock:
            stays = self._lifetimes
            for entry in self.entries[self._lifetimes_through :]:
                for block, tokens in entry.entered.items():
                    stays[block] = Lifetime(entry.number, None, tokens)
                for block in entry.left:
                    if stay := stays.get(block):
                        stays[block] = stay._replace(left=entry.number)
                self._lifetimes_through = entry.number
            return stays.copy()

    def coming(self, tip: Step, model: str) -> tuple[dict[Block, int], list[Block]]:
        """What has arrived since the last call, with estimated tokens, and what has left since."""
        return self.reconciler.coming(tip, model)

    def basis(self, block: Block, model: str) -> Basis:
        if block in self.reconciler.window.measured:
            return Basis.MEASURED
        exact = block.counted is not None and not block.opaque and block.counted_for == family_of(model).name
        return Basis.COUNTED if exact else Basis.ESTIMATED
