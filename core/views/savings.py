"""What `savings` prints."""

from msgspec import Struct

from ctxtop.core.base.text import one_line, plural
from ctxtop.core.integrations.savings import SessionSavings
from ctxtop.core.views.document import Document
from ctxtop.core.views.layout import Section, table


class SavingsAmount(Struct):
    tokens: int
    carried: int
    """Summed over every call whose prompt held the text, or would have."""


class KeptOutSource(Struct):
    label: str
    times_indexed: int
    amount: SavingsAmount


class SavingsReport(Document):
    """Every figure is an estimate. `net` is `kept_out` less the four costs."""

    calls: int
    sources: list[KeptOutSource]
    kept_out: SavingsAmount
    returned: SavingsAmount
    definitions: SavingsAmount
    briefs: SavingsAmount
    compaction_notes: SavingsAmount
    net: SavingsAmount
    lookup_calls: int
    """Model calls that did nothing but use ctxtop. The agent might have made them anyway."""
    lookup_prompt_tokens: int


def savings_report(found: SessionSavings, calls: int) -> SavingsReport:
    costs = (found.returned, found.definitions, found.briefs, found.notes)
    tokens = sum(each.amount.tokens for each in found.kept)
    carried = sum(each.amount.carried for each in found.kept)
    return SavingsReport(
        calls=calls,
        sources=[
            KeptOutSource(each.label, each.times_stored, SavingsAmount(*each.amount)) for each in found.kept
        ],
        kept_out=SavingsAmount(tokens, carried),
        returned=SavingsAmount(*found.returned),
        definitions=SavingsAmount(*found.definitions),
        briefs=SavingsAmount(*found.briefs),
        compaction_notes=SavingsAmount(*found.notes),
        net=SavingsAmount(
            tokens - sum(each.tokens for each in costs), carried - sum(each.carried for each in costs)
        ),
        lookup_calls=len(found.lookups),
        lookup_prompt_tokens=sum(found.lookups),
    )


def savings_sections(report: SavingsReport) -> list[Section]:
    title = "What ctxtop saved"
    if not (report.sources or report.net.tokens):
        return [Section(title, ("This session did not use ctxtop. `ctxtop install` adds it to your agent.",))]
    amounts = [
        ("Kept out", report.kept_out),
        *(
            (f"  {one_line(each.label, 50)}{_times(each.times_indexed)}", each.amount)
            for each in report.sources
        ),
        ("Less records and slices returned", report.returned),
        ("Less tool definitions", report.definitions),
        ("Less briefs for compactions", report.briefs),
        ("Less notes after compactions", report.compaction_notes),
        ("Net saving", report.net),
    ]
    notes = []
    if report.lookup_calls:
        notes.append(
            f"Not subtracted: {plural(report.lookup_calls, 'call')} that only used ctxtop, "
            f"with {report.lookup_prompt_tokens:,} prompt tokens."
        )
    rows = [(name, f"~{amount.tokens:,}", f"~{amount.carried:,}") for name, amount in amounts]
    return [table(title, ("", ">Tokens", f">Over {plural(report.calls, 'call')}"), rows, notes=notes)]


def _times(count: int) -> str:
    return f" (indexed {count} times)" if count > 1 else ""
