"""When each block of a session was in the window, counting what has happened since the last call."""

from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.model.records import Block
from ctxtop.core.session.ledger import Ledger, Lifetime


def block_lifetimes(ledger: Ledger, reader: Reader, model: str) -> dict[Block, Lifetime]:
    """What came or went after the last call counts for the call still to be made.

    A block that a compaction took before any call carried it enters and leaves at the same call.
    """
    stays, next_call = ledger.lifetimes(), len(ledger.entries) + 1
    arriving, leaving = ledger.coming(reader.tip, model)
    for block in leaving:
        if block in stays and stays[block].left is None:
            stays[block] = stays[block]._replace(left=next_call)
    stays |= {block: Lifetime(next_call, None, tokens) for block, tokens in arriving.items()}
    for compaction in reader.compactions:
        step, call = compaction.replaced, compaction.before_call
        while step and not step.seen:
            stays |= {block: Lifetime(call, call, 0) for block in step.blocks if block not in stays}
            step = step.parent
    return stays
