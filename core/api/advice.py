"""Whether to compact, and where a session's tokens were wasted."""

import time

from ctxtop.core.analysis.advice import losses
from ctxtop.core.analysis.advice.advice import Advice
from ctxtop.core.analysis.advice.decision import Verdict
from ctxtop.core.api.brief import brief
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views import advice as views
from ctxtop.core.views.compaction import PastCompaction, compaction_report, compaction_sections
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
    advice = Advice(session, call, load_overrides(given), time.time(), cancelled)
    paste = send_first = ""
    if advice.decision.verdict is not Verdict.CARRY_ON:
        written = brief(session, call)
        paste = written.line
        send_first = written.text if paste and not session.agent.compact_takes_instruction else ""
    return Page(
        views.advice_report(advice, paste, send_first), views.advice_sections(advice, paste, send_first, rows)
    )


def compaction_page(session: Session, place: int) -> Page[PastCompaction]:
    """What the session's first, second or later compaction dropped and kept."""
    aftermath = losses.aftermath_of(
        session, losses.compaction_numbered(session, place), len(session.ledger.entries)
    )
    return Page(compaction_report(aftermath), compaction_sections(aftermath))
