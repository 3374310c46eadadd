"""What the status line shows of a session, from the same ledger and verdict as `report` and `advise`."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.agent import StatusInput
from ctxtop.core.agents.registry import agents
from ctxtop.core.agents.stated_windows import is_same_model, record_window
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.forecast import forecast_now
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Category, Location
from ctxtop.core.session.limits import Limits, limits_now, setup_of
from ctxtop.core.session.overrides import Override
from ctxtop.core.session.session import Session, load_session


class StatusFigures(NamedTuple):
    composition: dict[Category, int]
    limits: Limits
    is_estimate: bool
    """No call has seen this window, or the provider did not report its size."""
    calls_left: CallsLeft | None = None
    situation: Situation | None = None
    """None before the session's first call."""


def read_status_input(data: bytes) -> StatusInput:
    """What an agent wrote to its status-line command."""
    if not data.strip():
        return StatusInput()
    try:
        given = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise CtxtopError(f"Standard input is not an agent's status-line JSON: {error}") from None
    if not isinstance(given, dict):
        raise CtxtopError("Standard input is not an agent's status-line JSON: it is not an object.")
    return next(filter(None, (agent.status_input(given) for agent in agents())), StatusInput(given=given))


def resumed_session(location: Location) -> Session:
    """A session read on from where the last `status` stopped."""
    return load_session(Location(Path(os.path.realpath(location.path)), location.thread))


def status_figures(session: Session, told: StatusInput, given: Override) -> StatusFigures | None:
    """The figures as they stand. None if the session has made no call and inherits none."""
    model = told.model or session.model
    record_window(str(session.location), model, told.window_tokens)
    if not session.reader.calls:
        return None
    if told.window_tokens and not is_same_model(model, session.model):
        # The person has switched models, and no call shows it yet.
        given = given.over(Override(window=setup_of(session, model).shown_window(told.window_tokens)))
    composition = session.composition_now()
    if not session.ledger.entries:
        return StatusFigures(composition, limits_now(session, given), is_estimate=True)
    forecast = forecast_now(session, given)
    situation = situation_at(session, given=given, forecast=forecast)
    if told.cache_expires_at is not None:
        situation = situation._replace(cache_expires_at=told.cache_expires_at)
    return StatusFigures(
        composition=composition,
        limits=forecast.limits,
        is_estimate=session.just_compacted or not session.ledger.entries[-1].call.usage.reported,
        calls_left=forecast.calls_left,
        situation=situation,
    )
