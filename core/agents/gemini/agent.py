"""Google's Gemini CLI."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent, SideFile, folders_in, side_files_in
from ctxtop.core.agents.gemini import chats
from ctxtop.core.agents.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader


class Gemini(Agent):
    name = "gemini"
    title = "Gemini CLI"
    compact_command = "/compress"
    clear_command = "/clear"
    shell_variable = "GEMINI_CLI"

    def recognises(self, record: dict[str, Any]) -> bool:
        if "sessionId" in record:
            return "projectHash" in record and "messages" not in record
        return record.get("type") == "gemini" and "id" in record and "content" in record

    def recognises_document(self, document: "JsonDocument") -> bool:
        is_chat = "sessionId" in document and "messages" in document
        return is_chat and ("projectHash" in document or "startTime" in document)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.gemini.reader import GeminiReader

        return GeminiReader(location)

    def folders(self) -> list[Path]:
        return [home / ".gemini/tmp" for home in folders_in("GEMINI_CLI_HOME", "")]

    def locations(self) -> Iterator[Location]:
        return chats.locations(self.folders())

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.gemini.reader import GeminiReader

        reader = GeminiReader(location)
        reader.read_start()
        return chats.subagent_locations(location.path, reader.id, since)

    def side_files(self) -> Iterator[SideFile]:
        folders = self.folders()
        yield from side_files_in(folders, "*/chats/*/*.json*", has_session=True)
        yield from side_files_in(folders, "*/tool-outputs/session-*/*", has_session=True, is_output=True)

    def is_filed_under(self, location: Location, project: Path) -> bool:
        """Old versions name the folder by a hash of the project's path, and record the path nowhere."""
        import hashlib

        return location.path.parent.parent.name == hashlib.sha256(os.fsencode(project)).hexdigest()

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.gemini.limits import GeminiSetup

        folders = self.folders()
        own = next((root for root in folders if origin.location.path.is_relative_to(root)), folders[0])
        return GeminiSetup(origin, own.parent)


AGENT = Gemini()
