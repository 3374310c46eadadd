"""The sessions that running processes of Claude Code have open."""

import contextlib
import os
import sys
from pathlib import Path

import msgspec

from ctxtop.core.agents.agent import OpenSession
from ctxtop.core.agents.claude_code.settings import config_folders, slug
from ctxtop.core.agents.session_files import files_under
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.base.errors import CtxtopError

# Editors that a person types in use the TypeScript SDK, so its `sdk-ts` is not among these.
SCRIPT_ENTRYPOINTS = ("sdk-cli", "sdk-py")


class _Process(msgspec.Struct, rename="camel"):
    """What a running Claude Code keeps in `sessions/PID.json`."""

    pid: int = 0
    proc_start: str = ""
    session_id: str = ""
    cwd: str = ""
    status: str = ""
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
                    )
                )
    return found if registers else None


def _is_running(process: _Process) -> bool:
    """A process that was killed leaves its file behind, and its number may have gone to another."""
    if sys.platform == "win32":  # There, signal 0 is Ctrl+C.
        return True
    try:
        if sys.platform == "linux" and process.proc_start.isdecimal():
            fields = Path(f"/proc/{process.pid}/stat").read_bytes().rpartition(b")")[2].split()
            return fields[19].decode() == process.proc_start
        if process.pid > 0:
            os.kill(process.pid, 0)  # Sends nothing, and fails if there is no such process.
        return process.pid > 0
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
