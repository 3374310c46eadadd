"""OpenCode, versions 1 and 2."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.agents.agent import Agent, SideFile, side_files_in
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader


class OpenCode(Agent):
    name = "opencode"
    title = "OpenCode"
    compact_command = "/compact"
    clear_command = "/new"
    shell_variable = "OPENCODE"

    def recognises_document(self, document: "JsonDocument") -> bool:
        if "info" not in document or "messages" not in document:
            return False
        messages = document.first_records("messages")
        return not document.records("messages") or any(
            "parts" in message or {"type", "time"} <= message.keys() for message in messages
        )

    def recognises_database(self, tables: set[str]) -> bool:
        return tables >= {"session", "message", "part"} or tables >= {"session_v2", "session_message"}

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.opencode.database import DatabaseReader
        from ctxtop.core.agents.opencode.messages import ExportReader
        from ctxtop.core.agents.reading.opening import is_database

        return DatabaseReader(location) if is_database(location.path) else ExportReader(location)

    def folders(self) -> list[Path]:
        folder = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "opencode"
        moved = folder / os.environ.get("OPENCODE_DB", "opencode.db")
        return list(dict.fromkeys([folder, moved.parent]))

    def locations(self) -> Iterator[Location]:
        from ctxtop.core.agents.opencode import database

        return database.locations(self.folders()[0])

    def side_files(self) -> Iterator[SideFile]:
        return side_files_in(self.folders()[:1], "tool-output/*", is_output=True)

    def raw_records(self, location: Location) -> Iterable[bytes] | None:
        from ctxtop.core.agents.opencode import database

        return database.raw_records(location)

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.opencode.settings import OpenCodeSetup

        return OpenCodeSetup(origin)


AGENT = OpenCode()
