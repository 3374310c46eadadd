"""Qwen Code."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent, SideFile, folders_in, side_files_in
from ctxtop.core.agents.session_files import files_under
from ctxtop.core.agents.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader


class Qwen(Agent):
    name = "qwen"
    title = "Qwen Code"
    compact_command = "/compress"
    clear_command = "/clear"
    records_folders = True
    session_variable = "QWEN_CODE_SESSION_ID"
    prompt_openings = ("You are Qwen Code",)

    def recognises(self, record: dict[str, Any]) -> bool:
        """The envelope is Claude Code's, but messages have parts and events have a payload."""
        message = record.get("message")
        has_parts = isinstance(message, dict) and "parts" in message
        return "uuid" in record and "type" in record and (has_parts or "systemPayload" in record)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.qwen.reader import QwenReader

        return QwenReader(location)

    def folders(self) -> list[Path]:
        variable = "QWEN_RUNTIME_DIR" if os.environ.get("QWEN_RUNTIME_DIR") else "QWEN_HOME"
        return [folder / "projects" for folder in folders_in(variable, ".qwen")]

    def locations(self) -> Iterator[Location]:
        chats = files_under(self.folders(), range(1, 2), ("chats",))
        return map(Location, files_under(chats, range(1), (".jsonl",)))

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.qwen.reader import subagent_locations

        return subagent_locations(location.path, since)

    def side_files(self) -> Iterator[SideFile]:
        yield from side_files_in(self.folders(), "*/subagents/*/agent-*.jsonl", has_session=True)
        homes = [folder.parent for folder in self.folders()]
        yield from side_files_in(homes, "tmp/*/*.output", is_output=True)

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.qwen.limits import QwenSetup

        return QwenSetup(origin, folders_in("QWEN_HOME", ".qwen")[0])


AGENT = Qwen()
