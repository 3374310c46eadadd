"""How large the prompt will be after a compaction."""

from ctxtop.core.model.records import TOOL_RESULTS, Category
from ctxtop.core.model.retention import Retention
from ctxtop.core.session.limits import retention_at
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

# Older calls' blocks are not kept when a session is resumed from its saved figures.
_CALLS_WITH_BLOCKS = 20
# For a file that was used earlier than that, or edited and not read.
_USUAL_FILE_TOKENS = 1000
# The plan, to-dos and skills that come back with the files.
_REMINDER_TOKENS = 1000


def size_after(session: Session, number: int) -> int:
    """The prompt to expect after compacting at a call: the prefix, a summary, and what the agent keeps.

    Once the session has been compacted, it goes by what that compaction left.
    """
    entry = last_work_entry(session, number)
    starts = [compaction.before_call for compaction in session.compactions_before(entry.number)]
    opening = session.ledger.entry(max(starts, default=1))
    history = entry.prompt_tokens - entry.prefix_tokens
    if starts:
        rest = opening.prompt_tokens - opening.prefix_tokens
    else:
        kept = retention_at(session, entry)
        rest = (
            min(opening.composition[Category.INSTRUCTIONS], entry.composition[Category.INSTRUCTIONS])
            + min(entry.composition[Category.USER], kept.user_tokens)
            + kept.recent_tokens
            + summary_tokens(kept, history)
            + min(_attached_files(session, entry.number, kept), entry.composition[TOOL_RESULTS])
        )
    # Tools that were loaded on demand since the window opened are not loaded again.
    return min(entry.prefix_tokens, opening.prefix_tokens) + min(rest, history)


def summary_tokens(kept: Retention, history_tokens: int) -> int:
    """The summary's length. A short conversation gets a short one."""
    return min(kept.summary_tokens, history_tokens // 5)


def last_work_entry(session: Session, number: int) -> Entry:
    """A call's entry or, since a summarising call may go without the tools, the one before that."""
    entry = session.ledger.entry(number)
    return session.ledger.entry(number - 1) if entry.call.purpose == "summary" and number > 1 else entry


def _attached_files(session: Session, number: int, kept: Retention) -> int:
    """The tokens of the last-used files, for an agent that attaches those again unless they are large."""
    if not kept.recent_files:
        return 0
    sizes: dict[str, int] = {}
    for entry in reversed(session.ledger.entries[max(0, number - _CALLS_WITH_BLOCKS) : number]):
        for block, tokens in entry.entered.items():
            tool = block.tool
            if not tool or not tool.paths or block.category is not TOOL_RESULTS or block.failed:
                continue
            path = tool.paths[0]
            if path in sizes or len(sizes) < kept.recent_files:
                sizes[path] = max(sizes.get(path, 0), 0 if tool.writes else tokens)
    attached = sum(size or _USUAL_FILE_TOKENS for size in sizes.values() if size <= kept.file_tokens)
    return _REMINDER_TOKENS + attached + _USUAL_FILE_TOKENS * (kept.recent_files - len(sizes))
