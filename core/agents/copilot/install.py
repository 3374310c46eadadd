"""ctxtop in Copilot CLI: an MCP server."""

import re
from pathlib import Path

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.copilot.agent import AGENT
from ctxtop.core.agents.hooks.processes import CommandLine, agent_command_line
from ctxtop.core.agents.install.integration import Caller, Integration, ReadRules, path_rule, working_folders
from ctxtop.core.base.json_values import Settings

_READ_RULE = re.compile(r"(?<![^\s,])(?:read|view)(?:\((.*?)\))?(?![^\s,])")


class CopilotIntegration(Integration):
    client_name = "copilot"

    def servers_file(self) -> Path:
        return folders_in("COPILOT_HOME", ".copilot")[0] / "mcp-config.json"

    def server_entry(self, command: list[str]) -> Settings:
        return {"type": "local", **super().server_entry(command), "tools": ["*"]}

    def transcript_of(self, session: str) -> Path | None:
        files = (folder / session / "events.jsonl" for folder in AGENT.folders())
        return next(filter(Path.is_file, files), None)

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        """Copilot's rules are on its command line."""
        line = agent_command_line("copilot") or CommandLine()
        closed = ",".join(line.values("--excluded-tools", "--deny-tool", many=True))
        working = working_folders(folder, cwd)
        rules = _READ_RULE.finditer(closed)
        return ReadRules(
            [path_rule(rule[1] or "//**", f"under the rule {rule[0]}", working) for rule in rules]
        )


INTEGRATION = CopilotIntegration()
