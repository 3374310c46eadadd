"""An agent's searches in words: the flagged ones in full, and a line for each other that missed."""

from collections import Counter
from collections.abc import Iterator

from ctxtop.core.analysis.searches.model import AuditReport, CheckedSearch
from ctxtop.core.base.text import byte_size, one_line, plural, short_count
from ctxtop.core.views.layout import Section, fit_label, table

_ROOM_FOR_PATHS = 30
_IN_BRIEF = {
    "bad_filter": "its filter selects no file",
    "syntax": "the pattern is misread",
    "case": "in another letter case",
    "filter": "outside the filter",
    "path": "outside the path",
    "ignored": "in an ignored file",
    "hidden": "in a hidden file",
    "multiline": "across lines",
    "encoding": "in another encoding",
    "changed": "written later",
    "cut": "cut short",
    "absent": "not in the project",
    "unknown": "nothing found",
}
_BEFORE_A_MATCH = {"cut": "It left out", "changed": "It is now in", "path": "It is in", "filter": "It is in"}


def audit_sections(audit: AuditReport, *, lists_all: bool) -> list[Section]:
    """The subject of each row is its `CheckedSearch`."""
    return [*_own_sections(audit, lists_all), *_subagent_sections(audit)]


def _own_sections(audit: AuditReport, lists_all: bool) -> list[Section]:
    flagged = [search for search in audit.searches if search.flagged]
    flagged.sort(key=lambda search: search.found_later is not None)  # The agent may still lack the others.
    listed = [
        search for search in audit.searches if lists_all or not (search.flagged or search.result == "hits")
    ]
    notes = list(audit.notes)
    if hidden := len(audit.searches) - len(listed) - len(flagged) * (not lists_all):
        notes.insert(
            0, f"--all adds the {hidden:,} that had hits, and --call N explains one call's searches."
        )
    rest = table(
        "All searches" if lists_all else "Not flagged",
        (">Call", "Search", "Result"),
        ((str(search.call), asked(search, 56), in_brief(search)) for search in listed),
        notes=notes,
        subjects=listed,
    )
    if not (flagged and listed):
        summary = Section(
            headline(audit), tuple(_runs(audit)), rest.headings, rest.rows, rest.notes, rest.subjects
        )
        return [summary, *map(search_section, flagged)]
    return [Section(headline(audit), tuple(_runs(audit))), *map(search_section, flagged), rest]


def _subagent_sections(audit: AuditReport) -> Iterator[Section]:
    if not audit.subagents:
        return
    rows = ((one_line(agent.title, 40), _tally(agent.searches)) for agent in audit.subagents)
    note = "`ctxtop report` names their sessions, for an `audit` of each."
    yield table("Sub-agents", ("Task", "Searches"), rows, notes=[note])
    for agent in audit.subagents:
        for search in agent.searches:
            if search.flagged:
                title = f"✗ Sub-agent “{one_line(agent.title, 40)}”, call {search.call}: {asked(search)}"
                yield Section(title, tuple(sentences(search)))


def headline(audit: AuditReport) -> str:
    """`41 searches, 5 empty, 1 flagged`."""
    return _tally(audit.searches)


def _tally(searches: list[CheckedSearch]) -> str:
    results = Counter(search.result for search in searches)
    counts = {"empty": results["empty"], "cut": results["cut"], "failed": results["error"]}
    parts = [f"{count:,} {word}" for word, count in counts.items() if count]
    flagged = sum(search.flagged for search in searches)
    return ", ".join([plural(len(searches), "search", "searches"), *parts, f"{flagged:,} flagged"])


def _runs(audit: AuditReport) -> Iterator[str]:
    if audit.runs:
        shrank = (
            f"{audit.runs_that_shrank:,} of {plural(len(audit.runs), 'context-mode run')} shrank anything."
        )
        size = byte_size(sum(run.reply_bytes for run in audit.runs if not run.shrank))
        have_all = audit.runs_that_shrank == len(audit.runs)
        yield shrank if have_all else f"{shrank} The others sent all their output, {size}."


def asked(search: CheckedSearch, width: int = 200) -> str:
    """`Grep PINATA in .env*`. The paths give way first, and then the end of the pattern."""
    name = one_line(search.tool if search.route == "tool" else search.engine, 30)
    room = max(width - len(name) - 1, 12)
    if not search.where or room < _ROOM_FOR_PATHS:
        return f"{name} {one_line(search.query, room)}"
    where = one_line(search.where, 1000)
    query = one_line(search.query, max(room - len(f" in {where}"), room // 2))
    return f"{name} {query} in {fit_label(where, room - len(query) - len(' in '))}"


def in_brief(search: CheckedSearch, width: int = 80) -> str:
    """How it ended, in a few words. The place is left out if `width` has no room for the file's name."""
    if search.reason is None:
        return search.cause or "hits"
    if search.word:
        return search.cause or ("nothing found" if search.result == "empty" else search.outcome)
    words = _IN_BRIEF[search.reason]
    if search.result == "error" and search.reason == "unknown":
        words = one_line(search.cause, 60).rstrip(".")
    elif search.result == "error":
        words = f"failed, {'no such path' if search.reason == 'path' else words}"
    if match := search.match:
        lead = f"{words}: "
        if search.result == "cut":
            lead = f"{words}, before "
        elif search.reason in ("bad_filter", "syntax"):
            lead = f"{words}, and missed "
        room = min(width - len(lead), 48)
        if room >= min(len(match.place), len(f"…/{match.place.rpartition('/')[2]}"), 48):
            return lead + fit_label(one_line(match.place, 1000), room)
    if later := search.found_later:
        with_call = f"{words}; found at call {later.call}"
        return with_call if len(with_call) <= width else words
    return words


def search_section(search: CheckedSearch) -> Section:
    """One search with all that is known of it."""
    mark = "✗ " if search.flagged else ""
    return Section(f"{mark}Call {search.call}: {asked(search)}", tuple(sentences(search)))


def sentences(search: CheckedSearch) -> Iterator[str]:
    if search.cause:
        yield search.cause
    elif search.result == "hits":
        yield f"It had hits: {plural(search.reply.count(chr(10)) + 1, 'line')}."
    if match := search.match:
        lead = _BEFORE_A_MATCH.get(search.reason or "", "It missed")
        text = f": {one_line(match.text, 160)}" if match.text else "."
        yield f"{lead} {one_line(match.place, 200)}{text}"
        if match.commit:
            yield f"That file has changed since, so it was read from commit {match.commit[:7]}."
        elif match.has_changed and search.reason != "changed":
            yield "That file has been written since the search, and may have been different then."
    yield from search.notes
    if search.said_next:
        yield f"The model then said: “{search.said_next}”"
    if later := search.found_later:
        place = f", in {one_line(later.path)}" if later.path else ""
        tokens = f" and {short_count(later.tokens)} tokens" if later.tokens else ""
        yield f"The agent found it at call {later.call}{place}, {plural(later.calls, 'call')}{tokens} later."
    if search.retry:
        is_there_now = search.match and not search.match.commit
        yield f"{'This finds it' if is_there_now else 'Try'}: {search.retry}"
