"""Gathering the numbers that the verdict is decided from."""

import itertools
import math
from collections.abc import Sequence

from msgspec import Struct

from ctxtop.core.analysis.advice import pace
from ctxtop.core.analysis.advice.decision import USUAL_REREAD_TOKENS, Moment, Situation, decide
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.analysis.costs.cache import last_write, missed_tokens
from ctxtop.core.analysis.costs.prices import PriceList, cache_lifetime_seconds
from ctxtop.core.analysis.failures.checks import check_name, check_result, has_committed, leaves_open
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.model.records import TOOL_RESULTS, Category, Retention, parse_time
from ctxtop.core.session.limits import Limits, limits_at, limits_now, retention_at, setup_of
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session, ToolRun

# How much room is left before the agent compacts, for how many calls, and what will remain after.


class Forecast(Struct, frozen=True):
    limits: Limits
    prompt_tokens: int
    headroom_tokens: int | None
    """To the trigger, as the agent counts. None, like `calls_left`, when the window's size is unknown."""
    calls_left: CallsLeft | None
    reply_tokens: int
    """The last reply, which the next prompt will hold."""
    doubtful_tokens: int
    """Thinking that has left the prompt and that the agent still counts, perhaps as up to twice as much."""
    just_compacted: bool
    is_unseen: bool
    """No call has been made since a compaction or a rewind, so `prompt_tokens` is an estimate."""

    @property
    def compacts(self) -> bool:
        return self.limits.compacts_at_tokens != self.limits.window_tokens


def forecast_at(session: Session, number: int | None, overrides: Overrides) -> Forecast:
    """From what was known at a call, or else as things stand."""
    if not session.ledger.entries:
        raise NothingFound("The session has made no call yet, so there is nothing to advise on.")
    entry = session.ledger.entry(number or len(session.ledger.entries))
    limits = limits_at(session, number, overrides) if number else limits_now(session, overrides)
    is_unseen = not number and session.is_window_unseen
    prompt = entry.prompt_tokens
    reply = entry.call.usage.output
    doubtful = 0
    if is_unseen:
        prompt = sum(session.composition_now().values())
        reply = 0
    elif setup_of(session, entry.call.model).counts_dropped_thinking:
        doubtful = entry.dropped_thinking
    headroom = left = None
    if limits.compacts_at_tokens is not None:
        headroom = max(0, limits.compacts_at_tokens - prompt - reply - doubtful)
        left = pace.calls_left(headroom, recent_growths(session, entry.number), doubtful)
    return Forecast(
        limits=limits,
        prompt_tokens=prompt,
        headroom_tokens=headroom,
        calls_left=left,
        reply_tokens=reply,
        doubtful_tokens=doubtful,
        just_compacted=not number and session.just_compacted,
        is_unseen=is_unseen,
    )


def recent_growths(session: Session, number: int) -> list[int]:
    entries = session.ledger.entries[max(1, number - 2 * pace.REMEMBERED_CALLS) : number]
    fresh = {compaction.before_call for compaction in session.reader.compactions}
    return [
        entry.growth
        for entry in entries
        if entry.number not in fresh
        and entry.call.purpose == "work"
        and pace.is_ordinary(entry.growth, entry.prompt_tokens)
    ][-pace.REMEMBERED_CALLS :]


# Whether the agent is at work after a call, and if it waits, what kind of break that is.

# Only the end of a turn says how it ended.
_CALLS_BEFORE_A_BREAK = 12
_TEST_WORDS = ("test", "spec", "e2e", "jest", "mocha", "phpunit", "tox", "nox")


def moment_at(session: Session, number: int | None = None) -> Moment:
    """After a call, or else as things stand."""
    entries = session.ledger.entries
    if number is None:
        is_waiting = session.reader.activity.state == "waiting"
    else:
        is_waiting = entries[number - 1].call.ends_turn
    return break_after(session, number or len(entries)) if is_waiting else "working"


def break_after(session: Session, number: int) -> Moment:
    """The kind of break that a turn which ends at this call leaves, by the last thing that it settled."""
    recent = session.ledger.entries[max(0, number - _CALLS_BEFORE_A_BREAK) : number]
    first = next((entry.number for entry in reversed(recent) if entry.call.after_prompt), recent[0].number)
    try:
        return _last_settled(session, session.tool_runs(first, number))
    except CtxtopError:  # The file has been rewritten, and the session is about to be read again.
        return "waiting"


def _last_settled(session: Session, runs: list[ToolRun]) -> Moment:
    is_edited = is_mended = False
    for place, run in reversed(list(enumerate(runs))):
        check = check_name(run.tool)
        if has_committed(session, run):
            return "waiting" if is_edited else "committed"
        if check and (result := check_result(session, run)):
            if result == "failed":
                return "waiting" if is_mended else "failing"
            if any(word in check for word in _TEST_WORDS):
                is_sure = result == "passed" and not is_edited and not _is_partial(session, run, runs[:place])
                return "tests_passed" if is_sure else "waiting"
            is_mended = True
        elif (todos := run.tool.todos) and not is_edited:
            states = {todo.status for todo in todos}
            if "completed" in states and "in_progress" not in states:
                return "todo_done"
        is_edited = is_edited or run.tool.writes
    return "waiting"


def _is_partial(session: Session, passed: ToolRun, earlier: list[ToolRun]) -> bool:
    """Whether the run of the same tests before this one failed in a part that this one left out."""
    before = next((run for run in reversed(earlier) if check_name(run.tool) == check_name(passed.tool)), None)
    return (
        before is not None
        and check_result(session, before) == "failed"
        and leaves_open(session, passed, before)
    )


# How large the prompt will be after a compaction.

# Older calls' blocks are not kept when a session is resumed from its saved figures.
_CALLS_WITH_BLOCKS = 20
# For a file that was used earlier than that, or edited and not read.
_USUAL_FILE_TOKENS = 1000
# The plan, to-dos and skills that come back with the files.
_REMINDER_TOKENS = 1000


def size_after(session: Session, number: int) -> int:
    """The prompt to expect after compacting at a call: the prefix, a summary, and what the agent keeps.

    Once the session has been compacted, it goes by what that compaction left.
    """
    entry = last_work_entry(session, number)
    starts = [compaction.before_call for compaction in session.compactions_before(entry.number)]
    opening = session.ledger.entry(max(starts, default=1))
    history = entry.prompt_tokens - entry.prefix_tokens
    if starts:
        rest = opening.prompt_tokens - opening.prefix_tokens
    else:
        kept = retention_at(session, entry)
        rest = (
            min(opening.composition[Category.INSTRUCTIONS], entry.composition[Category.INSTRUCTIONS])
            + min(entry.composition[Category.USER], kept.user_tokens)
            + kept.recent_tokens
            + summary_tokens(kept, history)
            + min(_attached_files(session, entry.number, kept), entry.composition[TOOL_RESULTS])
        )
    # Tools that were loaded on demand since the window opened are not loaded again.
    return min(entry.prefix_tokens, opening.prefix_tokens) + min(rest, history)


def summary_tokens(kept: Retention, history_tokens: int) -> int:
    """The summary's length. A short conversation gets a short one."""
    return min(kept.summary_tokens, history_tokens // 5)


def last_work_entry(session: Session, number: int) -> Entry:
    """A call's entry or, since a summarising call may go without the tools, the one before that."""
    entry = session.ledger.entry(number)
    return session.ledger.entry(number - 1) if entry.call.purpose == "summary" and number > 1 else entry


def _attached_files(session: Session, number: int, kept: Retention) -> int:
    """The tokens of the last-used files, for an agent that attaches those again unless they are large."""
    if not kept.recent_files:
        return 0
    sizes: dict[str, int] = {}
    for entry in reversed(session.ledger.entries[max(0, number - _CALLS_WITH_BLOCKS) : number]):
        for block, tokens in entry.entered.items():
            tool = block.tool
            if not tool or not tool.paths or block.category is not TOOL_RESULTS or block.failed:
                continue
            path = tool.paths[0]
            if path in sizes or len(sizes) < kept.recent_files:
                sizes[path] = max(sizes.get(path, 0), 0 if tool.writes else tokens)
    attached = sum(size or _USUAL_FILE_TOKENS for size in sizes.values() if size <= kept.file_tokens)
    return _REMINDER_TOKENS + attached + _USUAL_FILE_TOKENS * (kept.recent_files - len(sizes))


# The situation at one call.

_RECENT_CALLS = 100
# One early miss must not set the rate, so the calls counted start with this many hits.
_ASSUMED_HITS = 30
_CALLS_TO_SHOW_A_CACHE = 3
# The brief and the first prompt of a session that starts afresh.
_HANDOVER_TOKENS = 1000
# Long enough for a sub-agent, during whose work the parent writes nothing.
_LONGEST_SILENT_WORK_SECONDS = 3600


def situation_at(session: Session, number: int | None, forecast: Forecast, prices: PriceList) -> Situation:
    """After a call, from nothing later than it; or else as things stand. `forecast` is for the same moment.

    It looks only at recent calls, so its cost does not grow with the session.
    """
    entries = session.ledger.entries
    last = session.ledger.entry(number or len(entries))
    entry = last_work_entry(session, last.number)
    recent = entries[max(0, last.number - _RECENT_CALLS) : last.number]
    prefix = entry.prefix_tokens
    tokens = forecast.prompt_tokens
    after = tokens if forecast.just_compacted else min(tokens, size_after(session, last.number))
    instructions = min(call.composition[Category.INSTRUCTIONS] for call in (entries[0], entry))
    written = None if number else parse_time(session.reader.last_record)
    situation = Situation(
        tokens=tokens,
        after_tokens=after,
        kept_tokens=prefix,
        fresh_tokens=prefix + instructions + _HANDOVER_TOKENS,
        summary_tokens=summary_tokens(retention_at(session, entry), entry.prompt_tokens - prefix),
        reread_tokens=min(USUAL_REREAD_TOKENS, entry.composition[TOOL_RESULTS]),
        calls=last.number,
        headroom_tokens=None if forecast.limits.is_unsure else forecast.headroom_tokens,
        growth_tokens=forecast.calls_left.growth_per_call if forecast.calls_left else pace.USUAL_GROWTH,
        output_tokens=sum(entry.call.usage.output for entry in recent) // len(recent),
        task_tokens=_usual_task_tokens(recent),
        moment=moment_at(session, number),
        stopped_at=written.timestamp() + _LONGEST_SILENT_WORK_SECONDS if written else None,
    )
    situation = _with_prices(situation, recent, prices)
    situation = situation._replace(idle_compaction_at=_idle_compaction_at(session, last, situation))
    if any(decide(situation, now).verdict.urgency for now in (None, math.inf)):
        situation = situation._replace(is_subagent=session.reader.is_subagent)
    return situation


def _usual_task_tokens(recent: Sequence[Entry]) -> int:
    """The mean growth from one prompt to the next. A compaction on the way takes nothing off."""
    later = recent[1:]
    tasks = 1 + sum(entry.call.after_prompt for entry in later)
    return sum(max(0, entry.growth) for entry in later) // tasks


def _idle_compaction_at(session: Session, last: Entry, situation: Situation) -> float | None:
    idle = setup_of(session, last.call.model).idle_compaction()
    time = last.call.time
    if not idle or not time or situation.tokens < idle.tokens:
        return None
    due = time.timestamp() + idle.seconds
    return due if due < (situation.cache_expires_at or 0) else None


def _with_prices(situation: Situation, recent: Sequence[Entry], prices: PriceList) -> Situation:
    call = recent[-1].call
    written = last_write(recent)
    if (rates := prices.rates(call)) and rates.input:  # A free model is judged in tokens.
        smaller = prices.rates(call, situation.after_tokens) or rates
        write_price = rates.input
        if written:
            write_price = rates.cache_write_1h if written.call.usage.cache_write_1h else rates.cache_write
        situation = situation._replace(
            in_dollars=True,
            input_price=rates.input,
            output_price=rates.output,
            read_price=rates.cache_read,
            write_price=write_price,
            tier_after=smaller.input / rates.input,
        )
    if not written and not any(entry.call.usage.cache_read for entry in recent):
        has_no_cache = call.usage.reported and len(recent) >= _CALLS_TO_SHOW_A_CACHE
        return situation._replace(read_price=situation.input_price) if has_no_cache else situation
    # The misses that compactions cause are part of the cost of compacting, not of carrying on.
    misses = sum(
        entry.growth >= 0 and missed_tokens(before, entry) > 0 for before, entry in itertools.pairwise(recent)
    )
    lifetime = cache_lifetime_seconds((written or recent[-1]).call)
    time = call.time
    return situation._replace(
        miss_share=misses / (len(recent) + _ASSUMED_HITS),
        cache_expires_at=time.timestamp() + lifetime if time and lifetime else None,
    )
