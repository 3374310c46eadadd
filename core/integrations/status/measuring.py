"""Working out the status line's figures, by the same ledger and situation as `report` and `advise`."""

from pathlib import Path

import msgspec
from msgspec import Struct

from ctxtop.core.agents import settings
from ctxtop.core.agents.stated_windows import is_same_model, record_window, window_files
from ctxtop.core.agents.status_input import StatusInput
from ctxtop.core.analysis.advice.forecast import forecast_at
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.integrations.status.figures import StatusFigures
from ctxtop.core.model.listing import Location
from ctxtop.core.session.ledger import NotKept
from ctxtop.core.session.limits import limits_now, setup_of
from ctxtop.core.session.overrides import Override, Overrides, load_overrides, overrides_file
from ctxtop.core.session.resuming import resume_session
from ctxtop.core.session.session import Session

# A later record can still amend the newest calls' usage.
_UNSETTLED_CALLS = 2


class _RunningCost(Struct):
    calls: int = 0
    dollars: float | None = 0.0
    overrides: Overrides | None = None
    """The person's own prices, as they were."""


class _Place(Struct):
    session: bytes = b""
    """For `resume_session`."""
    cost: _RunningCost = msgspec.field(default_factory=_RunningCost)


class Measurement(Struct):
    figures: StatusFigures
    place: bytes
    """What lets the next run read on from here. Empty if it will have to read the session whole."""
    settings_files: list[Path]
    """Those that the figures depend on, present or not."""


def figures_of(session: Session, told: StatusInput, given: Override | None, with_cost: bool) -> StatusFigures:
    """The figures of a session that is already open."""
    overrides = load_overrides(given)
    cost = PriceList(overrides).session_cost(session) if with_cost else None
    return _figures(session, told, overrides)._replace(cost_usd=cost)


def read_on(
    path: str, thread: str, place: bytes, told: StatusInput, given: Override | None, with_cost: bool
) -> Measurement:
    """The figures of a session, read from the `place` that the last run returned."""
    location, overrides = Location(Path(path), thread), load_overrides(given)
    try:
        saved = msgspec.msgpack.decode(place, type=_Place)
    except ValueError:
        saved = _Place()
    session, saved.session = resume_session(location, saved.session)
    try:
        figures = _figures(session, told, overrides)
        if not session.ledger.resumed_at or saved.cost.overrides != overrides:
            saved.cost = _RunningCost(overrides=overrides)
        if with_cost:
            figures = figures._replace(cost_usd=_cost(session, saved.cost, PriceList(overrides)))
    except NotKept:
        return read_on(path, thread, b"", told, given, with_cost)
    return Measurement(
        figures,
        place=msgspec.msgpack.encode(saved) if saved.session else b"",
        settings_files=[*settings.files_read(), *window_files(str(location)), overrides_file()],
    )


def _figures(session: Session, told: StatusInput, overrides: Overrides) -> StatusFigures:
    """The figures as they stand. Also records the window that the agent gave, for the other commands."""
    model = told.model or session.model
    record_window(str(session.location), model, told.window_tokens)
    if not session.reader.calls:
        return StatusFigures({}, session.model, session.reader.cwd)
    if told.window_tokens and not is_same_model(model, session.model):
        # The person has switched models, and no call shows it yet.
        shown = setup_of(session, model).shown_window(told.window_tokens)
        overrides = overrides.with_default(Override(window=shown))
    entries, limits = session.ledger.entries, limits_now(session, overrides)
    forecast = forecast_at(session, None, overrides) if entries else None
    return StatusFigures(
        composition={category.value: tokens for category, tokens in session.composition_now().items()},
        model=session.model,
        cwd=session.reader.cwd,
        window_tokens=limits.window_tokens,
        other_window_tokens=limits.other_window_tokens,
        compacts_at_tokens=limits.compacts_at_tokens,
        is_estimate=session.is_window_unseen or not entries[-1].call.usage.reported,
        just_compacted=session.just_compacted,
        compacts_within_turn=setup_of(session).compacts_within_turn,
        compactions=len(session.reader.compactions),
        calls_left=forecast.calls_left if forecast else None,
        situation=situation_at(session, None, forecast, PriceList(overrides)) if forecast else None,
    )


def _cost(session: Session, running: _RunningCost, prices: PriceList) -> float | None:
    """The whole bill. The calls that have settled are added to the running total."""
    settled = len(session.ledger.entries) - _UNSETTLED_CALLS
    if settled > running.calls:
        added = prices.session_cost(session, settled, after=running.calls)
        running.calls, running.dollars = settled, total((running.dollars, added))
    return total((running.dollars, prices.session_cost(session, after=running.calls)))
