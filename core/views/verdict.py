"""The verdict in words. `status` shows them too, so nothing heavy is imported here."""

from ctxtop.core.analysis.advice.decision import Decision, Moment, Situation, Verdict
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.analysis.costs.money import money
from ctxtop.core.base.text import plural, short_count

_LABELS = {
    Verdict.CARRY_ON: "Carry on",
    Verdict.COMPACT_AT_NEXT_BREAK: "Compact at the next break",
    Verdict.COMPACT_NOW: "Compact now",
}
_MOMENTS: dict[Moment, str] = {
    "working": "The agent is at work",
    "stopped": "The agent has stopped",
    "failing": "The last test or build failed, so mend that first",
    "waiting": "The agent is waiting",
    "committed": "The work is committed",
    "tests_passed": "The tests just passed",
    "todo_done": "A to-do was just finished",
}
_LITTLE_ROOM = "the next task may not fit"  # With large tasks, that is so in a window only half full.
_GOOD_BREAKS: dict[Moment, str] = {
    "committed": "work committed",
    "tests_passed": "tests passed",
    "todo_done": "to-do finished",
}
_SOON_SECONDS = 600
_LEAST_SHARE = 0.01
# A forecast of more calls than this is rough, and changes nothing that a person does now.
_FAR_OFF_CALLS = 60
# A lifetime longer than this is only the most that a provider keeps a prompt for.
SURE_CACHE_SECONDS = 3600


def verdict_label(verdict: Verdict) -> str:
    return _LABELS[verdict]


def amount(value: float, situation: Situation) -> str:
    """A cost in dollars or, for a model with no price, in input tokens."""
    return money(value) if situation.in_dollars else f"{short_count(value)} tokens"


def share_of_bill(part: float | None, whole: float | None) -> str:
    """`, $1.20 of the session's $18.40`, to end a sentence with. Empty where there is no price."""
    return f", {money(part)} of the session's {money(whole)}" if part is not None and whole else ""


def headline(decision: Decision, width: int | None = None) -> str:
    """The verdict, its reason and its worth, for one line inside an agent. Empty for carrying on.

    `Good moment to compact: tests passed. 290K → 45K, each call 70% cheaper.` Parts are left out to fit
    `width`, and the worth goes last.
    """
    if decision.verdict is Verdict.CARRY_ON:
        return ""
    is_now = decision.verdict is Verdict.COMPACT_NOW
    opening = "Good moment to compact" if is_now else verdict_label(decision.verdict)
    situation = decision.situation
    why = _why_now(decision)
    sizes = f"{_rounded(situation.tokens)} → {_rounded(situation.after_tokens)}"
    cheaper = f"each call {_share(decision)} cheaper" if decision.saving_share >= _LEAST_SHARE else ""
    worth = cheaper or sizes
    lead = f"{opening}: {why}" if why else opening
    lines = [
        f"{lead}. {sizes}, {cheaper}." if cheaper else f"{lead}. {sizes}.",
        f"{lead}; {worth}.",
        f"{why[:1].upper()}{why[1:]}: {worth}." if why else f"{opening}: {worth}.",
        f"{opening}: {worth}.",
        f"Compact: {worth}.",
    ]
    return next((line for line in lines if width is None or len(line) <= width), lines[-1])


def _why_now(decision: Decision) -> str:
    """The one fact that most favours this moment, if there is any."""
    if decision.cause == "trigger":
        return _LITTLE_ROOM
    if decision.verdict is not Verdict.COMPACT_NOW:
        return ""
    if decision.is_cold:
        return "the cache has lapsed"
    return _GOOD_BREAKS.get(decision.situation.moment, "")


def _rounded(tokens: int) -> str:
    return short_count(round(tokens, -3))


def _share(decision: Decision) -> str:
    return f"{decision.saving_share:.0%}"


def short_reason(decision: Decision) -> str:
    """A few words to follow the verdict's label. Empty for carrying on."""
    if decision.cause == "saving":
        return f"each call {_share(decision)} cheaper"
    return _LITTLE_ROOM if decision.cause == "trigger" else ""


def reason(decision: Decision, now: float | None = None) -> str:
    """Why the verdict is what it is, in one line."""
    situation = decision.situation
    pays = plural(decision.pays_after_calls or 0, "call")
    if decision.cause == "little_to_free":
        freed = max(0, situation.tokens - situation.after_tokens)
        return f"Compacting would free {f'only {short_count(freed)} tokens' if freed else 'nothing'}."
    if decision.cause == "subagent":
        return "This is a sub-agent, which nobody can tell to compact."
    if decision.cause == "too_few_calls":
        return f"Compacting would take {pays} to pay back, and the session may end sooner."
    if decision.cause == "trigger_first":
        return "The next task should still fit. Compact at a later break, nearer the window's limit."
    opening = _MOMENTS[situation.moment]
    if decision.cause == "trigger":
        if not situation.headroom_tokens:
            return f"The window has reached its limit, so choose the moment yourself. {opening}."
        room = short_count(situation.headroom_tokens)
        return f"{room} tokens are left, so the window may fill in the middle of a task. {opening}."
    left = (situation.cache_expires_at or 0) - now if now else 0
    if decision.is_cold and situation.moment != "failing":
        opening += " and the cache has lapsed"
    elif decision.verdict is Verdict.COMPACT_NOW and 0 < left <= _SOON_SECONDS:
        opening += f" and the cache ends in {duration(left)}"
    return f"Each call would cost {_share(decision)} less. {opening}."


def figures(decision: Decision) -> str:
    """`312K → 58K   saves $0.14 a call   pays after 4 calls`.

    Where the window's limit is the reason to compact, paying back is beside the point.
    """
    situation = decision.situation
    sizes = f"{short_count(situation.tokens)} → {short_count(situation.after_tokens)}"
    if decision.saving_share < _LEAST_SHARE:
        return sizes
    if decision.cause == "trigger":
        return f"{sizes}   each call would cost {_share(decision)} less"
    pays = plural(decision.pays_after_calls or 0, "call")
    return f"{sizes}   saves {_saving(decision)} a call   pays after {pays}"


def calls_left_words(left: CallsLeft | None, *, compacts: bool) -> str:
    """`auto-compacts in ~12 calls`, or nothing while that is far off.

    `compacts` is false when the agent is set to let the window fill.
    """
    if left is None:
        return "window size unknown"
    if not left.high:
        return "auto-compaction is due" if compacts else "window is full"
    calls = calls_left_short(left)
    return f"{'auto-compacts' if compacts else 'full'} in {calls}" if calls else ""


def calls_left_short(left: CallsLeft | None) -> str:
    """`~12 calls`, or `due`. Empty if that is far off, or the window's size is unknown."""
    if left is None or left.likely > _FAR_OFF_CALLS:
        return ""
    return f"~{plural(max(1, left.likely), 'call')}" if left.high else "due"


def cache_countdown(expires_at: float | None, now: float) -> str:
    """`2m left`, `up to 23h` or `cold`. Empty if there is no cache, or its lifetime is unknown."""
    if expires_at is None:
        return ""
    left = expires_at - now
    if left <= 0:
        return "cold"
    short = duration(left).replace(" min", "m").replace(" ", "")
    return f"up to {short}" if left > SURE_CACHE_SECONDS else f"{short} left"


def duration(seconds: float) -> str:
    """Rounded down, so that a countdown never promises too much."""
    for unit, length, least in (("d", 86_400, 2), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= least * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{seconds // 1:.0f} s"


def _saving(decision: Decision) -> str:
    situation = decision.situation
    if situation.in_dollars:
        return money(decision.saving_per_call)
    return f"{short_count(situation.tokens - situation.after_tokens - situation.reread_tokens)} tokens"
