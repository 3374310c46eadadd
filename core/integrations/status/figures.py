"""What the status line shows of a session, from the same ledger and verdict as `report` and `advise`."""

import json

from msgspec import Struct, field

from ctxtop.core.agents.agent import StatusInput
from ctxtop.core.agents.registry import agents
from ctxtop.core.agents.stated_windows import is_same_model, record_window
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.forecast import forecast_at
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Category
from ctxtop.core.session.limits import Limits, limits_now, setup_of
from ctxtop.core.session.overrides import Override, load_overrides
from ctxtop.core.session.session import Session


class StatusFigures(Struct):
    """The defaults are those of a session that has not started."""

    model: str = ""
    cwd: str = ""
    composition: dict[Category, int] = field(default_factory=dict)
    limits: Limits = Limits(None, None, recorded=False)
    is_estimate: bool = False
    """No call has seen this window, or the provider did not report its size."""
    just_compacted: bool = False
    compacts_within_turn: bool = True
    compactions: int = 0
    calls_left: CallsLeft | None = None
    situation: Situation | None = None
    """None before the session's own first call."""
    cost_usd: float | None = None
    """Worked out only when it will be shown."""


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


def status_figures(session: Session, told: StatusInput, given: Override) -> StatusFigures:
    """The figures as they stand. Also records the window that the agent gave, for the other commands."""
    model = told.model or session.model
    record_window(str(session.location), model, told.window_tokens)
    figures = StatusFigures(model=session.model, cwd=session.reader.cwd)
    if not session.reader.calls:
        return figures
    if told.window_tokens and not is_same_model(model, session.model):
        # The person has switched models, and no call shows it yet.
        given = given.over(Override(window=setup_of(session, model).shown_window(told.window_tokens)))
    entries = session.ledger.entries
    figures.composition, figures.limits = session.composition_now(), limits_now(session, given)
    figures.just_compacted, figures.compactions = session.just_compacted, len(session.reader.compactions)
    figures.compacts_within_turn = setup_of(session).compacts_within_turn
    figures.is_estimate = not entries or session.just_compacted or not entries[-1].call.usage.reported
    if entries:
        overrides = load_overrides(given)
        forecast = forecast_at(session, None, overrides)
        figures.calls_left = forecast.calls_left
        figures.situation = situation_at(session, None, forecast, PriceList(overrides))
    return figures
