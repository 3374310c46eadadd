"""Where Codex keeps its settings and sessions."""

from pathlib import Path

from ctxtop.core.agents.agent import folders_in

SESSION_FOLDERS = ("sessions", "archived_sessions")


def config_folders() -> list[Path]:
    """Every folder that may hold settings and sessions. The first is the one that Codex uses now."""
    return folders_in("CODEX_HOME", ".codex")


def session_folders() -> list[Path]:
    return [folder / name for folder in config_folders() for name in SESSION_FOLDERS]


def config_folder_of(transcript: Path) -> Path:
    """The folder whose settings a session ran under: the one that holds it, or else the current one."""
    holders = (parent.parent for parent in transcript.parents if parent.name in SESSION_FOLDERS)
    return next(holders, config_folders()[0])
