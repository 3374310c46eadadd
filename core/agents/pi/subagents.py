"""Sub-agents of Pi, which extensions keep at any depth in a folder that is named as their session is."""

import os
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.agent import SideFile, entries_of

# pi-subagents keeps digests and event streams there, which repeat what the sessions hold.
_DERIVED_FILES = "subagent-artifacts"
_SESSION_START = b'{"type":"session"'


def subagents_of(session: Path) -> list[str]:
    """The files of a session's sub-agents, and of theirs."""
    found = []
    for folder, subfolders, names in os.walk(session.with_suffix("")):
        subfolders[:] = [name for name in subfolders if name != _DERIVED_FILES]
        found += [os.path.join(folder, name) for name in names if name.endswith(".jsonl")]
    return sorted(filter(_is_session, found))


def session_above(subagent: Path) -> Path | None:
    """The session in whose folder a file lies, if any."""
    for folder in subagent.parents:
        if folder.name.startswith("--"):  # A project's folder.
            break
        if _is_session(session := f"{folder}.jsonl"):
            return Path(session)
    return None


def side_files(roots: list[Path]) -> Iterator[SideFile]:
    projects = [entry.path for root in roots for entry in entries_of(str(root)) if entry.is_dir()]
    for folder in (*map(str, roots), *projects):
        for entry in entries_of(folder):
            if entry.is_dir() and os.path.isfile(session := f"{entry.path}.jsonl"):
                session_id = entry.name.partition("_")[2]
                for path in subagents_of(Path(session)):
                    yield SideFile(path, session_id, is_output=False)


def _is_session(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(64).replace(b" ", b"").startswith(_SESSION_START)
    except OSError:
        return False
