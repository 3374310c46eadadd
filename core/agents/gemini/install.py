"""ctxtop in Gemini CLI: an MCP server."""

from pathlib import Path
from typing import Any

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.gemini.agent import SYSTEM_FOLDER
from ctxtop.core.agents.install.integration import (
    Caller,
    Integration,
    ReadRules,
    ignore_file_rules,
    path_rule,
    working_folders,
)
from ctxtop.core.agents.settings.reading import settings_on_disk
from ctxtop.core.base.json_values import at, listed


class GeminiIntegration(Integration):
    client_name = "gemini"
    allows_comments = True

    def servers_file(self) -> Path:
        return folders_in("GEMINI_CLI_HOME", "")[0] / ".gemini/settings.json"

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        """A policy that depends on a call's arguments is left to the approval prompt."""
        working = working_folders(folder, cwd)
        ignore_files = [".geminiignore"]
        closed_in = []
        projects = (place / ".gemini/settings.json" for place in working)
        for file in (self.servers_file(), SYSTEM_FOLDER / "settings.json", *projects):
            found = settings_on_disk(file)
            ignore_files += map(str, listed(found, "context", "fileFiltering", "customIgnoreFilePaths"))
            if "read_file" in listed(found, "tools", "exclude"):
                closed_in.append(file)
        for policies in (self.servers_file().with_name("policies"), SYSTEM_FOLDER / "policies"):
            for file in policies.glob("*.toml"):
                if any(map(_denies_every_read, listed(settings_on_disk(file), "rule"))):
                    closed_in.append(file)
        forbidden = [rule for name in ignore_files for rule in ignore_file_rules(name, working)]
        forbidden += [path_rule("//**", f"closed in {file}", working) for file in closed_in]
        return ReadRules(forbidden)


def _denies_every_read(policy: Any) -> bool:
    is_about_reading = "read_file" in (at(policy, "toolName"), *listed(policy, "toolName"))
    return is_about_reading and at(policy, "decision") == "deny" and not at(policy, "argsPattern")


INTEGRATION = GeminiIntegration()
