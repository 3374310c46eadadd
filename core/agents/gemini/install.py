"""ctxtop in Gemini CLI: an MCP server."""

from pathlib import Path

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.gemini.limits import SYSTEM_FOLDER
from ctxtop.core.agents.integration import Caller, Integration, ReadRules
from ctxtop.core.agents.json_values import listed
from ctxtop.core.agents.path_rules import ignore_file_rules, working_folders
from ctxtop.core.agents.settings import settings_on_disk


class GeminiIntegration(Integration):
    client_name = "gemini"
    allows_comments = True

    def servers_file(self) -> Path:
        return folders_in("GEMINI_CLI_HOME", "")[0] / ".gemini/settings.json"

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        """A policy matches a call's arguments, not a file, so one on reading cannot be followed."""
        rules = ReadRules(list(ignore_file_rules(".geminiignore", working_folders(folder, cwd))))
        for file in (self.servers_file(), folder / ".gemini/settings.json"):
            if "read_file" in str(listed(settings_on_disk(file), "tools", "exclude")):
                rules.unseen = f"{file} excludes read_file"
        for policies in (self.servers_file().with_name("policies"), SYSTEM_FOLDER / "policies"):
            for file in policies.glob("*.toml"):
                for rule in listed(settings_on_disk(file), "rule"):
                    tools = str(rule.get("toolName", "*"))
                    if rule.get("decision") != "allow" and (tools == "*" or "read_" in tools):
                        rules.unseen = f"{file} has a policy on reading"
        return rules


INTEGRATION = GeminiIntegration()
