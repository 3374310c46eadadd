"""Pi, and OpenClaw which embeds it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader
    from ctxtop.core.agents.setup import Origin, Setup
    from ctxtop.core.model.records import Listing, Location


class Pi(Agent):
    name = "pi"
    title = "Pi"
    compact_command = "/compact"
    compact_takes_instruction = True
    clear_command = "/new"
    session_variable = "PI_SESSION_ID"
    prompt_openings = ("You are an expert coding assistant operating inside pi",)
    summary_openings = ("The conversation history before this point was compacted",)
    summary_requests = ("You are a context summarization",)

    def recognises(self, record: dict[str, Any]) -> bool:
        if record.get("type") == "message":
            return isinstance(record.get("message"), dict) and "role" in record["message"]
        return record.get("type") == "session" and "id" in record and "cwd" in record

    def reader(self, location: Location) -> Reader:
        from ctxtop.core.agents.pi.reader import PiReader

        return PiReader(location)

    def folders(self) -> list[Path]:
        from ctxtop.core.agents.pi.settings import session_folders

        return session_folders()

    def locations(self) -> Iterator[Location]:
        from ctxtop.core.agents.pi import files

        return files.locations()

    def project_locations(self, project: Path) -> list[Location]:
        from ctxtop.core.agents.pi.settings import project_session_folders

        if not project_session_folders(project):
            return []
        from ctxtop.core.agents.pi import files

        return files.project_locations(project)

    def glance(self, location: Location) -> Listing:
        from ctxtop.core.agents.pi import files

        return files.glance(location, self.name)

    def is_filed_under(self, location: Location, project: Path) -> bool:
        return location.path.parent.name == f"--{'-'.join(project.parts[1:])}--"

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.pi.limits import PiSetup

        return PiSetup(origin)


AGENT = Pi()
