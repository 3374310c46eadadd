"""What a session's compactions made it read again, and whether that has become a loop."""

from collections import Counter

from msgspec import Struct

from ctxtop.core.analysis.advice.decision import USUAL_REREAD_TOKENS
from ctxtop.core.analysis.advice.losses import read_again
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.session.session import Session

# A little re-reading follows most compactions. It is a loop when it keeps coming back, or is heavy.
_LOOP_ROUNDS = 5
_HEAVY_LOOP_ROUNDS = 3


class Rereading(Struct, frozen=True):
    compactions: int
    followed_by_rereads: int
    """How many of the compactions were."""
    calls_between: int
    """On average, from one compaction to the next."""
    reads: int
    tokens: int
    cost_usd: float | None
    """Of writing the text again and carrying it on."""
    files: tuple[tuple[str, int], ...]
    """Each with the number of compactions after which it was read again, most often first."""
    is_loop: bool


def find_rereading(session: Session, carrying: Carrying) -> Rereading | None:
    """The totals over every compaction up to the last call carried. None if there has been none."""
    starts = [compaction.before_call for compaction in session.compactions_before(carrying.number)]
    if not starts:
        return None
    rounds = [read_again(session, start, carrying.number) for start in dict.fromkeys(starts)]
    reads = [item for items in rounds for item in items]
    files = Counter(
        path
        for items in rounds
        for path in dict.fromkeys(
            read.path for item in items if item.block.tool for read in item.block.tool.files_read
        )
    )
    dollars = sum(carrying.blocks[item.block].dollars for item in reads if item.block in carrying.blocks)
    followed = sum(1 for items in rounds if items)
    tokens = sum(item.tokens for item in reads)
    least = _HEAVY_LOOP_ROUNDS if tokens >= 2 * USUAL_REREAD_TOKENS * len(starts) else _LOOP_ROUNDS
    return Rereading(
        compactions=len(starts),
        followed_by_rereads=followed,
        calls_between=round((starts[-1] - 1) / len(starts)),
        reads=len(reads),
        tokens=tokens,
        cost_usd=dollars if carrying.priced else None,
        files=tuple(files.most_common()),
        is_loop=followed >= least and followed * 2 > len(starts),
    )
