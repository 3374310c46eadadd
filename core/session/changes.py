"""Which blocks enter and leave on the way from one step of a transcript to another."""

from msgspec import Struct

from ctxtop.core.model.records import Block, Step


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
