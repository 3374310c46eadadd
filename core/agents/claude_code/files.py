"""Where Claude Code keeps sessions and their sub-agents, and what the ends of a file say."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ctxtop.core.agents.claude_code import schema
from ctxtop.core.agents.claude_code.settings import config_folders
from ctxtop.core.agents.reading.content import tag_name
from ctxtop.core.agents.reading.lines import decode_line, first_lines, last_lines
from ctxtop.core.model.records import Listing, Location, SubAgent

DECODER = msgspec.json.Decoder(schema.Record, strict=False)
_HEAD_LINES = 40


class _AgentMeta(msgspec.Struct, rename="camel"):
    description: str = ""
    tool_use_id: str = ""


def folders() -> list[Path]:
    return [folder / "projects" for folder in config_folders()]


def locations() -> Iterator[Location]:
    for folder in folders():
        for path in folder.glob("*/*.jsonl"):
            if not path.name.startswith("agent-"):
                yield Location(path)


def slug(project: Path) -> str:
    return re.sub("[^A-Za-z0-9-]", "-", str(project))


def head_records(path: Path) -> Iterator[schema.Record]:
    for line in first_lines(path, _HEAD_LINES):
        # A record's type is before or after its content, and the first lines can be long.
        if b'"user"' in line[:1024] or b'"user"' in line[-1024:]:
            yield from decode_line(line, DECODER)


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime)
    sidechain = None
    for record in head_records(path):
        listing.cwd = listing.cwd or record.cwd or ""
        sidechain = bool(record.is_sidechain) if sidechain is None else sidechain
        if title := prompt_of(record):
            listing.title = title
            break
    for line in last_lines(path):
        if b'"usage"' not in line and b'-title"' not in line:
            continue
        for record in decode_line(line, DECODER):
            listing.title = record.custom_title or record.ai_title or listing.title
            message = record.message
            if message and bool(record.is_sidechain) == bool(sidechain) and (usage := schema.billed(message)):
                listing.model, listing.prompt_tokens = message.model or "", schema.prompt_tokens(usage)
                listing.cwd = listing.cwd or record.cwd or ""
                return listing
    return listing


def prompt_of(record: schema.Record) -> str:
    """What the person typed, if the record is that."""
    if record.type != "user" or record.is_meta or record.is_compact_summary or not record.message:
        return ""
    content = record.message.content or ""
    texts = [content] if isinstance(content, str) else [part.text or "" for part in content]
    return next((text[:200] for text in texts if text and not tag_name(text)), "")


def subagents(path: Path, session_id: str) -> Iterator[SubAgent]:
    nested = sorted((path.with_suffix("") / "subagents").rglob("agent-*.jsonl"))
    beside = [] if path.name.startswith("agent-") else sorted(path.parent.glob("agent-*.jsonl"))
    for file in nested + beside:
        if file.name.startswith("agent-acompact-") or "model-calls" in file.parts:
            continue
        first = next(head_records(file), schema.Record())
        if file.parent == path.parent and first.session_id != session_id:
            continue
        try:
            meta = msgspec.json.decode(file.with_suffix(".meta.json").read_bytes(), type=_AgentMeta)
        except (OSError, ValueError):
            meta = _AgentMeta()
        yield SubAgent(Location(file), meta.description or prompt_of(first) or file.stem, meta.tool_use_id)


def parent_session(subagent: Path, session_id: str) -> Path | None:
    candidates = (folder / f"{Path(session_id).name}.jsonl" for folder in subagent.parents[:5])
    return next(
        (
            path
            for path in candidates
            if path != subagent and os.path.isfile(path) and os.access(path, os.R_OK)
        ),
        None,
    )
