"""When each block of a session was in the window, counting what has happened since the last call."""

from ctxtop.core.ledger.ledger import Ledger, Stay
from ctxtop.core.transcripts.records import Block, Step


def presence(ledger: Ledger, tip: Step, model: str) -> dict[Block, Stay]:
    """Oldest first. What came or went after the last call counts for the call still to be made."""
    stays, next_call = ledger.stays(), len(ledger.entries) + 1
    arriving, leaving = ledger.coming(tip, model)
    for block in leaving:
        if block in stays and stays[block].left is None:
            stays[block] = stays[block]._replace(left=next_call)
    return stays | {block: Stay(next_call, None, tokens) for block, tokens in arriving.items()}
