"""Copilot CLI's sub-agents, and what the ends of a session's file say."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ctxtop.core.agents.copilot.schema import EVENT, CopilotFields
from ctxtop.core.agents.reading.ends import first_lines, last_lines, lines_with
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.model.records import parse_time

_HEAD_LINES = 20
_SIZING_TYPES = ("session.usage_record", "session.shutdown", "assistant.message")


def subagent_locations(path: Path, since: float) -> list[Location]:
    """Their events are among the session's, which is read backwards only as far as `since`."""
    threads: dict[str, None] = {}
    for event in decode_lines(last_lines(path) if since else lines_with(b'"agentId"', path), EVENT):
        if (time := parse_time(event.timestamp)) and time.timestamp() < since:
            break
        if event.agent_id:
            threads[event.agent_id] = None
    return [Location(path, thread) for thread in threads]


def glance(location: Location, agent: str) -> Listing:
    path, thread = location.path, location.thread
    listing = Listing(thread or path.parent.name, agent, location, path.stat().st_mtime)
    listing.is_subagent = bool(thread)
    for kind, fields in _events(first_lines(path, _HEAD_LINES), "", ("session.start", "user.message")):
        if kind == "session.start":
            listing.cwd = fields.context.cwd if fields.context else ""
            listing.id = thread or fields.session_id or listing.id
            listing.parent_id = (fields.session_id or "") if thread else ""
        elif fields.is_typed and not thread:
            listing.title = (fields.content or "")[:200]
            break
    if thread:
        _describe_subagent(listing)
    replies = 0
    for kind, fields in _events(last_lines(path), thread, _SIZING_TYPES):
        listing.model = listing.model or fields.model or ""
        listing.prompt_tokens = listing.prompt_tokens or fields.counted_tokens
        if fields.usage:
            listing.prompt_tokens = fields.usage.neutral().prompt or listing.prompt_tokens
        replies += kind == "assistant.message" and not fields.chunk_index
        if fields.usage or replies > 1:  # A version that records usage does so before each reply.
            break
    return listing


def _describe_subagent(listing: Listing) -> None:
    path, thread = listing.location.path, listing.location.thread
    lines = lines_with(thread.encode(), path)
    events = (event for event in decode_lines(lines, EVENT) if event.agent_id == thread)
    for index, event in enumerate(events):
        if not index and (time := parse_time(event.timestamp)):
            listing.modified = time.timestamp()
        if event.type == "subagent.started":
            with suppress(ValueError, RecursionError):
                listing.title = event.fields().agent_display_name or ""
            return


def _events(
    lines: Iterable[bytes], thread: str, kinds: tuple[str, ...]
) -> Iterator[tuple[str, CopilotFields]]:
    for event in decode_lines(lines, EVENT):
        if event.type in kinds and (event.agent_id or "") == thread:
            with suppress(ValueError, RecursionError):
                yield event.type, event.fields()
