"""Hits from transcripts, in words: when each was said, by whom, and what became of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ctxtop.core.base.text import folder_name, one_line, plural
from ctxtop.core.search.index.replies import cautions

if TYPE_CHECKING:
    from ctxtop.core.search.history.search import History
    from ctxtop.core.search.transcripts.fates import Occasion
    from ctxtop.core.search.transcripts.search import Located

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


def speaker(occasion: "Occasion") -> str:
    if occasion.subagent and occasion.role == "user":
        return "the sub-agent's brief"
    return _SPEAKERS[occasion.role]


def fate_words(occasion: "Occasion") -> str:
    """Whether the model had the text."""
    left = occasion.left_at_call
    if occasion.fate == "subagent":
        return "only a sub-agent saw it"
    if occasion.fate == "cut":
        return "cut before sending, so the model never saw it"
    if occasion.fate == "kept_out":
        return "kept out by the hook, which sent a record in its place"
    if occasion.fate == "unsent":
        return "not sent to the model"
    if occasion.subagent:
        return "a sub-agent saw it, and its session saw the words too"
    if occasion.fate == "dropped":
        return f"a compaction dropped it before call {left}"
    return f"the model saw it until call {left - 1}" if left else "the model saw it"


def when(occasion: "Occasion") -> str:
    return f"{occasion.time.astimezone():%Y-%m-%d %H:%M}" if occasion.time else "no date"


def history_notes(history: "History") -> list[str]:
    notes = [f"Not searched: {one_line(problem, 300)}" for problem in history.problems[:_NAMED_PROBLEMS]]
    if rest := len(history.problems[_NAMED_PROBLEMS:]):
        notes.append(f"And {rest:,} more could not be searched.")
    if not history.hits and history.project:
        notes.append("Add --all to search every project's sessions.")
    return notes


def history_record(history: "History") -> str:
    """What `search --sessions` prints."""
    query, scope = f'"{one_line(history.query)}"', plural(history.sessions, "session")
    if not history.hits:
        return "\n".join([f"No match for {query} in {scope}.", *history_notes(history)])
    lines = [f"{query}: {plural(len(history.hits), 'hit')} in {scope}"]
    for each in history.hits:
        occasion, hit = each.occasion, each.hit
        assert occasion
        who = hit.source if occasion.role in ("tool_call", "tool_result") else ""
        where = "" if history.project else folder_name(occasion.folder)
        session = f"{occasion.agent} {one_line(occasion.session, 40)}, call {occasion.call}"
        lines += [
            "",
            " | ".join(filter(None, (when(occasion), where, session, one_line(occasion.title, 50)))),
            " | ".join(
                [
                    f"{speaker(occasion)}: {one_line(who, 60)}" if who else speaker(occasion),
                    fate_words(occasion),
                    *cautions(hit),
                ]
            ),
            *(f"    {line}" for line in hit.marked.split("\n")),
            f"[{hit.address}]",
        ]
    more = "More: ctxtop get ADDRESS, or ctxtop SESSION to open one"
    return "\n".join(
        [*lines, "", *history_notes(history), f"{more}; --limit N shows more" if history.more else more]
    )


def whereabouts(located: "Located") -> str:
    """Where a hit stands to the open session's window."""
    if located.occasion and located.occasion.fate == "cut":
        return "cut before sending"
    if located.occasion and located.occasion.fate == "kept_out":
        return "kept out by the hook"
    if located.stay is None:
        return "on disk only"
    return "in the window" if located.in_window else f"left at call {located.stay.left}"


def session_record(query: str, hits: Sequence["Located"], notes: Sequence[str] = ()) -> str:
    """What `search --session` prints."""
    if not hits:
        miss = f'No match for "{one_line(query)}" in the index or this session\'s transcript.'
        return "\n".join([miss, *notes, "Use --sessions to search the project's other sessions."])
    lines = [f'"{one_line(query)}": {plural(len(hits), "hit")}']
    for each in hits:
        hit = each.hit
        name = [hit.source] if each.in_transcript else []
        facts = (*name, hit.address, whereabouts(each), f"~{each.tokens} tokens", *cautions(hit))
        lines += [f"[{' | '.join(facts)}]", hit.marked]
    return "\n".join([*lines, *notes, "More: ctxtop get ADDRESS"])
