"""GitHub Copilot CLI."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent, folders_in
from ctxtop.core.agents.session_files import files_under
from ctxtop.core.agents.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader

_TYPES = ("session.start", "session.resume", "user.message", "assistant.message")


class Copilot(Agent):
    name = "copilot"
    title = "Copilot CLI"
    compact_command = "/compact"
    compact_takes_instruction = True
    clear_command = "/clear"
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
        from ctxtop.core.agents.copilot.limits import CopilotSetup

        return CopilotSetup(origin)


AGENT = Copilot()
