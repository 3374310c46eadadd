"""Moving counts towards what the provider measured, each within its counter's error."""

from collections.abc import Sequence

from msgspec import Struct

from ctxtop.core.model.records import THINKING, TOOL_CALLS, TOOL_RESULTS, Block
from ctxtop.core.model.tokens.families import Family

_COUNTED_ERROR = 0.02
_IMAGE_ERROR = 0.5
# Estimates are at their worst outside ASCII, so each further byte of a character adds doubt.
_ERROR_PER_EXTRA_BYTE = 0.15
_FRAMING_DOUBT = 25
_NEARLY_ALL = 0.9


class Claim(Struct, eq=False, gc=False):
    """A block's tokens while a call is being settled, and how far they may move."""

    block: Block
    tokens: int
    slack: int
    opaque: bool = False
    """It may take any amount more."""
    settled: bool = False
    """Sized by the last call's output, not by this call's growth."""
    measured: bool = False

    @property
    def give(self) -> int:
        """How far it may shrink. However doubtful its count, a block is still there."""
        most = self.tokens * 7 // 8
        return self.slack if self.slack < most else most


def claim_for(block: Block, family: Family, factor: float) -> Claim:
    if block.counted is not None and block.counted_for == family.name:
        tokens: float = block.counted
        slack = tokens * _COUNTED_ERROR
    elif block.usual_tokens:
        tokens = slack = block.usual_tokens
    elif block.pixels:
        tokens = family.estimate_image(*block.pixels)
        slack = tokens * _IMAGE_ERROR
    else:
        tokens = family.estimate(block.shape) * factor
        slack = tokens * family.error + block.shape[3] * _ERROR_PER_EXTRA_BYTE
    if block.category is TOOL_RESULTS:
        tokens += family.result_framing
    elif block.category is TOOL_CALLS:
        tokens += family.call_framing
    return Claim(block, int(tokens) + 1, int(slack) + _FRAMING_DOUBT, block.opaque)


def share_out(amount: int, weights: Sequence[int]) -> list[int]:
    """Whole shares in proportion to the weights that add up exactly."""
    if len(weights) == 1:
        return [amount]
    total = sum(weights)
    if not total:
        weights, total = [1] * len(weights), len(weights)
    shares, running, given = [], 0, 0
    for weight in weights:
        running += weight
        due = amount * running // total
        shares.append(due - given)
        given = due
    return shares


def absorb(claims: Sequence[Claim], gap: int) -> int:
    """Spread as much of `gap` over the claims as their slack allows, and return the rest."""
    if gap > 0:
        room = [claim.slack for claim in claims]
        sign, amount = 1, min(gap, sum(room))
    else:
        room = [claim.give for claim in claims]
        sign, amount = -1, min(-gap, sum(room))
    if amount:
        for claim, share in zip(claims, share_out(amount, room), strict=True):
            claim.tokens += sign * share
    return gap - sign * amount


def enlarge(claims: Sequence[Claim], amount: int) -> None:
    for claim, share in zip(claims, share_out(amount, [claim.tokens for claim in claims]), strict=True):
        claim.tokens += share


def fit_reply(claims: Sequence[Claim], output_tokens: int) -> None:
    """A call's output tokens settle its reply, hidden thinking included."""
    counted = sum([claim.tokens for claim in claims])
    gap = output_tokens - counted
    # Old transcripts recorded the output of a stream's first event only.
    if not claims or -gap > counted // 2 + _FRAMING_DOUBT or output_tokens * 8 < counted:
        return
    thinking = [claim for claim in claims if claim.block.category is THINKING]
    if thinking and gap > 0:
        enlarge(thinking, gap)
    else:
        if gap > counted // 2 + 3 * _FRAMING_DOUBT * len(claims):
            return  # The output held thinking that was not stored, and may not be sent back.
        shares = share_out(output_tokens, [claim.tokens for claim in claims])
        for claim, tokens in zip(claims, shares, strict=True):
            claim.tokens = tokens
    for claim in claims:
        hidden = claim.block.category is THINKING
        claim.slack = 4 + claim.tokens // (10 if hidden else 50)
        claim.opaque = claim.opaque and not hidden
        claim.settled = True
    mark_measured(claims)


def mark_measured(claims: Sequence[Claim]) -> None:
    """Of claims whose sum was measured, one that is nearly all of it has been measured too."""
    most = _NEARLY_ALL * sum([claim.tokens for claim in claims])
    for claim in claims:
        claim.measured = claim.tokens >= most
