"""Working out the status line's figures, by the same ledger and situation as `report` and `advise`."""

from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.hooks.status_input import StatusInput
from ctxtop.core.agents.settings import reading
from ctxtop.core.agents.settings.stated_windows import is_same_model, record_window, window_files
from ctxtop.core.analysis.advice.situation import forecast_at, situation_at
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.integrations.status.figures import StatusFigures
from ctxtop.core.model.listing import Location
from ctxtop.core.session.limits import limits_now, setup_of
from ctxtop.core.session.overrides import Override, Overrides, load_overrides, overrides_file
from ctxtop.core.session.resuming import resume_session
from ctxtop.core.session.session import Session


class Measurement(NamedTuple):
    figures: StatusFigures
    place: bytes
    """What lets the next run read on from here. Empty if it will have to read the session whole."""
    settings_files: list[Path]
    """Those that the figures depend on, present or not."""


def read_on(
    path: str, thread: str, place: bytes, agent_input: StatusInput, override: Override | None, with_cost: bool
) -> Measurement:
    """The figures of a session, read from the `place` that the last run returned."""
    location = Location(Path(path), thread)
    session, next_place = resume_session(location, place)
    figures = figures_of(session, agent_input, override, with_cost)
    settings_files = [*reading.files_read(), *window_files(str(location)), overrides_file()]
    return Measurement(figures, next_place, settings_files)


def figures_of(
    session: Session, agent_input: StatusInput, override: Override | None, with_cost: bool
) -> StatusFigures:
    """The figures of a session that is already open."""
    overrides = load_overrides(override)
    cost = None
    if with_cost:
        from ctxtop.core.analysis.turns import whole_cost  # Few formats show it.

        cost = whole_cost(session, overrides)
    return _figures(session, agent_input, overrides)._replace(cost_usd=cost)


def _figures(session: Session, agent_input: StatusInput, overrides: Overrides) -> StatusFigures:
    """The figures as they stand. Also records the window that the agent gave, for the other commands."""
    model = agent_input.model or session.model
    record_window(str(session.location), model, agent_input.window_tokens)
    if not session.reader.calls:
        return StatusFigures({}, session.model, session.reader.cwd)
    if agent_input.window_tokens and not is_same_model(model, session.model):
        # The person has switched models, and no call shows it yet.
        shown = setup_of(session, model).shown_window(agent_input.window_tokens)
        overrides = overrides.with_default(Override(window=shown))
    entries = session.ledger.entries
    limits = limits_now(session, overrides)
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
