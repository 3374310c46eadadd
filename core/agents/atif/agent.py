"""Trajectories in ATIF, the format that Harbor writes for any agent that it runs."""

from typing import TYPE_CHECKING

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader


class Atif(Agent):
    name = "atif"
    title = "ATIF trajectory"

    def recognises_document(self, document: "JsonDocument") -> bool:
        if "schema_version" in document:
            return "steps" in document and document.text("schema_version").startswith("ATIF")
        return "agent" in document and any("step_id" in step for step in document.first_records("steps", 1))

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.atif.reader import AtifReader

        return AtifReader(location)

    def setup(self, origin: Origin) -> Setup:
        """That of the agent which was run, if it is known."""
        return agent_named(origin.client).setup(origin) if origin.client else Setup(origin)


AGENT = Atif()
