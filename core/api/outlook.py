"""The verdict alone, for a header or a row of a table. It is quick to import and to work out."""

from ctxtop.core.analysis.advice.forecast import forecast_at
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.session.overrides import load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views.outlook import Outlook

__all__ = ["Outlook", "outlook"]


def outlook(session: Session, call: int | None = None) -> Outlook:
    """The verdict and the room left, at a cost that does not grow with the session."""
    overrides = load_overrides()
    forecast = forecast_at(session, call, overrides)
    situation = situation_at(session, call, forecast, PriceList(overrides))
    return Outlook(forecast, situation, is_live=call is None)
