"""Where Gemini CLI keeps its chats, and what the ends of one say."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.document import read_document_start
from ctxtop.core.agents.reading.ends import first_lines, last_match
from ctxtop.core.agents.reading.lines import ANY_OBJECT, decode_lines
from ctxtop.core.agents.session_files import files_under, written_since
from ctxtop.core.model.listing import Listing, Location

INJECTED = {"<session_context>": "Session context", "<hook_context>": "Hook context"}

_HEAD_LINES = 12
# Quotes inside strings are escaped, so this matches only real fields, in either form of the file.
_USAGE = rb'"tokens":\s*\{\s*"input":\s*([1-9]\d{0,11})[^}]*\}(?:,\s*"model":\s*"([^"]*)")?'


def locations(folders: list[Path]) -> Iterator[Location]:
    projects = files_under(folders, range(1, 2), ("chats",))
    return (Location(path) for path in _chats(projects) if path.name.startswith("session-"))


def subagent_locations(path: Path, since: float = 0) -> list[Location]:
    """They are in a folder named by the session's id."""
    ids = (str(record["sessionId"]) for record in _first_records(path) if "sessionId" in record)
    session_id = next(ids, "")
    if not re.fullmatch(r"[\w-]+", session_id):
        return []
    return written_since(_chats([path.parent / session_id]), since)


def _chats(folders: Iterable[Path]) -> Iterator[Path]:
    """Resuming an old `.json` chat copies it to `.jsonl`, which is then the live one."""
    for path in files_under(folders, range(1), (".json", ".jsonl")):
        if path.suffix == ".jsonl" or not os.path.exists(f"{path}l"):
            yield path


def project_of(path: Path) -> str:
    chats_folder = next((parent for parent in path.parents[:2] if parent.name == "chats"), None)
    try:
        return chats_folder.with_name(".project_root").read_text("utf-8").strip() if chats_folder else ""
    except (OSError, ValueError):
        return ""


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime, project_of(path))
    for record in _first_records(path):
        if isinstance(record.get("sessionId"), str):
            listing.id, listing.is_subagent = record["sessionId"], record.get("kind") == "subagent"
        elif record.get("type") == "user" and (title := _typed_text(record.get("content"))):
            listing.title = title[:200]
            break
    if listing.is_subagent:
        listing.parent_id = path.parent.name
    if found := last_match(path, _USAGE):
        listing.prompt_tokens, listing.model = int(found[1]), (found[2] or b"").decode(errors="replace")
    return listing


def _first_records(path: Path) -> Iterator[dict[str, Any]]:
    if path.suffix != ".json":
        return decode_lines(first_lines(path, _HEAD_LINES), ANY_OBJECT)
    document = read_document_start(path)
    return decode_lines([document.header("messages"), *document.items("messages")], ANY_OBJECT)


def _typed_text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    texts = (text_of(part.get("text") if isinstance(part, dict) else part) for part in parts)
    return next((text for text in texts if text and not text.startswith((*INJECTED, "/"))), "")
