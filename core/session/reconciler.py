"""Settles one call after another, so that the blocks in each window add up to its prompt.

A block is sized once, when it enters, from the growth that the provider measured. See docs/counting.md.
"""

from collections.abc import Iterable

from msgspec import Struct

from ctxtop.core.model.fitting import Claim, absorb, claim_for, enlarge, fit_reply, mark_measured, share_out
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
from ctxtop.core.session.changes import Changes, changes_between

# With history missing, a first call's remainder above this is more than a prefix.
_LARGEST_PREFIX = 60_000
# Steps smaller than this are mostly framing, and say little about a tokenizer.
_CALIBRATING_TOKENS = 300
# When the provider reports less than the transcript holds, these are taken to have gone first.
_EVICTION_ORDER = (Category.TOOL_RESULTS, Category.IMAGES, Category.THINKING, Category.UNRECORDED_PREFIX)


class Entry(Struct, eq=False):
    """One call in the ledger: its totals, and how its window differs from the one before."""

    call: Call
    number: int
    """From 1; 0 for a call that a fork inherited."""
    growth: int
    composition: dict[Category, int]
    entered: dict[Block, int]
    left: dict[Block, int]
    resized: dict[Block, int]
    """Blocks that stayed, with their new sizes."""
    shortfall: int = 0
    """Tokens that left with no record of it. Which blocks they came from is inferred."""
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


def _fit_reply_of(call: Call, claims: list[Claim]) -> None:
    if reply := call.reply:
        fit_reply(
            [claim for claim in claims if claim.block in reply], call.usage.output - call.usage.discarded
        )


class Reconciler:
    def __init__(self) -> None:
        self.window: dict[Block, int] = {}
        self.measured: set[Block] = set()
        """Blocks that usage alone has sized."""
        self.factor = 1.0
        self._totals = dict.fromkeys(Category, 0)
        self._total = 0
        self._previous: Call | None = None
        self._family = UNKNOWN
        self._unrecorded = Block(
            Category.UNRECORDED_PREFIX, "System prompt and tools that the agent does not record"
        )
        self._thinking: list[Block] = []
        self._textless: list[Block] = []
        """Unexplained blocks, and results that only the provider holds. Oldest first."""
        self._unexplained_at: dict[Step, list[Block]] = {}
        self._last_sizes: dict[Block, int] = {}
        self._calibration = [0, 0]

    def settle(self, call: Call, number: int) -> Entry:
        previous = self._previous
        entry = self._entry = Entry(call, number, call.usage.prompt - self._total, {}, {}, {}, {})
        changes = changes_between(previous.saw if previous else None, call.saw)
        entering = self._take_out(
            changes, previous.prefix if previous else Prefix(complete=True), call.prefix
        )
        family = family_of(call.model)
        retokenized = self._retokenize(family) if family is not self._family else []

        claims = [claim_for(block, family, self.factor) for block in entering]
        if previous:
            _fit_reply_of(previous, claims)
        if changes.undone or not previous or call.prefix is not previous.prefix:
            self._recall_sizes(claims)
        claims += retokenized
        if not call.usage.reported and call.own_count is None:
            self._count_prompt(entry, claims)
        elif previous and not previous.usage.reported and self._lacks_prefix(claims):
            claims.append(Claim(self._unrecorded, 0, 0, opaque=True))
        gap = call.usage.prompt - self._total - sum([claim.tokens for claim in claims])
        gap += self._forget_thinking(claims, gap)
        if gap > 0:
            self._place_surplus(claims, gap)
        else:
            self._place_shortfall(claims, gap, changes.restarted)
        self._admit(claims)
        entry.composition = self._totals.copy()
        self._previous = call
        return entry

    def coming(self, tip: Step, model: str) -> tuple[dict[Block, int], list[Block]]:
        """What has arrived since the last call, with estimated tokens, and what has left since."""
        previous, family = self._previous, family_of(model)
        changes = changes_between(previous.saw if previous else None, tip)
        claims = [claim_for(block, family, self.factor) for block in changes.entering]
        if previous:
            _fit_reply_of(previous, claims)
        self._recall_sizes(claims)
        textless = [block for step in changes.undone for block in self._unexplained_at.get(step, ())]
        return {claim.block: claim.tokens for claim in claims}, changes.leaving + textless

    def next_window(self, tip: Step, prefix: Prefix, model: str) -> dict[Block, int]:
        """The window that a call made now would see. A summarising call may have gone without the prefix."""
        arriving, leaving = self.coming(tip, model)
        held, sizes = self.window.copy(), self._last_sizes
        front = {
            block: held.get(block)
            or sizes.get(block)
            or claim_for(block, family_of(model), self.factor).tokens
            for block in prefix.blocks
        }
        if not prefix.complete and (tokens := held.get(self._unrecorded) or sizes.get(self._unrecorded)):
            front[self._unrecorded] = tokens
        for block in (*leaving, *(self._previous.prefix.blocks if self._previous else ()), self._unrecorded):
            held.pop(block, None)
        return front | held | arriving

    def _count_prompt(self, entry: Entry, claims: list[Claim]) -> None:
        """With no usage on record, the prompt is what the transcript holds."""
        prompt = max(1, self._total + sum([claim.tokens for claim in claims]))
        entry.growth += prompt - entry.call.usage.prompt
        entry.call.usage.prompt = prompt

    def _lacks_prefix(self, claims: list[Claim]) -> bool:
        """No usage has yet shown how large the unrecorded prefix is."""
        is_held = self._unrecorded in self.window or any(claim.block is self._unrecorded for claim in claims)
        return not self._entry.call.prefix.complete and not is_held

    def _take_out(self, changes: Changes, old: Prefix, new: Prefix) -> list[Block]:
        """Remove what the transcript says has left, and return what is to enter."""
        entering, leaving = changes.entering, changes.leaving
        for step in changes.undone:
            leaving += self._unexplained_at.pop(step, ())
        if new is not old:
            before, after = (p.blocks if p.complete else (*p.blocks, self._unrecorded) for p in (old, new))
            leaving += [block for block in before if block not in after]
            entering = [block for block in dict.fromkeys(after) if block not in before] + entering
        elif changes.restarted:  # Whatever was taken to have left the prefix is surely back.
            entering = [*new.blocks, *(() if new.complete else (self._unrecorded,)), *entering]
        window, totals, left = self.window, self._totals, self._entry.left
        for block in leaving:
            if tokens := window.pop(block, 0):
                totals[block.category] -= tokens
                self._total -= tokens
                self._last_sizes[block] = left[block] = tokens
        return [block for block in dict.fromkeys(entering) if block not in window]

    def _recall_sizes(self, claims: list[Claim]) -> None:
        """A block that comes back is the size that it was."""
        for claim in claims:
            if tokens := self._last_sizes.get(claim.block):
                claim.tokens, claim.slack, claim.opaque = tokens, tokens // 50, False
            elif claim.block is self._unrecorded:
                claim.tokens, claim.slack, claim.opaque = 0, 0, True

    def _retokenize(self, family: Family) -> list[Claim]:
        """Another model counts the same window differently, so all of it is taken out to be sized again."""
        old, self._family, self.factor, self._calibration = self._family, family, 1.0, [0, 0]
        shapes = [block.shape for block in self.window]
        whole = (sum(map(family.estimate, shapes)) + 1) / (sum(map(old.estimate, shapes)) + 1)
        claims = []
        for block, tokens in list(self.window.items()):
            ratio = (
                (family.estimate(block.shape) + 1) / (old.estimate(block.shape) + 1) if block.size else whole
            )
            claims.append(Claim(block, int(tokens * ratio) + 1, int(tokens * ratio * family.error)))
            self._resize(block, 0)
        self.measured.clear()
        self._last_sizes.clear()
        return claims

    def _forget_thinking(self, claims: list[Claim], gap: int) -> int:
        """Drop all thinking if the prompt's size says that it left. Returns the tokens that freed."""
        held, slack, new_turn = self._totals[THINKING], 0, False
        for claim in claims:
            slack += claim.slack
            if claim.block.category is THINKING:
                held += claim.tokens
            elif claim.block.category is USER:
                new_turn = True
        if not held:
            return 0
        if not new_turn:
            left = gap < -slack and abs(gap + held) < slack + held // 10
        elif forgets_thinking(self._entry.call.model):
            left = abs(gap) > slack or held < 2 * slack
        else:
            left = gap < -slack and -2 * gap > held
        if not left:
            return 0
        for claim in claims:
            if claim.block.category is THINKING:
                claim.tokens, claim.slack, claim.opaque, claim.settled = 0, 0, False, True
        for block in self._thinking:
            self._resize(block, 0)
        self._thinking.clear()
        return held

    def _place_surplus(self, claims: list[Claim], gap: int) -> None:
        opaque = [claim for claim in claims if claim.opaque]
        prefix = opaque and [claim for claim in opaque if claim.block is self._unrecorded]
        if prefix and self._entry.call.after_gap and gap > _LARGEST_PREFIX:
            self._explain_nothing(claims, gap, "Prefix and history that the file does not hold")
        elif opaque:  # Their text is not on record, so they take the whole surplus.
            enlarge(prefix or opaque, gap)
        elif rest := self._fit(claims, gap):
            self._explain_nothing(claims, rest, "Arrived with no record")

    def _fit(self, claims: list[Claim], gap: int) -> int:
        """Move claims within their slack. If that closes the gap, the step has measured them."""
        if self._family is UNKNOWN:
            self._calibrate(sum([c.tokens for c in claims if c.block.category is TOOL_RESULTS]), gap)
        if abs(gap) > 2 * sum([claim.slack for claim in claims]):
            return gap  # Something else came or went, so the growth says nothing of these counts.
        rest = absorb(claims, gap)
        if not rest:
            mark_measured([claim for claim in claims if not claim.settled])
        return rest

    def _calibrate(self, counted: int, gap: int) -> None:
        if counted > _CALIBRATING_TOKENS and -counted / 2 < gap < counted:
            self._calibration[0] += counted + gap
            self._calibration[1] += round(counted / self.factor)
            self.factor = self._calibration[0] / self._calibration[1]

    def _explain_nothing(self, claims: list[Claim], tokens: int, what: str) -> None:
        block = Block(Category.UNEXPLAINED, f"{what}, by call {self._entry.number}")
        claims.append(Claim(block, tokens, 0))
        self._textless.append(block)
        self._unexplained_at.setdefault(self._entry.call.saw, []).append(block)

    def _place_shortfall(self, claims: list[Claim], gap: int, restarted: bool) -> None:
        window = self.window
        if -gap > sum([claim.give for claim in claims]):
            # What arrived with no record is the likeliest thing to have left with none.
            while gap and self._textless:
                gap += self._evict([block for block in self._textless[-1:] if block in window], -gap)
                if gap:
                    self._textless.pop()
            if restarted and self._unrecorded in window:
                gap += self._evict([self._unrecorded], min(-gap, window[self._unrecorded] // 2))
        missing = self._entry.shortfall = -self._fit(claims, gap)
        if not missing:
            return
        # A result may be stored whole but sent cut short.
        largest = max(claims, key=lambda claim: claim.tokens, default=None)
        if largest and largest.tokens > missing and largest.block.category is not USER:
            largest.tokens -= missing
            return
        for category in _EVICTION_ORDER:
            missing -= self._evict((block for block in window if block.category is category), missing)
        if missing:
            blocks = list(window)
            cuts = share_out(
                missing, [window[block] for block in blocks] + [claim.tokens for claim in claims]
            )
            for block, cut in zip(blocks, cuts, strict=False):
                self._resize(block, window[block] - cut)
            for claim, cut in zip(claims, cuts[len(blocks) :], strict=True):
                claim.tokens -= cut

    def _evict(self, blocks: Iterable[Block], most: int) -> int:
        cuts, taken = [], 0
        for block in blocks:
            if taken == most:
                break
            cuts.append((block, min(self.window[block], most - taken)))
            taken += cuts[-1][1]
        for block, cut in cuts:
            self.measured.discard(block)
            self._resize(block, self.window[block] - cut)
        return taken

    def _resize(self, block: Block, tokens: int) -> None:
        """Change the size of a block that is in the window; 0 takes it out."""
        before = self.window.get(block)
        if before is None or before == tokens:
            return
        self._totals[block.category] += tokens - before
        self._total += tokens - before
        if tokens:
            self.window[block] = self._entry.resized[block] = tokens
        else:
            self._entry.resized.pop(block, None)
            self._last_sizes[block] = self._entry.left[block] = self.window.pop(block)

    def _admit(self, claims: list[Claim]) -> None:
        window, totals, entry = self.window, self._totals, self._entry
        for claim in claims:
            block, tokens = claim.block, claim.tokens
            if not tokens:
                continue
            stayed = entry.left.pop(block, 0)
            (entry.resized if stayed else entry.entered)[block] = window[block] = tokens
            totals[block.category] += tokens
            self._total += tokens
            if claim.measured and entry.call.usage.reported:
                self.measured.add(block)
            if block.category is THINKING:
                self._thinking.append(block)
            elif block.opaque and block.category is TOOL_RESULTS:
                self._textless.append(block)
