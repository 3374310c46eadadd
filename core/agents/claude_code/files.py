"""Where Claude Code keeps sessions and their sub-agents, and what the ends of a file say."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ctxtop.core.agents.agent import SideFile
from ctxtop.core.agents.claude_code import schema
from ctxtop.core.agents.claude_code.open_sessions import SCRIPT_ENTRYPOINTS
from ctxtop.core.agents.claude_code.schema import RECORD
from ctxtop.core.agents.reading.content import tag_name
from ctxtop.core.agents.reading.ends import first_lines, last_lines, late_short_lines
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.agents.session_files import entries_of, move_to, written_since
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.model.listing import Listing, Location, SubAgent

_HEAD_LINES = 40
# A record's own fields come before or after its content, which can be long.
FIELD_BYTES = 1024
# Claude Code keeps writing the names again. In 84 public sessions the last was at most 37 KB from the end.
_NAME_REACH = 64_000
_TAIL_REPLIES = 20
_PROBE_BYTES = 12 << 10
_PROGRESS = b'"type":"progress"'
_COMMAND_PARTS = r"(?s)<command-(?:name|args)>(.*?)</command-"
_PARENT_TOOL = rb'"parentToolUseID":"[^"]+"'


class _AgentMeta(msgspec.Struct):
    description: str = ""


def head_records(path: Path) -> Iterator[schema.ClaudeRecord]:
    """The user records among the file's first lines."""
    for line in first_lines(path, _HEAD_LINES):
        start = line[:FIELD_BYTES]
        if _PROGRESS not in start and (b'"user"' in start or b'"user"' in line[-FIELD_BYTES:]):
            yield from decode_lines([line], RECORD)


def glance(location: Location, agent: str) -> Listing:
    path = location.path
    listing = Listing(path.stem, agent, location, path.stat().st_mtime)
    sidechain, owner = None, ""
    for record in head_records(path):
        listing.cwd, owner = listing.cwd or record.cwd or "", record.session_id or owner
        sidechain = bool(record.is_sidechain) if sidechain is None else sidechain
        listing.is_scripted = record.entrypoint in SCRIPT_ENTRYPOINTS
        if title := prompt_of(record):
            listing.title = title
            break
    if sidechain is not False and listing.id.startswith("agent-"):
        listing.is_subagent, listing.parent_id = True, owner
        listing.title = _description_of(path) or listing.title
    last_cwd, replies = "", 0
    for record in tail_records(path):
        if bool(record.is_sidechain) != bool(sidechain):
            continue
        last_cwd = last_cwd or record.cwd or ""
        if record.entrypoint and record.entrypoint not in SCRIPT_ENTRYPOINTS:
            listing.is_scripted = False
        message = record.message
        if record.type == "assistant" and message and message.model != "<synthetic>":
            listing.model, replies = message.model or "", replies + 1
            listing.prompt_tokens = message.usage.prompt_usage().prompt if message.usage else 0
            if listing.prompt_tokens or replies == _TAIL_REPLIES:
                break
    if not listing.is_subagent:
        listing.title = _name_of(path) or listing.title
    move_to(listing, last_cwd)
    return listing


def _name_of(path: Path) -> str:
    """The name that the person gave the session, or else the one that the agent did."""
    lines = (line for line in late_short_lines(path, _NAME_REACH) if b'-title"' in line)
    records = list(decode_lines(lines, RECORD))
    names = [*(record.custom_title for record in records), *(record.ai_title for record in records)]
    return next(filter(None, names), "")


def tail_records(path: Path) -> Iterator[schema.ClaudeRecord]:
    """From the last: the newest record that names a folder, and those with usage."""
    has_folder = False
    for line in _last_lines_but_progress(path):
        is_first_folder = not has_folder and b'"cwd"' in line
        if is_first_folder or b'"usage"' in line:
            has_folder = has_folder or is_first_folder
            yield from decode_lines([line], RECORD)


def _last_lines_but_progress(path: Path) -> Iterator[bytes]:
    """Older releases copy a sub-agent's messages into its parent's file as progress, for megabytes on end."""
    end: int | None = None
    while True:
        passed = progress = 0
        for line in last_lines(path, end):
            passed += len(line) + 1
            if line.find(_PROGRESS, 0, FIELD_BYTES) < 0:
                yield line
                continue
            progress += len(line)
            if progress > _PROBE_BYTES and (mark := re.search(_PARENT_TOOL, line[-FIELD_BYTES:])):
                size = path.stat().st_size if end is None else end
                end = _first_line_end(path, mark[0], before=size - passed)
                break
        else:
            return


def _first_line_end(path: Path, mark: bytes, before: int) -> int:
    """The end of an early line that has the mark, found by bisection; or else `before`.

    No call is made while a tool runs, so what lies between two of its progress lines can be passed over.
    """
    low, high = 0, before
    with open(path, "rb", buffering=0) as file:
        while high - low > _PROBE_BYTES:
            middle = file.seek((low + high - _PROBE_BYTES) // 2)
            data = file.read(_PROBE_BYTES)
            if (found := data.find(mark)) >= 0 and (line_end := data.find(b"\n", found)) >= 0:
                high = middle + line_end
            else:
                low = middle + _PROBE_BYTES
    return max(0, high)


def prompt_of(record: schema.ClaudeRecord) -> str:
    """What the person typed, if the record is that."""
    if record.type != "user" or record.is_meta or record.is_compact_summary or not record.message:
        return ""
    content = record.message.content or ""
    texts = [content] if isinstance(content, str) else [part.text or "" for part in content]
    for text in texts:
        if text.startswith("<command-message>"):  # A command for the model to carry out.
            text = as_typed(text)
        if text and not tag_name(text):
            return text[:200]
    return ""


def as_typed(command_markup: str) -> str:
    """A slash command with its arguments."""
    return " ".join(re.findall(_COMMAND_PARTS, command_markup)).strip()


def subagent_locations(path: Path, since: float) -> list[Location]:
    return written_since(_subagents_in(os.path.splitext(path)[0]), since)


def subagents(path: Path, session_id: str) -> Iterator[SubAgent]:
    entries = [] if _is_subagent(str(path)) and _is_sidechain(path) else entries_of(str(path.parent))
    beside = sorted(entry.path for entry in entries if _is_subagent(entry.path))
    for file in map(Path, (*_subagents_in(os.path.splitext(path)[0]), *beside)):
        first = next(head_records(file), schema.ClaudeRecord())
        if file.parent != path.parent or (first.is_sidechain and first.session_id == session_id):
            yield SubAgent(Location(file), _description_of(file) or prompt_of(first) or file.stem)


def side_files(folders: list[Path]) -> Iterator[SideFile]:
    for project in (project for folder in folders for project in entries_of(str(folder))):
        for entry in entries_of(project.path):
            if _is_subagent(entry.path):
                yield SideFile(entry.path, session="", is_output=False)
            elif entry.is_dir(follow_symlinks=False):
                outputs = filter(os.path.isfile, entries_of(os.path.join(entry.path, "tool-results")))
                yield from (SideFile(each.path, entry.name, is_output=True) for each in outputs)
                yield from (SideFile(path, entry.name, is_output=False) for path in _subagents_in(entry.path))


def _subagents_in(session_folder: str) -> list[str]:
    walk = os.walk(os.path.join(session_folder, "subagents"))
    paths = (os.path.join(folder, name) for folder, _, names in walk for name in names)
    return sorted(filter(_is_subagent, paths))


def _is_subagent(path: str) -> bool:
    """Claude Code files the calls that it makes for itself, such as for a summary, in the same way."""
    folder, _, name = path.rpartition(os.sep)
    is_own_call = name.startswith("agent-acompact-") or folder.endswith("model-calls")
    return name.startswith("agent-") and name.endswith(".jsonl") and not is_own_call


def _is_sidechain(path: Path) -> bool:
    """A person may give a copy of a main session any name, so its first record decides."""
    return all(record.is_sidechain for record in itertools.islice(head_records(path), 1))


def _description_of(subagent: Path) -> str:
    return settings_in(subagent.with_suffix(".meta.json"), _AgentMeta, strict=True).description


def parent_session(subagent: Path, session_id: str) -> Path | None:
    for folder in subagent.parents[:5]:
        path = folder / f"{Path(session_id).name}.jsonl"
        if path != subagent and os.path.isfile(path) and os.access(path, os.R_OK):
            return path
    return None
