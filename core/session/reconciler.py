"""Settles one call after another, so that the blocks in each window add up to its prompt.

A block is sized once, when it enters, from the growth that the provider measured. See README.md here.
"""

from collections.abc import Collection

from msgspec import Struct

from ctxtop.core.model.fitting import (
    FRAMING_ERROR,
    Estimate,
    absorb,
    enlarge,
    estimate_for,
    fit_reply,
    mark_measured,
    share_out,
)
from ctxtop.core.model.records import (
    PREFIX_CATEGORIES,
    THINKING,
    TOOL_RESULTS,
    USER,
    Block,
    Call,
    Category,
    Prefix,
    Step,
)
from ctxtop.core.model.tokens.families import UNKNOWN, Family, family_of, forgets_thinking
from ctxtop.core.session.window import Changes, Window, changes_between, composition_of

UNRECORDED_PREFIX = Category.UNRECORDED_PREFIX
NO_BLOCKS: dict[Block, int] = {}
"""Shared by the many entries in which nothing left or was resized. Never changed."""

_NO_PREFIX = Prefix(complete=True)
# In 266 real sessions an unrecorded prefix was 21,000 to 50,000 tokens, but for one in ten at the ends.
_USUAL_PREFIX = 30_000
_LARGEST_PREFIX = 60_000
# Thinking is sized by subtraction, so it carries the error of the rest of its reply.
_THINKING_ERROR = 0.1
# Steps smaller than this are mostly framing, and say little about a tokenizer.
_CALIBRATING_TOKENS = 300
_EVICTION_ORDER = (TOOL_RESULTS, UNRECORDED_PREFIX)


class Entry(Struct, eq=False):
    """One call in the ledger: its totals, and how its window differs from the one before."""

    call: Call
    number: int
    """From 1."""
    growth: int
    composition: dict[Category, int]
    entered: dict[Block, int]
    left: dict[Block, int]
    resized: dict[Block, int]
    """Blocks that stayed, with their new sizes."""
    shortfall: int = 0
    """Tokens that left with no record of it. Which blocks they came from is inferred."""
    dropped_thinking: int = 0
    """The thinking that has left the prompt since the window last started afresh."""
    peak: int = 0
    """The largest prompt so far."""
    model_peak: int = 0
    """The largest prompt so far to this call's model."""

    @property
    def prefix_tokens(self) -> int:
        """What goes before the messages: the system prompt and tools, recorded or not."""
        return sum(self.composition[category] for category in PREFIX_CATEGORIES)

    @property
    def prompt_tokens(self) -> int:
        return self.call.usage.prompt

    @property
    def biggest_arrival(self) -> Block | None:
        return max(self.entered, key=self.entered.__getitem__, default=None)


class Reconciler:
    """Each method named for a rule is one row of the table in README.md, which has its evidence."""

    def __init__(self) -> None:
        self.window = Window()
        self.previous: Call | None = None
        self.family = UNKNOWN
        self.calibration = (0, 0)
        """For an unknown tokenizer: the measured and the estimated tokens of its results so far."""
        self.unrecorded = Block(UNRECORDED_PREFIX, "System prompt and tools that the agent does not record")
        self.textless: list[Block] = []
        """Unexplained blocks, and others that the transcript has no text for. Oldest first."""
        self.unchecked: list[Block] = []
        """Blocks that entered during calls with no usage."""
        self.prefix_is_guessed = False
        self.dropped_thinking = 0
        self._unexplained_at: dict[Step, list[Block]] = {}
        self._number = 0

    @property
    def factor(self) -> float:
        """What estimates are multiplied by."""
        measured, estimated = self.calibration
        return measured / estimated if estimated else 1

    def settle(self, call: Call, number: int) -> Entry:
        """Move the window on to a call, so that it adds up to the call's prompt."""
        window = self.window
        tokens_before = window.total
        self._number = number
        window.start_call()

        changes = changes_between(self.previous.saw if self.previous else None, call.saw)
        estimates = self._estimate_arrivals(changes, call)
        shortfall = 0
        if call.usage.reported or call.own_count is not None:
            if self.unchecked:
                estimates += self._reopen_unchecked(call)
            shortfall = self._close_gap(call, estimates, changes.restarted)
        else:
            self._count_prompt(call, estimates)
        if not call.usage.reported:
            for estimate in estimates:
                estimate.measured = False
        window.admit(estimates)

        if changes.restarted:
            self.dropped_thinking = 0
        elif window.left:
            self.dropped_thinking += composition_of(window.left)[THINKING]
        self.previous = call
        call.settled = True
        return Entry(
            call=call,
            number=number,
            growth=call.usage.prompt - tokens_before,
            composition=window.totals.copy(),
            entered=window.entered,
            left=window.left or NO_BLOCKS,
            resized=window.resized or NO_BLOCKS,
            shortfall=shortfall,
            dropped_thinking=self.dropped_thinking,
        )

    def _estimate_arrivals(self, changes: Changes, call: Call) -> list[Estimate]:
        """Take out what the transcript says has left, and size what enters, before the prompt is known."""
        previous = self.previous
        entering = changes.entering
        is_reshaped = previous is None or call.prefix is not previous.prefix or changes.undone
        if is_reshaped or changes.leaving:
            entering = self._apply_recorded_changes(changes, call)
        held = self.window.sizes
        entering = [block for block in dict.fromkeys(entering) if block not in held]
        family = family_of(call.model)
        resized = self._retokenize(family) if family is not self.family else []

        factor = self.factor
        estimates = [estimate_for(block, family, factor) for block in entering]
        if previous:
            self._size_reply_by_output(previous, estimates)
        if is_reshaped:
            self._recall_sizes(estimates)
        return estimates + resized

    def coming(self, tip: Step, model: str) -> tuple[dict[Block, int], list[Block]]:
        """What has arrived since the last call, with estimated tokens, and what has left since."""
        previous = self.previous
        family = family_of(model)
        changes = changes_between(previous.saw if previous else None, tip)
        estimates = [estimate_for(block, family, self.factor) for block in changes.entering]
        if previous:
            self._size_reply_by_output(previous, estimates)
        self._recall_sizes(estimates)
        unexplained = [block for step in changes.undone for block in self._unexplained_at.get(step, ())]
        return _sizes_of(estimates), changes.leaving + unexplained

    def next_window(self, tip: Step, prefix: Prefix, model: str) -> dict[Block, int]:
        """The window that a call made now would see, oldest first."""
        arriving, leaving = self.coming(tip, model)
        sizes = self.window.sizes.copy()
        front: list[Estimate] = []
        if prefix is not self._last_prefix:  # It has changed, or a summarising call went without it.
            leaving += self._dropped_from_prefix(prefix)
            added = [block for block in self._blocks_of(prefix) if block not in sizes]
            front = [estimate_for(block, family_of(model), self.factor) for block in added]
            self._recall_sizes(front)
        for block in leaving:
            sizes.pop(block, None)
        return _sizes_of(front) | sizes | arriving

    # What the transcript records.

    @property
    def _last_prefix(self) -> Prefix:
        return self.previous.prefix if self.previous else _NO_PREFIX

    def _blocks_of(self, prefix: Prefix) -> tuple[Block, ...]:
        return prefix.blocks if prefix.complete else (*prefix.blocks, self.unrecorded)

    def _dropped_from_prefix(self, prefix: Prefix) -> list[Block]:
        """The blocks of the last call's prefix that this one lacks."""
        kept = set(self._blocks_of(prefix))
        return [block for block in self._blocks_of(self._last_prefix) if block not in kept]

    def _apply_recorded_changes(self, changes: Changes, call: Call) -> list[Block]:
        """Remove what the transcript says has left, and return what is to enter."""
        self.window.remove(changes.leaving)
        for step in changes.undone:
            self.window.remove(self._unexplained_at.pop(step, ()))
        if call.prefix is self._last_prefix and not changes.restarted:
            return changes.entering
        self.window.remove(self._dropped_from_prefix(call.prefix))
        return [*self._blocks_of(call.prefix), *changes.entering]

    def _size_reply_by_output(self, call: Call, estimates: list[Estimate]) -> None:
        """A reply is as large as its call's output."""
        blocks = call.reply
        if reply := [estimate for estimate in estimates if estimate.block in blocks]:
            fit_reply(reply, call.usage.output - call.usage.discarded)

    def _recall_sizes(self, estimates: list[Estimate]) -> None:
        """A block that comes back is the size that it was."""
        for estimate in estimates:
            if tokens := self.window.former_sizes.get(estimate.block):
                estimate.tokens = tokens
                estimate.error = tokens // 50
                estimate.opaque = False
            elif estimate.block is self.unrecorded:
                estimate.tokens = estimate.error = 0
                estimate.opaque = True

    def _retokenize(self, family: Family) -> list[Estimate]:
        """Another tokenizer counts the same window differently, so all of it is sized again."""
        window = self.window
        old_family = self.family
        self.family = family
        self.calibration = (0, 0)

        def ratio_for(blocks: Collection[Block]) -> float:
            new = sum(family.estimate(block.shape) for block in blocks)
            old = sum(old_family.estimate(block.shape) for block in blocks)
            return (new + 1) / (old + 1)

        overall = ratio_for(window.sizes)
        estimates = []
        for block, old_tokens in window.sizes.items():
            tokens = old_tokens * (ratio_for([block]) if block.size else overall)
            estimates.append(Estimate(block, int(tokens) + 1, int(tokens * family.error)))
        window.remove(list(window.sizes))
        window.measured.clear()
        window.former_sizes.clear()
        return estimates

    # Calls with no usage.

    def _count_prompt(self, call: Call, estimates: list[Estimate]) -> None:
        """With no usage on record, the prompt is what the transcript holds."""
        if self._thinking_is_due_to_leave(call, estimates):
            self._forget_thinking(estimates)
        call.usage.prompt = self.window.total + sum([estimate.tokens for estimate in estimates])
        self.unchecked += [estimate.block for estimate in estimates]
        if not call.usage.prompt:
            call.usage.prompt = 1
            self._add_unexplained(call, estimates, 1, "Arrived with no record")

    def _thinking_is_due_to_leave(self, call: Call, estimates: list[Estimate]) -> bool:
        """It goes by the model's habit, unless the measured calls so far show none of it leaving."""
        previous = self.previous
        if previous is None or (previous.usage.reported and not self.dropped_thinking):
            return False
        # A turn that has ended goes on only by a message in the person's name, whoever wrote it.
        is_new_turn = previous.ends_turn or any(estimate.block.category is USER for estimate in estimates)
        return is_new_turn and forgets_thinking(call.model)

    def _forget_thinking(self, estimates: list[Estimate]) -> None:
        self.window.remove(self.window.thinking)
        self.window.thinking.clear()
        _drop_thinking(estimates)

    def _reopen_unchecked(self, call: Call) -> list[Estimate]:
        """The first usage after calls with none corrects what was only counted during them."""
        window = self.window
        estimates = []
        for block in dict.fromkeys(self.unchecked):
            if tokens := window.sizes.get(block):
                error = estimate_for(block, self.family).error
                estimates.append(Estimate(block, tokens, error, block.opaque))
            elif block is self.unrecorded and not call.prefix.complete:
                estimates.append(Estimate(block, 0, 0, opaque=True))
        window.remove(self.unchecked)
        self.unchecked = []
        return estimates

    # The difference between the prompt and the counts.

    def _close_gap(self, call: Call, estimates: list[Estimate], restarted: bool) -> int:
        """Make the window add up to the prompt. Returns the tokens that left with no record."""
        gap = call.usage.prompt - self.window.total
        error = thinking = 0
        new_turn = has_opaque = False
        for estimate in estimates:
            gap -= estimate.tokens
            error += estimate.error
            has_opaque |= estimate.opaque
            if estimate.block.category is THINKING:
                thinking += estimate.tokens
            elif estimate.block.category is USER:
                new_turn = True
        if new_turn or gap < -error:
            held = thinking + self.window.totals[THINKING]
            if held and self._all_thinking_left(call, gap, held, error, new_turn):
                gap += held
                self._forget_thinking(estimates)
            elif self._reply_thinking_left(gap, thinking, error):
                gap += thinking
                _drop_thinking(estimates)
        if _has_new_prefix(call) or (restarted and self.prefix_is_guessed):
            gap = self._remeasure_prefix(call, gap, error)
        if has_opaque:
            self.textless += [estimate.block for estimate in estimates if _is_textless(estimate)]
        if gap > 0:
            self._place_surplus(call, estimates, gap)
            return 0
        return self._place_shortfall(estimates, gap, restarted)

    def _all_thinking_left(self, call: Call, gap: int, held: int, error: int, new_turn: bool) -> bool:
        """Whether the prompt's size says that all `held` tokens of thinking have left."""
        if not new_turn:  # It takes a fall of just that size.
            return abs(gap + held) < error + held * _THINKING_ERROR
        if forgets_thinking(call.model):  # It stayed only if the prompt plainly still has it.
            return abs(gap) > error or held < 2 * error
        return gap < -error and -gap > held / 2

    def _reply_thinking_left(self, gap: int, thinking: int, error: int) -> bool:
        """Whether the prompt is short by the last reply's thinking alone, which was then not sent back."""
        return gap < -error and abs(gap + thinking) < error + thinking * _THINKING_ERROR

    def _remeasure_prefix(self, call: Call, gap: int, error: int) -> int:
        """An unrecorded prefix that is known to have changed takes the surplus. Returns the rest."""
        tokens = self.window.sizes.get(self.unrecorded)
        most = _LARGEST_PREFIX
        if not _has_new_prefix(call):  # After a compaction the cache holds the prefix, and nothing else.
            self.prefix_is_guessed = False
            most = min(call.usage.cache_read, most)
        if not tokens or gap <= error:
            return gap
        change = min(gap, max(0, most - tokens))
        self.window.resize(self.unrecorded, tokens + change)
        return gap - change

    def _place_surplus(self, call: Call, estimates: list[Estimate], gap: int) -> None:
        """It goes to a new unrecorded prefix, or else to opaque blocks and then within the counts' errors."""
        if opaque := [estimate for estimate in estimates if estimate.opaque]:
            prefix = next((estimate for estimate in opaque if estimate.block is self.unrecorded), None)
            if prefix and call.after_gap and gap > _LARGEST_PREFIX:
                self._split_missing_history(call, estimates, prefix, gap)
                return
            if prefix:
                prefix.tokens = gap
                return
            gap = enlarge(opaque, gap)
        if gap and (unexplained := self._fit(estimates, gap)):
            self._add_unexplained(call, estimates, unexplained, "Arrived with no record")

    def _split_missing_history(
        self, call: Call, estimates: list[Estimate], prefix: Estimate, gap: int
    ) -> None:
        """A file that starts in mid-session lacks more than the prefix, which is given its usual size."""
        prefix.tokens = _USUAL_PREFIX
        self.prefix_is_guessed = True
        self._add_unexplained(call, estimates, gap - _USUAL_PREFIX, "History that the file does not hold")

    def _fit(self, estimates: list[Estimate], gap: int) -> int:
        """Move counts within their errors. If that closes the gap, the step has measured them."""
        if self.family is UNKNOWN:
            results = [estimate for estimate in estimates if estimate.block.category is TOOL_RESULTS]
            self._calibrate(sum(estimate.tokens for estimate in results), gap)
        if abs(gap) > 2 * sum([estimate.error for estimate in estimates]):
            return gap  # Something else came or went, so the growth says nothing of these counts.
        rest = absorb(estimates, gap)
        if not rest:
            mark_measured(estimates)
        return rest

    def _calibrate(self, estimated: int, gap: int) -> None:
        """An unknown tokenizer is learnt from steps that are mostly tool results."""
        if estimated > _CALIBRATING_TOKENS and -estimated / 2 < gap < estimated:
            measured_so_far, estimated_so_far = self.calibration
            unscaled = round(estimated / self.factor)
            self.calibration = measured_so_far + estimated + gap, estimated_so_far + unscaled

    def _add_unexplained(self, call: Call, estimates: list[Estimate], tokens: int, what: str) -> None:
        block = Block(Category.UNEXPLAINED, f"{what}, by call {self._number}")
        estimates.append(Estimate(block, tokens, 0))
        self.textless.append(block)
        self._unexplained_at.setdefault(call.saw, []).append(block)

    def _place_shortfall(self, estimates: list[Estimate], gap: int, restarted: bool) -> int:
        """Take a negative gap out of the window. Returns the tokens that left with no record."""
        if -gap > sum([estimate.max_shrink for estimate in estimates]):
            gap += self._take_back_textless(-gap)
            if restarted:
                gap += self._shrink_prefix(-gap)
        shortfall = -self._fit(estimates, gap)
        if shortfall and not self._cut_largest_arrival(estimates, shortfall):
            evicted = self._evict_oldest(shortfall)
            if evicted < shortfall:
                self._scale_down(estimates, shortfall - evicted)
        return shortfall if shortfall > FRAMING_ERROR else 0

    def _take_back_textless(self, missing: int) -> int:
        """What arrived with no text on record is the likeliest to have left with no record, newest first."""
        taken = self.window.shrink(reversed(self.textless), missing)
        while self.textless and self.textless[-1] not in self.window.sizes:
            self.textless.pop()
        return taken

    def _shrink_prefix(self, missing: int) -> int:
        """A first call's remainder holds more than the prefix, as a smaller fresh window shows."""
        half = self.window.sizes.get(self.unrecorded, 0) // 2
        return self.window.shrink([self.unrecorded], min(missing, half))

    def _cut_largest_arrival(self, estimates: list[Estimate], missing: int) -> bool:
        """A result may be stored whole and sent cut short. What the person typed is sent whole."""
        largest = max(estimates, key=lambda estimate: estimate.tokens, default=None)
        if largest is None or largest.tokens <= missing or largest.block.category is USER:
            return False
        largest.tokens -= missing
        return True

    def _evict_oldest(self, missing: int) -> int:
        """Agents clear old results without saying which."""
        taken = 0
        for category in _EVICTION_ORDER:
            blocks = (block for block in self.window.sizes if block.category is category)
            taken += self.window.shrink(blocks, missing - taken)
        return taken

    def _scale_down(self, estimates: list[Estimate], missing: int) -> None:
        """With nothing else to go by, every block gives up its share."""
        held = self.window.sizes.copy()
        cuts = iter(share_out(missing, [*held.values(), *(estimate.tokens for estimate in estimates)]))
        for block, tokens in held.items():
            self.window.resize(block, tokens - next(cuts))
        for estimate in estimates:
            estimate.tokens -= next(cuts)


def _sizes_of(estimates: list[Estimate]) -> dict[Block, int]:
    return {estimate.block: estimate.tokens for estimate in estimates if estimate.tokens}


def _is_textless(estimate: Estimate) -> bool:
    return estimate.opaque and (estimate.block.category is TOOL_RESULTS or estimate.block.is_presumed)


def _has_new_prefix(call: Call) -> bool:
    return call.resumed or call.miss_reason in ("system", "tools")


def _drop_thinking(estimates: list[Estimate]) -> None:
    estimates[:] = [estimate for estimate in estimates if estimate.block.category is not THINKING]
