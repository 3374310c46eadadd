"""When each block of a session was in the window, counting what has happened since the last call."""

from ctxtop.core.ledger.ledger import Ledger, Stay
from ctxtop.core.transcripts.reader import Reader
from ctxtop.core.transcripts.records import Block


def presence(ledger: Ledger, reader: Reader, model: str) -> dict[Block, Stay]:
    """What came or went after the last call counts for the call still to be made.

    A block that a compaction took before any call carried it enters and leaves at the same call.
    """
    stays, next_call = ledger.stays(), len(ledger.entries) + 1
    arriving, leaving = ledger.coming(reader.tip, model)
    for block in leaving:
        if block in stays and stays[block].left is None:
            stays[block] = stays[block]._replace(left=next_call)
    stays |= {block: Stay(next_call, None, tokens) for block, tokens in arriving.items()}
    for compaction in reader.compactions:
        step, call = compaction.replaced, compaction.before_call
        while step and not step.seen:
            stays |= {block: Stay(call, call, 0) for block in step.blocks if block not in stays}
            step = step.parent
    return stays
