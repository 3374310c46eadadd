"""Where Claude Code keeps its settings, reading them, and the sessions that its processes have open."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ctxtop.core.agents.agent import OpenSession, files_under, folders_in
from ctxtop.core.agents.settings.reading import settings_in
from ctxtop.core.agents.settings.setup import repository_root
from ctxtop.core.base.dependencies import tracked
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings, at
from ctxtop.core.base.paths import PathName, files_matching

# Folders and files.

LOCAL_SETTINGS = ".claude/settings.local.json"
_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}


def config_folders() -> list[Path]:
    """Every folder that may hold settings and sessions. The first is the one that Claude Code uses now."""
    return folders_in("CLAUDE_CONFIG_DIR", ".claude", ".config/claude")


def config_folder_of(transcript: Path) -> Path:
    """The folder whose settings a session ran under: the one that holds it, or else the current one."""
    folders = config_folders()
    holders = (parent.parent for parent in transcript.parents if parent.name == "projects")
    return next((folder for folder in holders if folder in folders or _has_own_state(folder)), folders[0])


def _has_own_state(folder: Path) -> bool:
    return os.path.isfile(folder / ".claude.json") and folder != Path.home()


def user_settings(config_folder: Path | None = None) -> Path:
    return (config_folder or config_folders()[0]) / "settings.json"


def user_state(config_folder: Path | None = None) -> Path:
    """The file that lists the user's MCP servers, and holds what `/config` sets."""
    folder = config_folder or config_folders()[0]
    is_default = folder == Path.home() / ".claude" and not os.environ.get("CLAUDE_CONFIG_DIR")
    return (folder.parent if is_default else folder) / ".claude.json"


def project_settings(folder: Path) -> list[Path]:
    """The project's files for a session that starts in `folder`. A later file wins over an earlier one.

    The shared file counts only in the folder itself. The local one counts there and at `local_settings_root`.
    """
    local = dict.fromkeys(place / LOCAL_SETTINGS for place in (folder, local_settings_root(folder)))
    return [folder / ".claude/settings.json", *local]


def local_settings_root(folder: Path) -> Path:
    """The folder whose local settings are strongest: the repository's root, or a worktree's main checkout.

    It is `folder` itself outside a repository, and where the repository is the home folder.
    """
    root = repository_root(folder)
    is_no_other = str(root) in (os.path.realpath(folder), os.path.realpath(Path.home()))
    return folder if is_no_other else root


def managed_settings(config_folder: Path | None = None) -> list[Path]:
    """What an organisation sets. A later file wins over an earlier one."""
    folder = Path(_MANAGED.get(sys.platform, "/etc/claude-code"))
    fetched = user_settings(config_folder).with_name("remote-settings.json")
    if not os.path.isdir(folder):
        return [fetched]
    return [folder / "managed-settings.json", *files_matching(folder, "managed-settings.d/*.json"), fetched]


class _Switches(Struct, rename="camel"):
    auto_compact_enabled: bool = True


@tracked
def _compacts_by_state(state_file: PathName) -> bool:
    """Claude Code writes that file all the time, so cached results depend on this one value of it."""
    return settings_in(Path(state_file), _Switches, strict=True).auto_compact_enabled


class ClaudeCodeSettings:
    """The settings in force in one project.

    A file that is not strict JSON counts as empty, as in Claude Code.
    """

    def __init__(self, project: Path | None = None, config_folder: Path | None = None) -> None:
        self._config_folder = config_folder
        local = project_settings(project) if project else []
        paths = [user_settings(config_folder), *local, *managed_settings(config_folder)]
        self.files: dict[Path, Settings] = {
            path: settings_in(path, Settings, strict=True) for path in paths[::-1]
        }
        """Strongest first: managed, local, project, user."""

    @property
    def compacts_by_state(self) -> bool:
        """The auto-compact switch that `/config` sets, from a file that can run to megabytes."""
        return _compacts_by_state(user_state(self._config_folder))

    def values(self, *keys: str) -> list[Any]:
        """What each file that sets it has under a row of keys, strongest first."""
        return [value for settings in self.files.values() if (value := at(settings, *keys)) is not None]

    def value(self, *keys: str) -> Any:
        """The value that wins. None if no file sets it."""
        return next(iter(self.values(*keys)), None)

    def file_that_sets(self, *keys: str) -> Path | None:
        """The file whose value wins."""
        return next((file for file, settings in self.files.items() if at(settings, *keys) is not None), None)

    def variable(self, name: str) -> str:
        """An environment variable as Claude Code sees it: the `env` setting wins over the environment."""
        value = self.value("env", name)
        return os.environ.get(name, "") if value is None else str(value)

    def is_on(self, name: str) -> bool:
        """Whether an environment variable that acts as a switch is on."""
        return self.variable(name).strip().lower() in ("1", "true", "yes", "on")


def slug(project: str | Path) -> str:
    """The name of the folder that holds a project's sessions."""
    return re.sub("[^A-Za-z0-9-]", "-", str(project))


def path_in_read_rule(rule: str) -> str | None:
    """The path that a permission rule on reading names. Empty for all paths, and None for another tool's."""
    found = re.fullmatch(r"(?:Read|\*)(?:\((.*)\))?", rule, re.DOTALL)
    return re.sub(r"\\([()])", r"\1", found[1] or "") if found else None


# The sessions that running processes of Claude Code have open.

# Editors that a person types in use the TypeScript SDK, so its `sdk-ts` is not among these.
SCRIPT_ENTRYPOINTS = ("sdk-cli", "sdk-py")
# A process's time of creation is worked out from the time of booting, which moves when the clock is set.
_CLOCK_SLACK_SECONDS = 60


class _Process(msgspec.Struct, rename="camel"):
    """What a running Claude Code keeps in `sessions/PID.json`."""

    pid: int = 0
    proc_start: str = ""
    started_at: float = 0
    """When the process first wrote this file, in Unix milliseconds."""
    session_id: str = ""
    cwd: str = ""
    status: str = ""
    waiting_for: str | None = None
    """Such as "permission prompt", "input needed" or "dialog open"."""
    kind: str = "interactive"
    entrypoint: str = ""

    @property
    def is_interactive(self) -> bool:
        """`claude -p` has the kind "interactive" too."""
        return self.kind == "interactive" and self.entrypoint not in SCRIPT_ENTRYPOINTS


def open_sessions() -> list[OpenSession] | None:
    """The sessions of the running processes. None if no release that lists them has run here."""
    registers = [folder / "sessions" for folder in config_folders() if os.path.isdir(folder / "sessions")]
    found = []
    with contextlib.suppress(CtxtopError):
        for file in files_under(registers, range(1), (".json",)):
            process = settings_in(file, _Process, strict=True)
            if process.session_id and _is_running(process):
                path = file.parent.with_name("projects") / slug(process.cwd) / f"{process.session_id}.jsonl"
                found.append(
                    OpenSession(
                        pid=process.pid,
                        id=process.session_id,
                        cwd=process.cwd,
                        path=path if os.path.isfile(path) else None,
                        is_busy=process.status == "busy" if process.status else None,
                        is_interactive=process.is_interactive,
                        needs_permission="permission" in (process.waiting_for or ""),
                    )
                )
    return found if registers else None


def _is_running(process: _Process) -> bool:
    """A process that was killed leaves its file behind, and its number may have gone to another."""
    if sys.platform == "linux" and process.proc_start.isdecimal():
        try:
            fields = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError as error:
            return isinstance(error, PermissionError)
        return fields[19].decode() == process.proc_start
    import psutil  # Slow to import.

    try:
        created = psutil.Process(process.pid).create_time()
    except psutil.AccessDenied:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False
    is_newer = 0 < process.started_at / 1000 < created - _CLOCK_SLACK_SECONDS
    return process.pid > 0 and not is_newer
