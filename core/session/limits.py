"""How large the window is at a call, and where the agent compacts. Evidence wins over tables."""

from msgspec import Struct
from msgspec.structs import astuple

from ctxtop.core.agents.settings.setup import Setup
from ctxtop.core.model.catalogue import listed_window
from ctxtop.core.model.records import Call, Compaction, Retention
from ctxtop.core.session.limit_sources import ModelSources
from ctxtop.core.session.overrides import NO_OVERRIDES, Overrides
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

# An agent sizes the newest results by a rough count, so it may pass its trigger, or compact early, by this.
_TOLERANCE = 0.05
# Where a compaction records only the last prompt, results and dropped thinking were counted on top of it.
# In public Codex sessions they came to as much as 57,000.
_MOST_UNRECORDED_TOKENS = 64_000


class Limits(Struct, frozen=True):
    window_tokens: int | None
    """The window that the agent itself shows. A prompt can be larger."""
    compacts_at_tokens: int | None
    """Equal to the window when the agent does not compact before the window is full."""
    recorded: bool
    """The transcript, the agent or the user gave the window's size. Otherwise it is inferred."""
    other_window_tokens: int | None = None
    """Another size that the window may yet turn out to have."""

    @property
    def is_unsure(self) -> bool:
        """Two sizes remain possible, so nothing should warn that the trigger is near."""
        return self.other_window_tokens is not None


class _ObservedTrigger(Struct):
    """The sizes between which an automatic compaction shows the trigger to lie."""

    low: int
    high: int
    likely: int

    def agrees_with(self, trigger: int) -> bool:
        return self.low * (1 - _TOLERANCE) <= trigger <= self.high * (1 + _TOLERANCE)


class _Stated(Struct):
    """What the transcript gives. A size is 0 where it gives none."""

    model: str
    window_tokens: int
    model_window_tokens: int


class _Sizes(Struct):
    """The windows that the agent may be showing, likeliest first."""

    possible: list[int]
    fallbacks: list[int]
    """Larger ones, which come into question only once the session has outgrown the others."""
    recorded: bool


def setup_of(session: Session, model: str | None = None) -> Setup:
    """How the session's agent is set up for a model, by default the one in use."""
    return session.limit_sources.of(session.reader.origin(model or session.model)).setup


def retention_at(session: Session, entry: Entry) -> Retention:
    """What the agent would keep if it compacted after that call."""
    history = max(0, entry.prompt_tokens - session.ledger.entries[0].prompt_tokens)
    return setup_of(session, entry.call.model).retention(history)


def limits_now(session: Session, overrides: Overrides = NO_OVERRIDES) -> Limits:
    """The limits that the next call will have, with any model or window that was stated since the last."""
    reader = session.reader
    entries = session.ledger.entries
    stated = _Stated(session.next_model, reader.window_tokens, reader.model_window_tokens)
    if not entries:
        inherited = reader.calls[-1].usage.prompt if reader.calls else 0
        return _limits(session, stated, overrides, peak=inherited, opening=inherited, observed=None)
    if stated.model == session.model:
        return _limits_after(session, entries[-1], stated, overrides)
    peak = session.ledger.model_peaks.get(stated.model, 0)
    opening = _opening_tokens(session, len(entries))
    return _limits(session, stated, overrides, peak=peak, opening=opening, observed=None)


def limits_at(session: Session, number: int, overrides: Overrides = NO_OVERRIDES) -> Limits:
    """The limits at a call, from nothing later in the transcript and the agent's settings as they are now."""
    entry = session.ledger.entry(number)
    return _limits_after(session, entry, _stated(entry.call), overrides)


def _may_be_early(session: Session, compaction: Compaction) -> bool:
    """Whether a long wait or the end of a turn may have caused it, which says nothing of the trigger."""
    if compaction.before_call == 1:
        return False
    before = session.ledger.entry(compaction.before_call - 1)
    if before.call.purpose == "summary" and before.number > 1:
        before = session.ledger.entry(before.number - 1)
    after = session.ledger.entry(compaction.before_call).call
    waited = (after.time - before.call.time).total_seconds() if after.time and before.call.time else 0
    return setup_of(session, before.call.model).may_compact_early(waited, is_at_break=after.after_prompt)


def _limits_after(session: Session, entry: Entry, stated: _Stated, overrides: Overrides) -> Limits:
    observed = None
    for compaction in reversed(session.compactions_before(entry.number)):
        if compaction.automatic and compaction.tokens_before and not _may_be_early(session, compaction):
            observed = _observed_trigger(session, compaction, entry, stated)
            break
    opening = _opening_tokens(session, entry.number)
    return _limits(session, stated, overrides, peak=entry.model_peak, opening=opening, observed=observed)


def _opening_tokens(session: Session, number: int) -> int:
    """The first prompt of the window that a call is in."""
    compactions = session.compactions_before(number)
    return session.ledger.entry(compactions[-1].before_call if compactions else 1).prompt_tokens


def _stated(call: Call) -> _Stated:
    return _Stated(call.model, call.window_tokens, call.model_window_tokens)


def _limits(
    session: Session,
    stated: _Stated,
    overrides: Overrides,
    *,
    peak: int,
    opening: int,
    observed: _ObservedTrigger | None,
) -> Limits:
    user = overrides.for_model(stated.model)
    sources = session.limit_sources.of(session.reader.origin(stated.model))
    sizes = _Sizes([user.window], [], recorded=True) if user.window else _sizes(stated, sources, peak)
    if not sizes.possible:
        return Limits(None, user.compacts_at or (observed.likely if observed else None), recorded=False)

    triggers = {
        window: _within(sources.setup.compacts_after(window, opening), window)
        for window in (*sizes.possible, *sizes.fallbacks)
    }
    window, *others = _fitting(sizes, triggers, peak, observed)
    trigger = triggers[window]
    if observed and not user.window and not observed.agrees_with(trigger):
        if not sizes.recorded and not sources.setup.has_makers_limits():
            # The agent had the provider's limit from somewhere else than the table that ctxtop read.
            return Limits(None, user.compacts_at or observed.likely, recorded=False)
        trigger = observed.likely
    return Limits(
        window_tokens=window,
        compacts_at_tokens=_within(user.compacts_at or trigger, window),
        recorded=sizes.recorded and window in sizes.possible,
        other_window_tokens=others[0] if others and not user.compacts_at else None,
    )


def _sizes(stated: _Stated, sources: ModelSources, peak: int) -> _Sizes:
    setup = sources.setup
    model_window = sources.stated_window or stated.model_window_tokens
    if stated.window_tokens:
        shown = min(stated.window_tokens, model_window or stated.window_tokens)
        limits = (model_window,) if model_window else setup.fallback_windows()
        return _Sizes([shown], [size for size in limits if size > shown and peak > shown], recorded=True)
    if model_window:
        return _Sizes([setup.shown_window(model_window)], [model_window], recorded=True)
    if sources.windows:
        possible = list(dict.fromkeys(map(setup.shown_window, sources.windows)))
        return _Sizes(possible, [*sources.windows, *setup.fallback_windows()], recorded=False)
    # The catalogue has the maker's usual limit, so a larger prompt only shows that it does not apply.
    listed = listed_window(stated.model) if setup.has_makers_limits() else None
    return _Sizes([setup.shown_window(listed)] if listed and listed >= peak else [], [], recorded=False)


def _fitting(
    sizes: _Sizes, triggers: dict[int, int], peak: int, observed: _ObservedTrigger | None
) -> list[int]:
    """The windows that the session's compactions and prompts leave possible, likeliest first."""
    for window, trigger in triggers.items():
        is_open_to_doubt = window in sizes.possible or not sizes.recorded
        if observed and is_open_to_doubt and peak <= window and observed.agrees_with(trigger):
            return [window]
    passed = max(peak, observed.low) if observed else peak
    unpassed = [window for window in triggers if passed <= min(window, triggers[window] * (1 + _TOLERANCE))]
    if possible := [window for window in unpassed if window in sizes.possible]:
        return possible
    return [unpassed[0] if unpassed else max(triggers)]


def _observed_trigger(
    session: Session, compaction: Compaction, now: Entry, stated: _Stated
) -> _ObservedTrigger | None:
    """What an automatic compaction shows. None if the model or the window has changed since."""
    size = compaction.tokens_before
    trigger = _ObservedTrigger(low=size, high=size, likely=size)
    if compaction.before_call == 1:  # No call came before it, so the first after it gives the model.
        then = session.ledger.entry(1)
        peak_then = 0
    else:
        then = session.ledger.entry(compaction.before_call - 1)
        if then.call.purpose == "summary" and then.number > 1:  # It was made after the trigger was passed.
            then = session.ledger.entry(then.number - 1)
        peak_then = then.model_peak
        trigger.low = min(then.prompt_tokens, size)
        if size == then.prompt_tokens:
            trigger.high += _MOST_UNRECORDED_TOKENS
            # The headroom is counted with these too.
            trigger.likely += then.call.usage.output
            if setup_of(session, then.call.model).counts_dropped_thinking:
                trigger.likely += then.dropped_thinking
    was_outgrown = now.model_peak > max(peak_then, trigger.high * (1 + _TOLERANCE))
    return None if was_outgrown or _has_changed(_stated(then.call), stated) else trigger


def _has_changed(before: _Stated, after: _Stated) -> bool:
    """A size that is stated for the first time is no change."""
    return any(old and old != new for old, new in zip(astuple(before), astuple(after), strict=True))


def _within(trigger: int, window: int) -> int:
    """The trigger, or the window itself if there is no trigger inside it."""
    return trigger if 0 < trigger < window else window
