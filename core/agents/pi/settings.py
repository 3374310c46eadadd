"""Where Pi keeps its settings and sessions, and the settings that ctxtop reads."""

import os
from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.settings import first_set, settings_in


class PiBudgets(Struct, rename="camel"):
    reserve_tokens: int | None = None
    keep_recent_tokens: int | None = None


class PiCompaction(PiBudgets):
    enabled: bool | None = None
    model_overrides: dict[str, PiBudgets] = {}


class PiSettings(Struct, rename="camel"):
    compaction: PiCompaction = field(default_factory=PiCompaction)
    session_dir: str | None = None
    default_project_trust: str = "ask"


def config_folders() -> list[Path]:
    """Every folder that may hold settings and sessions. The first is the one that Pi uses now."""
    return folders_in("PI_CODING_AGENT_DIR", ".pi/agent")


def config_folder_of(transcript: Path) -> Path:
    """The folder whose settings a session ran under: the one that holds it, or else the current one."""
    filed = transcript.parent.parent
    return filed.parent if filed.name == "sessions" else config_folders()[0]


def settings_files(cwd: Path | None, config_folder: Path) -> list[Path]:
    """The files in force in a folder, strongest first. Pi reads a project's only if it is trusted."""
    user = config_folder / "settings.json"
    if cwd is None:
        return [user]
    decisions = settings_in(config_folder / "trust.json", dict[str, bool | None])
    folder = Path(os.path.realpath(cwd))
    nearest = (decisions.get(str(place)) for place in (folder, *folder.parents))
    is_trusted = first_set(nearest, settings_in(user, PiSettings).default_project_trust == "always")
    return [folder / ".pi/settings.json", user] if is_trusted else [user]


def session_folders() -> list[Path]:
    """Pi's own folders, those that its settings name, and those of the projects in its trust list."""
    folders = []
    for config_folder in config_folders():
        folders.append(config_folder / "sessions")
        moved = os.path.expanduser(settings_in(config_folder / "settings.json", PiSettings).session_dir or "")
        folders += [Path(moved)] if os.path.isabs(moved) else []
        for project in settings_in(config_folder / "trust.json", dict[str, bool | None]):
            folders += project_session_folders(Path(project))
    return list(dict.fromkeys([*folders, *folders_in("PI_CODING_AGENT_SESSION_DIR")]))


def project_session_folders(project: Path) -> list[Path]:
    """Where `sessionDir` puts a project's sessions. Pi reads this one setting even from an untrusted one."""
    files = (project / ".pi/settings.json", *(folder / "settings.json" for folder in config_folders()))
    moved = (settings_in(file, PiSettings).session_dir for file in files)
    return list(dict.fromkeys(project / os.path.expanduser(folder) for folder in moved if folder))
