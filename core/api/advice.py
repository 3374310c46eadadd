"""Whether to compact, and where a session's tokens were wasted."""

import time

from msgspec import convert

from ctxtop.core.analysis.advice.advice import Advice
from ctxtop.core.analysis.advice.decision import Verdict
from ctxtop.core.analysis.advice.losses import aftermath_of
from ctxtop.core.analysis.turns import whole_cost
from ctxtop.core.api.brief import brief
from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views.advice import (
    AdviceReport,
    PastCompaction,
    advice_report,
    advice_sections,
    compaction_sections,
)
from ctxtop.core.views.layout import Page

__all__ = ["advice_page", "advise", "brief", "compaction_page"]


def advise(session: SessionOrName, call: int | None = None, *, given: Override = NO_OVERRIDE) -> AdviceReport:
    """The advice as of a call, by default as things stand."""
    return advice_page(opened(session), call, given=given).document


def advice_page(
    session: Session,
    call: int | None = None,
    *,
    given: Override = NO_OVERRIDE,
    rows: int | None = None,
    cancelled: IsCancelled | None = None,
) -> Page[AdviceReport]:
    """`advise`, with its sentences and tables of at most `rows` rows. The first section is the verdict."""
    overrides = load_overrides(given)
    advice = Advice(session, call, overrides, time.time(), cancelled)
    if call is None and advice.cost_usd is not None:
        advice.cost_usd = whole_cost(session, overrides)
    paste = send_first = ""
    if advice.decision.verdict is not Verdict.CARRY_ON:
        written = brief(session, call)
        paste = written.line
        send_first = written.text if paste and not session.agent.compact_takes_instruction else ""
    report = advice_report(advice, paste, send_first)
    return Page(report, advice_sections(advice, report, rows))


def compaction_page(session: Session, place: int) -> Page[PastCompaction]:
    """What the session's first, second or later compaction dropped and kept."""
    compactions = session.reader.compactions
    if not 1 <= place <= len(compactions):
        raise CtxtopError(f"There is no compaction {place}: the session has {len(compactions)}.")
    aftermath = aftermath_of(session, compactions[place - 1], len(session.ledger.entries))
    return Page(convert(aftermath, PastCompaction, from_attributes=True), compaction_sections(aftermath))
