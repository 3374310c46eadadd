"""Whether to compact, and where a session's tokens were wasted."""

from ctxtop.core.analysis.advice import advice, losses
from ctxtop.core.analysis.advice.decision import Verdict
from ctxtop.core.analysis.advice.forecast import forecast_at, forecast_now
from ctxtop.core.analysis.advice.situation import situation_at
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session
from ctxtop.core.views import advice as views
from ctxtop.core.views.outlook import Outlook
from ctxtop.core.views.page import Page

__all__ = ["Outlook", "Verdict", "advice_page", "advise", "compaction_page", "outlook"]


def outlook(session: Session, call: int | None = None, *, given: Override = NO_OVERRIDE) -> Outlook:
    """The verdict and the room left, at a cost that does not grow with the session."""
    if not session.ledger.entries:
        raise NothingFound("The session has made no call yet, so there is nothing to advise on.")
    forecast = forecast_at(session, call, given) if call else forecast_now(session, given)
    return Outlook(forecast, situation_at(session, call, given, forecast=forecast), is_live=call is None)


def advise(session: Session, call: int | None = None, *, given: Override = NO_OVERRIDE) -> views.AdviceReport:
    """The advice as of a call, by default as things stand."""
    return advice_page(session, call, given=given).document


def advice_page(
    session: Session,
    call: int | None = None,
    *,
    given: Override = NO_OVERRIDE,
    rows: int | None = None,
    cancelled: IsCancelled | None = None,
) -> Page[views.AdviceReport]:
    """`advise`, with its sentences and tables of at most `rows` rows. The first section is the verdict."""
    found = advice.advise(session, call, given, cancelled=cancelled)
    return Page(views.advice_report(found), views.advice_sections(found, rows))


def compaction_page(session: Session, place: int) -> Page[views.PastCompaction]:
    """What the session's first, second or later compaction dropped and kept."""
    aftermath = losses.aftermath_of(session, losses.compaction_numbered(session, place))
    return Page(views.aftermath_report(aftermath), views.aftermath_sections(aftermath))
