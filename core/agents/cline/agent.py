"""Cline: its CLI, and its VS Code extension from version 4."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.agents.agent import Agent, SideFile, folders_in, side_files_in
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader

# Each variable names a folder one level further from the sessions.
_PLACES = {"CLINE_SESSION_DATA_DIR": "", "CLINE_DATA_DIR": "sessions", "CLINE_DIR": "data/sessions"}


class Cline(Agent):
    name = "cline"
    title = "Cline"
    compact_command = "/compact"
    clear_command = "/clear"
    prompt_openings = ("You are Cline",)
    summary_openings = ("Context summary:\n",)
    summary_requests = ("Summarize the provided coding session",)

    def recognises_document(self, document: "JsonDocument") -> bool:
        """Any of a session's three files stands for the session."""
        marks = (("messages", "sessionId", "agent"), ("messages", "source_message_count"), ("messages_path",))
        return "version" in document and any(all(name in document for name in names) for names in marks)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.cline.reader import ClineReader

        return ClineReader(location)

    def folders(self) -> list[Path]:
        variable = next((name for name in _PLACES if os.environ.get(name, "").strip()), "CLINE_DIR")
        return [folder / _PLACES[variable] for folder in folders_in(variable, ".cline")]

    def locations(self) -> Iterator[Location]:
        from ctxtop.core.agents.cline import schema

        return schema.locations(self.folders())

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.cline import schema

        return schema.subagent_locations(location.path, since)

    def side_files(self) -> Iterator[SideFile]:
        found = side_files_in(self.folders(), "*/*.messages.json", has_session=True)
        return (file for file in found if os.path.basename(file.path) != f"{file.session}.messages.json")

    def raw_records(self, location: Location) -> Iterable[bytes] | None:
        from ctxtop.core.agents.cline import schema

        saved = schema.compaction_file(location.path)
        return map(Path.read_bytes, (location.path, saved)) if saved.is_file() else None

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.cline.limits import ClineSetup

        return ClineSetup(origin)


AGENT = Cline()
