"""Every call of a session, and the window as it stood at any of them."""

import bisect
import threading
from collections.abc import Iterator
from typing import NamedTuple

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import NO_STEP, Block, Call, Step
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.reconciler import NO_BLOCKS, Entry, Reconciler

_CHANGES_PER_CHECKPOINT = 200
_NO_REPLY: list[Block] = []


class NotKept(Exception):
    """A session that keeps only figures was asked for something that only a whole read gives."""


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
        self._first_with_blocks = 0
        self._checkpoint_numbers = [0]
        self._checkpoints: list[dict[Block, int]] = [{}]
        """Copies of the window, made on the way to the calls that have been asked for."""
        self._lifetimes: dict[Block, Lifetime] = {}
        self._lifetimes_through = 0
        self._lock = threading.Lock()

    def resume(self, entries: list[Entry], reconciler: Reconciler, settled: int) -> None:
        """Start from the last of these entries, whose window the reconciler holds."""
        self.entries, self.reconciler, self.settled = entries, reconciler, settled
        self.resumed_at, self.peak = len(entries), entries[-1].peak
        self._start_at_last_call()

    def catch_up(self, calls: list[Call]) -> None:
        reconciler, entries = self.reconciler, self.entries
        for call in calls[self.settled :]:
            entry = reconciler.settle(call, len(entries) + 1)
            if call.inherited:
                self._after_inherited = True
                continue
            if self._after_inherited:
                self._include_inherited_changes(entry)
            if not call.usage.reported:
                self.unreported += 1
            if entries and entry.growth > (self.biggest_step.growth if self.biggest_step else 0):
                self.biggest_step = entry
            prompt, model_peak = call.usage.prompt, self.model_peaks.get(call.model, 0)
            if prompt > model_peak:
                self.model_peaks[call.model] = model_peak = prompt
                self.peak = max(self.peak, prompt)
            entry.peak, entry.model_peak = self.peak, model_peak
            entries.append(entry)
        self.settled = len(calls)

    def _include_inherited_changes(self, entry: Entry) -> None:
        """Inherited calls have no entries, so the next call of the session's own carries their changes."""
        before, now = self.window(len(self.entries)) if self.entries else {}, self.reconciler.window.sizes
        entry.entered = {block: tokens for block, tokens in now.items() if block not in before}
        entry.left = {block: tokens for block, tokens in before.items() if block not in now}
        entry.resized = {
            block: tokens for block, tokens in now.items() if before.get(block, tokens) != tokens
        }
        self._after_inherited = False

    def entry(self, number: int) -> Entry:
        if not 1 <= number <= len(self.entries):
            raise CtxtopError(f"There is no call {number}: the session has {len(self.entries)}.")
        return self.entries[number - 1]

    def window(self, number: int) -> dict[Block, int]:
        """Each block in a call's prompt with its tokens, oldest first."""
        self.entry(number)
        if number < self._first_with_blocks:
            raise NotKept
        with self._lock:
            index = bisect.bisect_right(self._checkpoint_numbers, number) - 1
            start, window = self._checkpoint_numbers[index], self._checkpoints[index].copy()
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

    def keep_only_figures(self) -> None:
        """Free the blocks of all calls but the last, whose totals stay."""
        if self._after_inherited:
            return
        for entry in self.entries[max(0, self._first_with_blocks - 1) : -1]:
            entry.entered = entry.left = entry.resized = NO_BLOCKS
            entry.call.saw, entry.call.reply = NO_STEP, _NO_REPLY
        self._start_at_last_call()
        self.reconciler.window.forget_former_blocks()

    def _start_at_last_call(self) -> None:
        self._first_with_blocks = len(self.entries)
        self._checkpoints, self._checkpoint_numbers = (
            [self.reconciler.window.sizes.copy()],
            [len(self.entries)],
        )

    def spans(self, through: int | None = None) -> Iterator[Span]:
        """Every block with the calls that carried it, up to call `through`, in the order that spans end."""
        if self._first_with_blocks:
            raise NotKept
        held: dict[Block, tuple[int, int, bool]] = {}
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
        if self._first_with_blocks:
            raise NotKept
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
