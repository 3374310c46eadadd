"""Moving counts towards what the provider measured, each within its counter's error."""

from collections.abc import Sequence

from msgspec import Struct

from ctxtop.core.model.records import THINKING, TOOL_CALLS, TOOL_RESULTS, Block, Category
from ctxtop.core.model.tokens.families import Family

_COUNTED_ERROR = 0.02
_IMAGE_ERROR = 0.5
# Estimates are at their worst outside ASCII, so each further byte of a character adds doubt.
_ERROR_PER_EXTRA_BYTE = 0.15
# Providers wrap each block in markup that they do not publish.
FRAMING_ERROR = 25
_NEARLY_ALL = 0.9
# Of 4,762 real replies with no thinking, the output was over 1.5 times our estimate in about 1 in 20.
_MOST_OUTPUT_RATIO = 1.5

_SYSTEM = Category.SYSTEM


class Estimate(Struct, eq=False, gc=False):
    """A block's tokens while a call is being settled, and how far they may move."""

    block: Block
    tokens: int
    error: int
    opaque: bool = False
    """Only usage can size it, so it may grow past its error."""
    in_reply: bool = False
    """Sized by the last call's output, not by this call's growth."""
    measured: bool = False

    @property
    def max_shrink(self) -> int:
        """How far it may shrink. However doubtful its count, a block is still there."""
        return min(self.error, self.tokens * 7 // 8)


def estimate_for(block: Block, family: Family, factor: float = 1) -> Estimate:
    """A block's size by the best counter at hand. `factor` scales an estimate from the text's shape."""
    category = block.category
    if block.counted is not None and block.counted_for == family.name:
        tokens: float = block.counted
        error = tokens * _COUNTED_ERROR
    elif block.usual_tokens:
        tokens = error = block.usual_tokens
    elif block.pixels:
        tokens = family.estimate_image(*block.pixels)
        error = tokens * _IMAGE_ERROR
    elif block.is_presumed:
        return Estimate(block, 0, 0, opaque=True)
    else:
        tokens = family.estimate(block.shape) * factor
        if category is _SYSTEM:
            tokens *= family.system_factor
        error = tokens * family.error + block.shape.extra_bytes * _ERROR_PER_EXTRA_BYTE
    if category is TOOL_RESULTS:
        tokens += family.result_framing
    elif category is TOOL_CALLS:
        tokens += family.call_framing
    return Estimate(block, int(tokens) + 1, int(error) + FRAMING_ERROR, block.opaque)


def share_out(amount: int, weights: Sequence[int]) -> list[int]:
    """Whole shares in proportion to the weights that add up exactly. With no weight, equal shares."""
    total = sum(weights)
    if not total:
        return share_out(amount, [1] * len(weights)) if weights else []
    shares = []
    weight_so_far = given = 0
    for weight in weights:
        weight_so_far += weight
        due = amount * weight_so_far // total
        shares.append(due - given)
        given = due
    return shares


def absorb(estimates: Sequence[Estimate], gap: int) -> int:
    """Spread as much of `gap` over the estimates as their errors allow, and return the rest."""
    if gap > 0:
        sign = 1
        room = [estimate.error for estimate in estimates]
    else:
        sign = -1
        room = [estimate.max_shrink for estimate in estimates]
    amount = min(abs(gap), sum(room))
    for estimate, share in zip(estimates, share_out(amount, room), strict=True):
        estimate.tokens += sign * share
    return gap - sign * amount


def enlarge(estimates: Sequence[Estimate], amount: int) -> int:
    """Give `amount` to opaque blocks, each up to its own bound, and return what none could take."""
    growing = estimates
    while amount and growing:
        shares = share_out(amount, [estimate.tokens for estimate in growing])
        with_room = []
        for estimate, share in zip(growing, shares, strict=True):
            bound = estimate.block.most_tokens
            taken = min(share, max(0, bound - estimate.tokens)) if bound else share
            estimate.tokens += taken
            amount -= taken
            if taken == share:
                with_room.append(estimate)
        growing = with_room
    return amount


def fit_reply(reply: Sequence[Estimate], output_tokens: int) -> None:
    """Size a reply by its call's output tokens, hidden thinking included, unless they cannot be its size."""
    counted = error = thought = 0
    for estimate in reply:
        counted += estimate.tokens
        error += estimate.error
        if estimate.block.category is THINKING:
            thought += estimate.tokens
    if output_tokens <= counted:
        if _is_partial_output(output_tokens, counted, error):
            return
        _scale_to(reply, output_tokens)
    elif thought:  # Thinking gets all that the visible text leaves.
        thinking = [estimate for estimate in reply if estimate.block.category is THINKING]
        _scale_to(thinking, output_tokens - counted + thought)
    elif _holds_unstored_thinking(output_tokens, counted, len(reply)):
        return
    else:
        _scale_to(reply, output_tokens)

    for estimate in reply:
        # What is sent back is not quite what was written, and thinking least of all.
        if estimate.block.category is THINKING:
            estimate.error = 4 + estimate.tokens // 10
            estimate.opaque = False
        else:
            estimate.error = 4 + estimate.tokens // 50
        estimate.in_reply = True
        estimate.measured = estimate.tokens >= _NEARLY_ALL * output_tokens


def _scale_to(estimates: Sequence[Estimate], total: int) -> None:
    if len(estimates) == 1:
        estimates[0].tokens = total
        return
    shares = share_out(total, [estimate.tokens for estimate in estimates])
    for estimate, share in zip(estimates, shares, strict=True):
        estimate.tokens = share


def _is_partial_output(output_tokens: int, counted: int, error: int) -> bool:
    """Many transcripts record the output as it stood early in the stream: too little for the text."""
    return output_tokens < counted - error or output_tokens < counted / 8


def _holds_unstored_thinking(output_tokens: int, counted: int, blocks: int) -> bool:
    """The output is too much for the text. The rest was not stored, and may not be sent back."""
    return output_tokens > counted * _MOST_OUTPUT_RATIO + 3 * FRAMING_ERROR * blocks


def mark_measured(estimates: Sequence[Estimate]) -> None:
    """Of the blocks that growth has sized, one that is nearly all of it has been measured."""
    total = 0
    largest = None
    for estimate in estimates:
        if not estimate.in_reply:
            total += estimate.tokens
            if largest is None or estimate.tokens > largest.tokens:
                largest = estimate
    if largest and largest.tokens >= _NEARLY_ALL * total:
        largest.measured = True
