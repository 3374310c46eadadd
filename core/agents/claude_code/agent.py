"""Claude Code."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent, DeniedRead, OpenSession, SideFile, files_under
from ctxtop.core.agents.claude_code.settings import (
    ClaudeCodeSettings,
    config_folders,
    path_in_read_rule,
    slug,
)
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.base.json_values import listed
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader


class ClaudeCode(Agent):
    name = "claude-code"
    title = "Claude Code"
    compact_command = "/compact"
    compact_takes_instruction = True
    longest_pasted_command = 800
    clear_command = "/clear"
    resume_command = "claude --resume {id}"
    records_folders = True
    session_variable = "CLAUDE_CODE_SESSION_ID"
    prompt_openings = ("You are Claude Code", "You are a Claude agent")
    summary_openings = ("This session is being continued from a previous conversation",)
    summary_requests = (
        "CRITICAL: Respond with TEXT ONLY",
        "Your task is to create a detailed summary of the",
        "You are a helpful AI assistant tasked with summarizing conversations",
    )

    def recognises(self, record: dict[str, Any]) -> bool:
        return "type" in record and ("parentUuid" in record or "leafUuid" in record or "sessionId" in record)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.claude_code.reader import ClaudeCodeReader

        return ClaudeCodeReader(location)

    def folders(self) -> list[Path]:
        return [folder / "projects" for folder in config_folders()]

    def locations(self) -> Iterator[Location]:
        paths = files_under(self.folders(), range(1, 2), (".jsonl",))
        return (Location(path) for path in paths if not path.name.startswith("agent-"))

    def is_filed_under(self, location: Location, project: Path) -> bool:
        # On Windows, an editor writes the drive's letter in lower case and a shell in upper.
        return os.path.normcase(location.path.parent.name) == os.path.normcase(slug(project))

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        from ctxtop.core.agents.claude_code import side_files

        return side_files.subagent_locations(location.path, since)

    def side_files(self) -> Iterator[SideFile]:
        from ctxtop.core.agents.claude_code import side_files

        return side_files.side_files(self.folders())

    def open_sessions(self) -> list[OpenSession] | None:
        from ctxtop.core.agents.claude_code.settings import open_sessions

        return open_sessions()

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.claude_code.limits import ClaudeCodeSetup

        return ClaudeCodeSetup(origin)

    def denied_reads(self, project: Path) -> list[DeniedRead]:
        return [
            DeniedRead(rule, path, file)
            for file, settings in ClaudeCodeSettings(project).files.items()
            for rule in map(str, listed(settings, "permissions", "deny"))
            if (path := path_in_read_rule(rule))
        ]


AGENT = ClaudeCode()
