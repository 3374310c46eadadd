"""Pi, and OpenClaw which embeds it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent, SideFile, files_under, written_since
from ctxtop.core.agents.pi import subagents
from ctxtop.core.agents.pi.settings import project_session_folders, session_folders
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader


class Pi(Agent):
    name = "pi"
    title = "Pi"
    compact_command = "/compact"
    compact_takes_instruction = True
    clear_command = "/new"
    resume_command = "pi --session {id}"
    session_variable = "PI_SESSION_ID"
    prompt_openings = ("You are an expert coding assistant operating inside pi",)
    summary_openings = ("The conversation history before this point was compacted",)
    summary_requests = ("You are a context summarization",)

    def recognises(self, record: dict[str, Any]) -> bool:
        if record.get("type") == "message":
            return isinstance(record.get("message"), dict) and "role" in record["message"]
        return record.get("type") == "session" and "id" in record and "cwd" in record

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.pi.reader import PiReader

        return PiReader(location)

    def folders(self) -> list[Path]:
        return session_folders()

    def locations(self) -> Iterator[Location]:
        return map(Location, files_under(self.folders(), range(2), (".jsonl",)))

    def project_locations(self, project: Path) -> list[Location]:
        folders = [folder for folder in project_session_folders(project) if folder not in self.folders()]
        return [Location(path) for folder in folders for path in folder.glob("*.jsonl")]

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        return written_since(subagents.subagents_of(location.path), since)

    def side_files(self) -> Iterator[SideFile]:
        return subagents.side_files(self.folders())

    def is_filed_under(self, location: Location, project: Path) -> bool:
        """Pi files `/home/me` under `--home-me--`, and `C:\\me` under `--C--me--`."""
        name = re.sub(r"[/\\:]", "-", re.sub(r"^[/\\]", "", str(project)))
        return os.path.normcase(location.path.parent.name) == os.path.normcase(f"--{name}--")

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.pi.settings import PiSetup

        return PiSetup(origin)


AGENT = Pi()
