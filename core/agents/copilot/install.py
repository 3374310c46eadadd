"""ctxtop in Copilot CLI: an MCP server."""

from pathlib import Path

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.integration import Caller, Integration, ReadRules
from ctxtop.core.agents.json_values import Settings
from ctxtop.core.agents.processes import agent_command_line


class CopilotIntegration(Integration):
    client_name = "copilot"

    def servers_file(self) -> Path:
        return folders_in("COPILOT_HOME", ".copilot")[0] / "mcp-config.json"

    def server_entry(self, command: list[str]) -> Settings:
        return {"type": "local", **super().server_entry(command), "tools": ["*"]}

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        line = agent_command_line("copilot")
        if line is None:
            return ReadRules(unseen="Copilot CLI's command line cannot be read")
        closed = " ".join(line.values("--excluded-tools", "--deny-tool", many=True))
        is_limited = line.has("--available-tools") or "view" in closed or "read" in closed
        return ReadRules(unseen="Copilot CLI was started with limits on its tools" if is_limited else "")


INTEGRATION = CopilotIntegration()
