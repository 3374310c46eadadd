"""Where context-mode keeps its stores: one folder for each agent, one database for each project."""

import glob
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctxtop.core.base.foreign_database import UnreadableStore, read

# Agent, folder under the home folder, and the variable that moves it.
_AGENT_FOLDERS = (
    ("Claude Code", ".claude", "CLAUDE_CONFIG_DIR"),
    ("Codex", ".codex", "CODEX_HOME"),
    ("Pi", ".pi", ""),
    ("OMP", ".omp", ""),
    ("Cursor", ".cursor", ""),
    ("Kiro", ".kiro", ""),
    ("Qwen", ".qwen", ""),
    ("OpenClaw", ".openclaw", ""),
    ("Gemini CLI", ".gemini", ""),
    ("Copilot CLI", ".copilot", "COPILOT_HOME"),
    ("Kimi", ".kimi-code", "KIMI_CODE_HOME"),
    ("OpenCode", ".config/opencode", ""),
    ("Kilo", ".config/kilo", ""),
    ("Zed", ".config/zed", ""),
    ("JetBrains", ".config/JetBrains", ""),
    ("VS Code", ".vscode", ""),
)


def roots(project: Path | None = None) -> dict[Path, str]:
    """Every folder that may hold `content/` and `sessions/`, with the agent that uses it.

    A default folder counts even when a variable moves it: the agent's environment may differ from ours.
    """
    found: dict[Path, str] = {}
    for root, agent in _candidate_roots(project):
        found.setdefault(root.expanduser().resolve(), agent)
    return found


def _candidate_roots(project: Path | None) -> Iterator[tuple[Path, str]]:
    if moved := os.environ.get("CONTEXT_MODE_DIR"):
        yield Path(moved), "CONTEXT_MODE_DIR"
    if moved := os.environ.get("CONTEXT_MODE_DATA_DIR"):
        yield Path(moved, "context-mode"), "CONTEXT_MODE_DATA_DIR"
    for agent, folder, variable in _AGENT_FOLDERS:
        if moved := os.environ.get(variable):
            yield Path(moved, "context-mode"), agent
        if folder.startswith(".config/") and (moved := os.environ.get("XDG_CONFIG_HOME")):
            yield Path(moved, folder.removeprefix(".config/"), "context-mode"), agent
        yield Path.home() / folder / "context-mode", agent
    if project:
        yield project / ".github" / "context-mode", "VS Code"


def project_keys(project: Path) -> list[str]:
    """The names that a project's databases can have. The first is the one in use today."""
    spelling = project.as_posix().rstrip("/") or "/"
    spellings = [spelling.lower(), spelling] if sys.platform in ("darwin", "win32") else [spelling]
    return [hashlib.sha256(os.fsencode(spelled)).hexdigest()[:16] for spelled in dict.fromkeys(spellings)]


def database_name(project: Path) -> str:
    return f"{project_keys(project)[0]}.db"


def project_spellings(project: Path) -> list[Path]:
    """context-mode does not resolve links, so the path that the shell shows names a store too."""
    shown = Path(os.environ.get("PWD") or project)
    aliases = (folder for folder in (shown, *shown.parents) if folder.resolve() == project.resolve())
    return list(dict.fromkeys([project, *aliases]))


def project_databases(project: Path) -> list[Path]:
    """The project's content databases, under every agent."""
    keys = [key for spelling in project_spellings(project) for key in project_keys(spelling)]
    paths = (root / "content" / f"{key}.db" for root in roots(project) for key in keys)
    return [path for path in paths if os.path.isfile(path)]


def all_databases(project: Path | None = None) -> list[Path]:
    return [path for root in roots(project) for path in sorted(root.glob("content/*.db"))]


def session_databases(database: Path) -> list[Path]:
    """The session databases that go with a content database: the project's own, and its worktrees'."""
    return sorted((database.parent.parent / "sessions").glob(f"{glob.escape(database.stem)}*.db"))


def agent_of(database: Path) -> str:
    """Empty for a database outside the known folders, such as a copy."""
    root = database.parent.parent
    return roots(root.parent.parent).get(root.resolve(), "")  # A root in a project is two folders down.


def store_name(database: Path) -> str:
    agent = agent_of(database)
    return f"context-mode ({agent})" if agent else "context-mode"


# context-mode's session databases, which its hooks fill with prompts, paths and errors.


def known_sessions(database: Path) -> frozenset[str] | None:
    """The sessions whose chunks the plugin's server shows. None when nothing is hidden."""
    if not session_databases(database):
        return None
    return frozenset(row[0] for row in _rows(database, "SELECT DISTINCT session_id FROM session_events"))


def recorded_projects(database: Path) -> list[Path]:
    return [
        Path(row[0]) for row in _rows(database, "SELECT DISTINCT project_dir FROM session_meta") if row[0]
    ]


def events_holding(database: Path, word: str) -> list[tuple[str, str]]:
    """The kind and the text of each."""
    query = "SELECT type, data FROM session_events WHERE instr(lower(data), lower(?)) LIMIT 50"
    return [(str(kind), str(text)) for kind, text in _rows(database, query, word)]


def _rows(database: Path, query: str, *values: str) -> list[Any]:
    rows = []
    for path in session_databases(database):
        # Side evidence only: a damaged session database must not hide a sound content store.
        with suppress(UnreadableStore):
            rows += read(path, lambda connection: connection.execute(query, values).fetchall())
    return rows
