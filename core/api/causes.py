"""What caused a window's contents: the person's prompts, and groups by prompt, command and file."""

from ctxtop.core.analysis.turns import Turn, Turns
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.session.breakdown import (
    Group,
    Grouping,
    Sizes,
    basis_of,
    composition_of,
    group_window,
    largest_first,
    prompt_label,
    subgroups,
)
from ctxtop.core.session.overrides import load_overrides
from ctxtop.core.session.session import Session
from ctxtop.core.views import report_tables
from ctxtop.core.views.layout import Page, Section
from ctxtop.core.views.report import GroupedReport, grouped_report

__all__ = [
    "Group",
    "Grouping",
    "Sizes",
    "Turn",
    "Turns",
    "basis_of",
    "composition_of",
    "group_window",
    "grouped_page",
    "largest_first",
    "priced_turns",
    "prompt_label",
    "report_sections",
    "subgroups",
]


def report_sections(session: Session, call: int | None = None, *, every_call: bool = False) -> list[Section]:
    """`report` for a person: the prompts and the present window, or the blocks of one call."""
    if call is not None:
        return report_tables.call_sections(session, session.ledger.entry(call))
    return report_tables.summary_sections(session, priced_turns(session), every_call)


def priced_turns(session: Session, earlier: Turns | None = None) -> Turns:
    """The person's prompts with their growth and cost. Given an earlier result, it adds only what is new."""
    turns = earlier if earlier and earlier.is_of(session) else Turns(session, load_overrides())
    turns.catch_up()
    return turns


def grouped_page(session: Session, call: int | None = None, *, by: str) -> Page[GroupedReport]:
    """`report` with `by`, and its table."""
    if by not in tuple(Grouping):
        raise CtxtopError(f"A window is grouped by one of: {', '.join(Grouping)}.")
    grouping = Grouping(by)
    ledger = session.ledger
    number = len(ledger.entries) if call is None else call
    entry = ledger.entry(number) if ledger.entries or call is not None else None
    groups = group_window(session, number, ledger.window(number) if entry else session.window_now(), grouping)
    turns = priced_turns(session).turns if grouping is Grouping.PROMPT else []
    return Page(
        grouped_report(session, entry, grouping, groups, turns),
        report_tables.group_sections(session, entry, grouping, groups, turns),
    )
