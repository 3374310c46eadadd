"""Whether to compact, and where a session's tokens were wasted."""

from ctxtop.core.analysis.advice import advice, losses
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session
from ctxtop.core.views import advice as views
from ctxtop.core.views.page import Page

__all__ = ["advice_page", "advise", "compaction_page"]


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
