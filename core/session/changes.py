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
    undone: list[Step] = []
    done: list[Step] = []
    old: Step | None = start
    new: Step | None = end
    while old is not new:
        if new and (old is None or new.depth >= old.depth):
            done.append(new)
            new = new.parent
        elif old:
            undone.append(old)
            old = old.parent
    done.reverse()
    arriving = [block for step in done for block in step.blocks]
    dropped = [block for step in done if step.drops for block in step.drops]
    if not undone and not dropped:
        return Changes(arriving, [], undone, new is None)

    abandoned = dict.fromkeys(block for step in undone for block in step.blocks)
    undropped = [block for step in undone for block in step.drops]
    restored = [block for block in undropped if block not in abandoned]
    for block in undropped:  # It has left already, so if it is listed again it enters again.
        abandoned.pop(block, None)
    listed = dict.fromkeys(restored + arriving)
    gone = set(dropped)
    entering = [block for block in listed if block not in abandoned and block not in gone]
    return Changes(
        entering, [block for block in abandoned if block not in listed] + dropped, undone, new is None
    )
