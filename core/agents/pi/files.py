"""What the ends of one of Pi's session files say."""

from ctxtop.core.agents.pi.schema import ENTRY
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.ends import first_lines, late_short_lines, lines_with
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.model.listing import Listing, Location

_HEAD_LINES = 20


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime)
    name = ""
    for entry in decode_lines(first_lines(path, _HEAD_LINES), ENTRY):
        if entry.type == "session":
            listing.id, listing.cwd = entry.id or listing.id, entry.cwd
        elif entry.type == "session_info":
            name = entry.name or ""
        elif entry.message and entry.message.role == "user":
            listing.title = text_of(entry.message.content)[:200]
            break
    renamings = decode_lines((line for line in late_short_lines(path) if b'"session_info"' in line), ENTRY)
    name = next((entry.name or "" for entry in renamings if entry.type == "session_info"), name)
    listing.title = name or listing.title
    for entry in decode_lines(lines_with(b'"usage"', path), ENTRY):
        reply = entry.message
        if reply is None or reply.role != "assistant" or reply.failed or reply.usage is None:
            continue
        if prompt_tokens := reply.usage.neutral().prompt:
            listing.model, listing.prompt_tokens = reply.model or "", prompt_tokens
            break
    return listing
