"""Moving counts towards what the provider measured, each within its counter's error."""

from collections.abc import Sequence

from msgspec import Struct

from ctxtop.core.model.records import THINKING, TOOL_CALLS, TOOL_RESULTS, Block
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
        most = self.tokens * 7 // 8
        return self.error if self.error < most else most


def estimate_for(block: Block, family: Family, factor: float = 1) -> Estimate:
    """A block's size by the best counter at hand. `factor` scales an estimate from the text's shape."""
    size, edges, bits, extra_bytes = block.shape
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
        a, b, c, d = family.weights
        tokens = (a * size + b * edges + c * bits + d * extra_bytes) * factor
        error = tokens * family.error + extra_bytes * _ERROR_PER_EXTRA_BYTE
    if block.category is TOOL_RESULTS:
        tokens += family.result_framing
    elif block.category is TOOL_CALLS:
        tokens += family.call_framing
    return Estimate(block, int(tokens) + 1, int(error) + FRAMING_ERROR, block.opaque)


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


def absorb(estimates: Sequence[Estimate], gap: int) -> int:
    """Spread as much of `gap` over the estimates as their errors allow, and return the rest."""
    room = [each.error for each in estimates] if gap > 0 else [each.max_shrink for each in estimates]
    amount, sign = min(abs(gap), sum(room)), 1 if gap > 0 else -1
    if amount:
        for each, share in zip(estimates, share_out(amount, room), strict=True):
            each.tokens += sign * share
    return gap - sign * amount


def enlarge(estimates: Sequence[Estimate], amount: int) -> int:
    """Give `amount` to opaque blocks, each up to its own bound, and return what none could take."""
    growing = list(estimates)
    while amount and growing:
        shares = share_out(amount, [each.tokens for each in growing])
        for each, share in zip(growing.copy(), shares, strict=True):
            most = each.block.most_tokens
            taken = min(share, max(0, most - each.tokens)) if most else share
            each.tokens += taken
            amount -= taken
            if taken < share:
                growing.remove(each)
    return amount


def fit_reply(reply: Sequence[Estimate], output_tokens: int) -> None:
    """Size a reply by its call's output tokens, hidden thinking included, unless they cannot be its size."""
    counted = error = thought = 0
    for each in reply:
        counted += each.tokens
        error += each.error
        if each.block.category is THINKING:
            thought += each.tokens
    if output_tokens < counted and _is_partial_output(output_tokens, counted, error):
        return
    only_thinking = thought and output_tokens > counted
    if only_thinking:
        amount, total = output_tokens - counted + thought, thought
    elif _holds_unstored_thinking(output_tokens, counted, len(reply)):
        return
    else:
        amount, total = output_tokens, counted
    most, running, given = _NEARLY_ALL * output_tokens, 0, 0
    for each in reply:
        tokens, is_thinking = each.tokens, each.block.category is THINKING
        if is_thinking or not only_thinking:  # `share_out`, written out because this runs for every call.
            running += tokens
            each.tokens = tokens = amount * running // total - given
            given += tokens
        # What is sent back is not quite what was written, and thinking least of all.
        if is_thinking:
            each.error, each.opaque = 4 + tokens // 10, False
        else:
            each.error = 4 + tokens // 50
        each.in_reply, each.measured = True, tokens >= most


def _is_partial_output(output_tokens: int, counted: int, error: int) -> bool:
    """Many transcripts record the output as it stood early in the stream: too little for the text."""
    return output_tokens < max(counted - error, counted / 8)


def _holds_unstored_thinking(output_tokens: int, counted: int, blocks: int) -> bool:
    """The output is too much for the text. The rest was not stored, and may not be sent back."""
    return output_tokens > counted * _MOST_OUTPUT_RATIO + 3 * FRAMING_ERROR * blocks


def mark_measured(estimates: Sequence[Estimate]) -> None:
    """Of the blocks that growth has sized, one that is nearly all of it has been measured."""
    total, largest = 0, None
    for each in estimates:
        if not each.in_reply:
            total += each.tokens
            if largest is None or each.tokens > largest.tokens:
                largest = each
    if largest and largest.tokens >= _NEARLY_ALL * total:
        largest.measured = True
