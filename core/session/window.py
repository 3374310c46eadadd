"""The blocks in the window, and which enter and leave as the ledger moves from one call to the next."""

from collections.abc import Iterable

from msgspec import Struct

from ctxtop.core.model.fitting import Estimate
from ctxtop.core.model.records import THINKING, Block, Category, Step

# The blocks in the window while the ledger moves from one call to the next.


def composition_of(sizes: dict[Block, int]) -> dict[Category, int]:
    totals = dict.fromkeys(Category, 0)
    for block, tokens in sizes.items():
        totals[block.category] += tokens
    return totals


class Window:
    """Keeps the totals in step with the blocks, and notes each change since `start_call`."""

    def __init__(self) -> None:
        self.sizes: dict[Block, int] = {}
        """Oldest first."""
        self.totals = dict.fromkeys(Category, 0)
        self.total = 0
        self.thinking: list[Block] = []
        self.measured: set[Block] = set()
        """Blocks that usage alone has sized."""
        self.former_sizes: dict[Block, int] = {}
        """Of the blocks that have left."""
        self.start_call()

    def start_call(self) -> None:
        self.entered: dict[Block, int] = {}
        self.left: dict[Block, int] = {}
        self.resized: dict[Block, int] = {}

    def admit(self, estimates: Iterable[Estimate]) -> None:
        """A block that was taken out for this same call counts as resized."""
        for estimate in estimates:
            block = estimate.block
            tokens = estimate.tokens
            if not tokens:
                continue
            self.sizes[block] = tokens
            self.totals[block.category] += tokens
            self.total += tokens
            if block in self.left:
                del self.left[block]
                self.resized[block] = tokens
            else:
                self.entered[block] = tokens
            if estimate.measured:
                self.measured.add(block)
            if block.category is THINKING:
                self.thinking.append(block)

    def remove(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if tokens := self.sizes.pop(block, 0):
                self.totals[block.category] -= tokens
                self.total -= tokens
                self.former_sizes[block] = self.left[block] = tokens
                self.resized.pop(block, None)

    def resize(self, block: Block, tokens: int) -> None:
        """Change the size of a block that is in the window; 0 takes it out."""
        if not tokens:
            self.remove([block])
        elif change := tokens - self.sizes[block]:
            self.totals[block.category] += change
            self.total += change
            self.sizes[block] = self.resized[block] = tokens
            self.measured.discard(block)

    def shrink(self, blocks: Iterable[Block], most: int) -> int:
        """Take up to `most` tokens from these blocks, each whole before the next. Returns how many."""
        cuts = []  # Made afterwards, since `blocks` may be walking the window.
        taken = 0
        for block in blocks:
            if taken == most:
                break
            if cut := min(self.sizes.get(block, 0), most - taken):
                cuts.append((block, cut))
                taken += cut
        for block, cut in cuts:
            self.resize(block, self.sizes[block] - cut)
        return taken


# Which blocks enter and leave on the way from one step of a transcript to another.


class Changes(Struct, gc=False):
    entering: list[Block]
    leaving: list[Block]
    undone: list[Step]
    """Steps that a rewind or a compaction left behind."""
    restarted: bool
    """The two steps share no history."""


def changes_between(start: Step | None, end: Step) -> Changes:
    """Costs only the steps that differ: on an ordinary call, the one or two since the last."""
    if start is not None and end.parent is start and not end.drops:
        return Changes(end.blocks.copy(), [], [], False)
    undone, done, restarted = _path_between(start, end)
    arriving = [block for step in done for block in step.blocks]
    dropped = [block for step in done for block in step.drops]
    if not undone and not dropped:
        return Changes(arriving, [], undone, restarted)

    # Undoing a step takes out what it added, and brings back what it dropped.
    undone_blocks = dict.fromkeys(block for step in undone for block in step.blocks)
    undone_drops = dict.fromkeys(block for step in undone for block in step.drops)
    restored = [block for block in undone_drops if block not in undone_blocks]
    abandoned = dict.fromkeys(block for block in undone_blocks if block not in undone_drops)

    # An abandoned block that the new steps list again, as a compaction does, simply stays.
    listed = dict.fromkeys(restored + arriving)
    gone = set(dropped)
    entering = [block for block in listed if block not in abandoned and block not in gone]
    leaving = [block for block in abandoned if block not in listed] + dropped
    return Changes(entering, leaving, undone, restarted)


def _path_between(start: Step | None, end: Step) -> tuple[list[Step], list[Step], bool]:
    """The steps back from `start` to the last one shared, those on to `end`, and whether none is shared."""
    back: list[Step] = []
    onward: list[Step] = []
    old: Step | None = start
    new: Step | None = end
    while old is not new:
        if new and (old is None or new.depth >= old.depth):
            onward.append(new)
            new = new.parent
        elif old:
            back.append(old)
            old = old.parent
    return back, onward[::-1], new is None
