"""Where Claude Code keeps a session's sub-agents and saved outputs."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ctxtop.core.agents.agent import SideFile
from ctxtop.core.agents.claude_code.schema import RECORD, ClaudeRecord
from ctxtop.core.agents.reading.ends import SNIFFED_LINES, first_lines
from ctxtop.core.agents.reading.lines import decode_lines
from ctxtop.core.agents.session_files import entries_of, written_since
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.model.listing import Location


class _AgentMeta(msgspec.Struct):
    description: str = ""


def subagent_locations(path: Path, since: float) -> list[Location]:
    return written_since(_subagents_in(os.path.splitext(path)[0]), since)


def subagent_paths(path: Path, session_id: str) -> Iterator[Path]:
    """Those in the session's own folder, then those that older releases put beside its file."""
    yield from map(Path, _subagents_in(os.path.splitext(path)[0]))
    # A person may give a copy of a main session any name, so its first record decides.
    if _is_subagent(str(path)) and _first_message(path).is_sidechain:
        return
    beside = sorted(entry.path for entry in entries_of(str(path.parent)) if _is_subagent(entry.path))
    for file in map(Path, beside):
        first = _first_message(file)
        if first.is_sidechain and first.session_id == session_id:
            yield file


def side_files(folders: list[Path]) -> Iterator[SideFile]:
    for project in (project for folder in folders for project in entries_of(str(folder))):
        for entry in entries_of(project.path):
            if _is_subagent(entry.path):
                yield SideFile(entry.path, session="", is_output=False)
            elif entry.is_dir(follow_symlinks=False):
                outputs = filter(os.path.isfile, entries_of(os.path.join(entry.path, "tool-results")))
                yield from (SideFile(file.path, entry.name, is_output=True) for file in outputs)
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


def _first_message(path: Path) -> ClaudeRecord:
    records = decode_lines(first_lines(path, SNIFFED_LINES), RECORD)
    return next((record for record in records if record.message), ClaudeRecord())


def description_of(subagent: Path) -> str:
    """The title that the parent gave a sub-agent."""
    return settings_in(subagent.with_suffix(".meta.json"), _AgentMeta, strict=True).description


def parent_session(subagent: Path, session_id: str) -> Path | None:
    for folder in subagent.parents[:5]:
        path = folder / f"{Path(session_id).name}.jsonl"
        if path != subagent and os.path.isfile(path) and os.access(path, os.R_OK):
            return path
    return None
