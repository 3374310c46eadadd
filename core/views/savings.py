"""What `savings` prints."""

from ctxtop.core.base.text import one_line, plural
from ctxtop.core.integrations.savings import SavingsReport
from ctxtop.core.views.layout import Section, table


def savings_sections(report: SavingsReport) -> list[Section]:
    title = "What ctxtop saved"
    if not (report.sources or report.net.tokens):
        return [Section(title, ("This session did not use ctxtop. `ctxtop install` adds it to your agent.",))]
    amounts = [
        ("Kept out", report.kept_out),
        *(
            (f"  {one_line(source.label, 50)}{_times(source.times_indexed)}", source.amount)
            for source in report.sources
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
