"""GitHub Copilot CLI: its sessions, and where it compacts."""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent, files_under, folders_in
from ctxtop.core.agents.settings.setup import SHELL_PROFILE, Origin, Setting, Setup
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Retention

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader


# Where Copilot CLI compacts. Recent versions state the window in the session itself.

_SHARE_VARIABLE = "COPILOT_BACKGROUND_COMPACTION_THRESHOLD"
_USUAL_SHARE = 0.8
_BLOCKING_SHARE = 0.95


class CopilotSetup(Setup):
    def has_makers_limits(self) -> bool:
        return False

    def compacts_at(self, window_tokens: int) -> int:
        share = _USUAL_SHARE
        with contextlib.suppress(ValueError):
            share = float(os.environ.get(_SHARE_VARIABLE, ""))
        return int(window_tokens * (share if 0 < share <= 1 else _USUAL_SHARE))

    def retention(self, history_tokens: int) -> Retention:
        """Every prompt is kept word for word."""
        return Retention(summary_tokens=4000, user_tokens=max(history_tokens, 0))

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        share = round(compacts_at_tokens / window_tokens, 3)
        if not 0 < share < _BLOCKING_SHARE:
            return None
        return Setting(f"export {_SHARE_VARIABLE}={share}", SHELL_PROFILE)

    def server_off_setting(self, server: str) -> Setting | None:
        return Setting(f"/mcp disable {shlex.quote(server)}")


# GitHub Copilot CLI.

_TYPES = ("session.start", "session.resume", "user.message", "assistant.message")


class Copilot(Agent):
    name = "copilot"
    title = "Copilot CLI"
    compact_command = "/compact"
    compact_takes_instruction = True
    clear_command = "/clear"
    resume_command = "copilot --resume={id}"
    records_folders = True
    session_variable = "COPILOT_AGENT_SESSION_ID"
    prompt_openings = ("You are the GitHub Copilot CLI",)
    summary_openings = ("Some of the conversation history has been summarized",)

    def recognises(self, record: dict[str, Any]) -> bool:
        return record.get("type") in _TYPES and isinstance(record.get("data"), dict)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.copilot.reader import CopilotReader

        return CopilotReader(location)

    def folders(self) -> list[Path]:
        return [folder / "session-state" for folder in folders_in("COPILOT_HOME", ".copilot")]

    def locations(self) -> Iterator[Location]:
        """Early versions kept a file for each session, where later ones keep a folder."""
        folders = self.folders()
        paths = files_under(folders, range(2), (".jsonl",))
        return (Location(path) for path in paths if path.name == "events.jsonl" or path.parent in folders)

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.copilot.reader import subagent_locations

        return subagent_locations(location.path, since)

    def setup(self, origin: Origin) -> Setup:

        return CopilotSetup(origin)


AGENT = Copilot()
