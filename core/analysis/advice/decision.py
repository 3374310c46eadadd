"""Whether to compact, decided from a few numbers.

`advise`, `whatif`, `status`, `top` and the app's header all call `decide`, so they cannot disagree. `status`
runs after every message, so this imports only the standard library. The constants were chosen on half of a
set of public sessions and checked on the other half.
"""

import math
from enum import StrEnum
from typing import Literal, NamedTuple

# What the agent reads again in the 20 calls after a compaction: the mean of 82 real ones.
USUAL_REREAD_TOKENS = 9400
# In SmartCompact's live trials, the same work took about 24 more calls for each compaction.
EXTRA_CALL_SHARE = 0.3
EXTRA_CALLS_LAST = 80
_EXTRA_CALL_OUTPUT_TOKENS = 300

# The calls still to come are counted low, since a session may end at any break. Long sessions go on longer.
_LEAST_CALLS_TO_COME = 5
_MOST_CALLS_TO_COME = 30
_CALLS_TO_COME_PER_CALL_MADE = 0.2
# A summary loses detail, so no saving is worth one that frees less than this.
LEAST_FREED_TOKENS = 70_000
_TOO_MUCH_TO_WAIT_TOKENS = 2 * LEAST_FREED_TOKENS
# The next task needs room for this many calls, or for this share of the session's usual task if that is
# more. Earlier tasks alone are a poor guide: a run of small ones is often followed by a large one.
_NEXT_TASK_CALLS = 27
_NEXT_TASK_SHARE = 0.5
# However slow the growth has been, one result can take this much.
_LEAST_ROOM_TOKENS = 5000
LEAST_FREED_SHARE = 0.2
# Only a compaction that takes this much off each call is worth an alarm.
_ALARMING_SAVING_SHARE = 0.4

Moment = Literal["working", "stopped", "waiting", "failing", "committed", "tests_passed", "todo_done"]
"""All but the first are breaks: the agent waits for the person."""

GOOD_BREAKS: tuple[Moment, ...] = ("committed", "tests_passed", "todo_done")

DecisionCause = Literal["saving", "trigger", "little_to_free", "too_few_calls", "trigger_first", "subagent"]
"""Why to compact (the first two), or why not."""


class Verdict(StrEnum):
    """In order of urgency."""

    CARRY_ON = "carry_on"
    COMPACT_AT_NEXT_BREAK = "compact_at_next_break"
    COMPACT_NOW = "compact_now"

    @property
    def urgency(self) -> int:
        return list(Verdict).index(self)


class Situation(NamedTuple):
    """All that the verdict depends on. It is flat, so that it can be kept as JSON."""

    tokens: int
    """The size of the prompt."""
    after_tokens: int
    """What a compaction would leave."""
    kept_tokens: int = 0
    """The start of the prompt, which a warm cache still serves after a compaction."""
    fresh_tokens: int = 0
    """What a new session would start with."""
    summary_tokens: int = 4000
    reread_tokens: int = USUAL_REREAD_TOKENS

    in_dollars: bool = False
    """False if the model has no price. Prices are then the usual multiples of an input token's."""
    input_price: float = 1.0
    output_price: float = 5.0
    read_price: float = 0.05
    write_price: float = 1.0
    tier_after: float = 1.0
    """Prices after a compaction as a share of those now, where long prompts cost more."""
    miss_share: float = 0.0
    """The share of recent calls that missed the cache, and so paid to write the prompt again."""

    calls: int = 0
    """Made so far."""
    headroom_tokens: int | None = None
    """To the agent's own compaction. None while its size is unknown or in doubt."""
    growth_tokens: int = 1000
    """On each call, of late."""
    output_tokens: int = 500
    """Of each call, of late."""
    task_tokens: int = 0
    """What the window has grown by from one prompt to the next, on average and of late."""
    moment: Moment = "waiting"
    is_subagent: bool = False
    """Nobody can tell it to compact. It is looked up only where it would change the verdict."""
    stopped_at: float | None = None
    """The Unix time from which an agent that was at work has been silent too long to be so still."""
    cache_expires_at: float | None = None
    """A Unix time. None if there is no cache, or its lifetime is unknown."""
    idle_compaction_at: float | None = None
    """The Unix time at which the agent will compact by itself if it is left waiting."""

    def with_tokens(self, tokens: int) -> "Situation":
        """The same, had the prompt been another size."""
        room = self.headroom_tokens
        return self._replace(
            tokens=tokens, headroom_tokens=None if room is None else max(0, room + self.tokens - tokens)
        )


class Decision(NamedTuple):
    verdict: Verdict
    cause: DecisionCause
    situation: Situation
    is_cold: bool
    """The cache has lapsed."""
    saving_per_call: float
    """Net of the extra calls. Like `cost`, in the unit of the situation's prices."""
    cost: float
    """What compacting costs beyond carrying on: the summary, the cache rewrite and the re-reading."""
    pays_after_calls: int | None
    """None if it never does."""
    expected_calls: int
    """Over which the saving can be counted on."""

    @property
    def saving_share(self) -> float:
        """How much less each later call would cost, as a share of all that a call costs now."""
        return self.saving_per_call / call_cost(self.situation) if self.saving_per_call else 0.0

    @property
    def urgency(self) -> int:
        """0 is silent, 1 a notice, and 2 an alarm, which needs a saving that matters."""
        if self.verdict is Verdict.CARRY_ON:
            return 0
        is_alarm = self.verdict is Verdict.COMPACT_NOW and self.saving_share >= _ALARMING_SAVING_SHARE
        return 2 if is_alarm else 1


def decide(situation: Situation, now: float | None = None) -> Decision:
    """The verdict at the Unix time `now`. Without one, the cache is taken to be warm."""
    if situation.moment == "working" and now and now >= (situation.stopped_at or math.inf):
        situation = situation._replace(moment="stopped")
    expires = situation.cache_expires_at
    room = situation.headroom_tokens
    is_cold = now is not None and expires is not None and now >= expires
    saving = saving_per_call(situation)
    cost = compaction_cost(situation, is_cold=is_cold)
    pays_after = max(1, math.ceil(cost / saving)) if saving > 0 else None

    freed = situation.tokens - situation.after_tokens
    spare_tokens = math.inf if room is None else room - next_task_tokens(situation)
    # Once the next task no longer fits, the verdict is to compact anyway, and a small saving can wait.
    can_wait = freed < _TOO_MUCH_TO_WAIT_TOKENS
    calls_to_spare = max(0, spare_tokens) / max(1, situation.growth_tokens) if can_wait else math.inf
    expected = _expected_calls(situation.calls, calls_to_spare)

    cause: DecisionCause
    if situation.is_subagent:
        cause = "subagent"
    elif spare_tokens <= 0 and freed >= situation.tokens * LEAST_FREED_SHARE:
        cause = "trigger"
    elif pays_after is None or freed < LEAST_FREED_TOKENS:
        cause = "little_to_free"
    elif saving * expected > cost:
        cause = "saving"
    else:
        cause = "trigger_first" if calls_to_spare < pays_after else "too_few_calls"

    if cause not in ("saving", "trigger"):
        verdict = Verdict.CARRY_ON
    elif situation.moment in ("working", "failing"):
        verdict = Verdict.COMPACT_AT_NEXT_BREAK
    else:
        verdict = Verdict.COMPACT_NOW
    return Decision(
        verdict=verdict,
        cause=cause,
        situation=situation,
        is_cold=is_cold,
        saving_per_call=max(0.0, saving),
        cost=cost,
        pays_after_calls=pays_after,
        expected_calls=math.ceil(expected),
    )


def next_task_tokens(situation: Situation) -> float:
    """The room that the next task is likely to need. However large the tasks, half a window is enough."""
    by_pace = _NEXT_TASK_CALLS * situation.growth_tokens
    by_tasks = _NEXT_TASK_SHARE * situation.task_tokens
    return min(max(by_pace, by_tasks, _LEAST_ROOM_TOKENS), situation.tokens)


def _expected_calls(calls_made: int, calls_to_spare: float) -> float:
    """The calls before the session ends or its window fills. Either may come first, so their rates add."""
    to_come = min(_MOST_CALLS_TO_COME, _LEAST_CALLS_TO_COME + calls_made * _CALLS_TO_COME_PER_CALL_MADE)
    return 1 / (1 / to_come + 1 / calls_to_spare) if calls_to_spare else 0


def carrying_price(situation: Situation) -> float:
    """What one token of history costs on an average call, cache misses included."""
    return situation.read_price + situation.miss_share * (situation.write_price - situation.read_price)


def call_cost(situation: Situation) -> float:
    """What an average call costs now: carrying the prompt, adding to it, and the reply."""
    carrying = carrying_price(situation) * situation.tokens
    adding = situation.write_price * situation.growth_tokens
    return carrying + adding + situation.output_price * situation.output_tokens


def saving_per_call(situation: Situation) -> float:
    """How much less each later call costs after a compaction, net of the re-reading and the extra calls."""
    settled = situation.after_tokens + situation.reread_tokens
    gross = carrying_price(situation) * (situation.tokens - situation.tier_after * settled)
    return gross - situation.tier_after * extra_calls_cost(situation, settled)


def extra_calls_cost(situation: Situation, tokens: int) -> float:
    """What the calls that the agent makes to find its place again add to each call of that size."""
    one_call = situation.read_price * tokens + situation.output_price * _EXTRA_CALL_OUTPUT_TOKENS
    return EXTRA_CALL_SHARE * one_call


def summary_cost(situation: Situation, *, is_cold: bool) -> float:
    """The call that reads the whole prompt and writes the summary."""
    price = situation.input_price if is_cold else situation.read_price
    return price * situation.tokens + situation.output_price * situation.summary_tokens


def restart_cost(situation: Situation, tokens: int, *, cached_tokens: int = 0) -> float:
    """Writing a new window of `tokens` to the cache and reading files again, beyond reading it once."""
    written = (situation.write_price - situation.read_price) * (tokens - min(tokens, cached_tokens))
    reread = situation.write_price * situation.reread_tokens + situation.read_price * tokens
    return situation.tier_after * (written + reread)


def rewrite_cost(situation: Situation) -> float:
    """What carrying on costs extra once the cache has lapsed."""
    return (situation.write_price - situation.read_price) * situation.tokens


def compaction_cost(situation: Situation, *, is_cold: bool) -> float:
    """What compacting costs beyond carrying on. With a cold cache, carrying on rewrites the prompt too."""
    restart = restart_cost(
        situation, situation.after_tokens, cached_tokens=0 if is_cold else situation.kept_tokens
    )
    return summary_cost(situation, is_cold=is_cold) + restart - (rewrite_cost(situation) if is_cold else 0)
