"""Hits from transcripts, in words: when each was said, by whom, and what became of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from ctxtop.core.base.text import folder_name, one_line, plural
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.replies import cautions

if TYPE_CHECKING:
    from ctxtop.core.search.history.search import FoundSession, History

_SPEAKERS = {
    "user": "you",
    "assistant": "the model",
    "thinking": "the model's thinking",
    "tool_call": "a tool call",
    "tool_result": "a tool result",
    "instructions": "instructions",
    "summary": "a compaction's summary",
}
_NAMED_PROBLEMS = 5


def speaker(hit: Hit) -> str:
    assert hit.role
    if hit.subagent and hit.role == "user":
        return "the sub-agent's brief"
    return _SPEAKERS[hit.role]


def fate_words(hit: Hit) -> str:
    """Returns a phrase that says whether the model saw the hit's text."""
    left = hit.left_at_call
    if hit.fate == "subagent":
        return "only a sub-agent saw it"
    if hit.fate == "cut":
        return "cut before sending, so the model never saw it"
    if hit.fate == "kept_out":
        return "kept out by the hook, which sent a record in its place"
    if hit.fate == "unsent":
        return "not sent to the model"
    if hit.subagent:
        return "a sub-agent saw it, and its session saw the words too"
    if hit.fate == "dropped":
        return f"a compaction dropped it before call {left}"
    return f"the model saw it until call {left - 1}" if left else "the model saw it"


def when(hit: Hit) -> str:
    return f"{hit.time.astimezone():%Y-%m-%d %H:%M}" if hit.time else "no date"


def history_notes(history: "History") -> list[str]:
    notes = [f"Not searched: {one_line(problem, 300)}" for problem in history.problems[:_NAMED_PROBLEMS]]
    if rest := len(history.problems[_NAMED_PROBLEMS:]):
        notes.append(f"And {rest:,} more could not be searched.")
    if not history.hits and history.project:
        notes.append("Add --all to search every project's sessions.")
    return notes


def history_record(history: "History") -> str:
    """Returns what `search --sessions` prints."""
    query = f'"{one_line(history.query)}"'
    flags = [f"--{name} {value}" for name, value in asdict(history.only).items() if value]
    scope = plural(history.searched, "transcript")
    if flags:
        scope += f", with {' '.join(flags)}"
    if not history.hits:
        return "\n".join([f"No match for {query} in {scope}.", *history_notes(history)])
    sessions = plural(len(history.sessions), "session")
    count = f"the best {sessions}, and more match" if history.more_sessions else f"found in {sessions}"
    lines = [f"{query}: {count} (searched {scope})"]
    for session in history.sessions:
        lines += ["", *_session_lines(session, with_project=not history.project)]
    more = "More: ctxtop get ADDRESS, or ctxtop SESSION to open one"
    if history.more:
        more += f"; --limit N shows more {'sessions' if history.more_sessions else 'hits'}"
    return "\n".join([*lines, "", *history_notes(history), more])


def _session_lines(session: "FoundSession", *, with_project: bool) -> list[str]:
    best = session.hits[0]
    project = folder_name(best.project) if with_project else ""
    name = f"{best.agent} {one_line(best.session, 40)}"
    lacks = f"lacks: {one_line(' '.join(session.lacks), 60)}" if session.lacks else ""
    lines = [" | ".join(filter(None, (when(best), project, name, one_line(best.session_title, 50), lacks)))]
    for hit in session.hits:
        who = speaker(hit)
        if hit.role in ("tool_call", "tool_result") and hit.source:
            who += f": {one_line(hit.source, 60)}"
        # The heading names the words that the session lacks, which matters more than what one block does.
        warnings = [] if hit.missing else cautions(hit)
        lines.append("  " + " | ".join([f"call {hit.call}", who, fate_words(hit), *warnings]))
        lines += [f"    {line}" for line in hit.marked.split("\n")]
        lines.append(f"  [{hit.address}]")
    if best.resume:
        lines.append(f"  Resume: {best.resume}")
    return lines


def whereabouts(hit: Hit) -> str:
    """Returns a few words on whether the open session's window has the hit's text."""
    if hit.fate == "cut":
        return "cut before sending"
    if hit.fate == "kept_out":
        return "kept out by the hook"
    if hit.entered_at_call is None:
        return "on disk only"
    return "in the window" if hit.in_window else f"left at call {hit.left_at_call}"


def session_record(query: str, hits: Sequence[Hit], notes: Sequence[str] = ()) -> str:
    """Returns what `search --session` prints."""
    if not hits:
        miss = f'No match for "{one_line(query)}" in the index or this session\'s transcript.'
        return "\n".join([miss, *notes, "Use --sessions to search the project's other sessions."])
    lines = [f'"{one_line(query)}": {plural(len(hits), "hit")}']
    for hit in hits:
        name = [hit.source] if hit.transcript else []
        facts = (*name, hit.address, whereabouts(hit), f"~{hit.tokens} tokens", *cautions(hit))
        lines += [f"[{' | '.join(facts)}]", hit.marked]
    return "\n".join([*lines, *notes, "More: ctxtop get ADDRESS"])
