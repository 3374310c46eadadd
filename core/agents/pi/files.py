"""What the ends of one of Pi's session files say."""

from ctxtop.core.agents.pi.schema import ENTRY
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.ends import first_lines, lines_with
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.model.listing import Listing, Location

_HEAD_LINES = 20


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime)
    for entry in decode_lines(first_lines(path, _HEAD_LINES), ENTRY):
        if entry.type == "session":
            listing.id, listing.cwd = entry.id or listing.id, entry.cwd
        elif entry.message and entry.message.role == "user":
            listing.title = text_of(entry.message.content)[:200]
            break
    for entry in decode_lines(lines_with(b'"usage"', path), ENTRY):
        reply = entry.message
        if reply is None or reply.role != "assistant" or reply.failed or reply.usage is None:
            continue
        if prompt_tokens := reply.usage.neutral().prompt:
            listing.model, listing.prompt_tokens = reply.model or "", prompt_tokens
            break
    return listing
