"""ctxtop in OpenCode: an MCP server."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ctxtop.core.agents.integration import Caller, Integration, ReadRules
from ctxtop.core.agents.json_values import Settings, at, listed
from ctxtop.core.agents.opencode.settings import config_files, own_folder
from ctxtop.core.agents.path_rules import path_rule, working_folders
from ctxtop.core.agents.settings import parse_settings, read_bytes


class OpenCodeIntegration(Integration):
    client_name = "opencode"
    servers_key = "mcp"
    allows_comments = True

    def servers_file(self) -> Path:
        commented = own_folder("XDG_CONFIG_HOME", ".config") / "opencode.jsonc"
        return commented if commented.exists() else commented.with_suffix(".json")

    def server_entry(self, command: list[str]) -> Settings:
        return {"type": "local", "command": command}

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        """What the settings forbid for any of OpenCode's agents, whichever is at work."""
        texts = {str(file): read_bytes(file) for file in config_files(str(cwd))}
        texts["OPENCODE_CONFIG_CONTENT"] = os.fsencode(os.environ.get("OPENCODE_CONFIG_CONTENT", ""))
        permission = os.environ.get("OPENCODE_PERMISSION") or "0"
        texts["OPENCODE_PERMISSION"] = os.fsencode(f'{{"permission": {permission}}}')
        rules, working = ReadRules(), working_folders(folder, cwd)
        for name, text in texts.items():
            found = parse_settings(text or b"", Path(name))
            agents = found.get("agent") or found.get("agents")
            for each in (found, *(agents.values() if isinstance(agents, dict) else ())):
                paths = (path for pattern in _closed_patterns(each) for path in _globs(pattern))
                rules.forbidden += [path_rule(path, f"closed in {name}", working) for path in paths]
        return rules


def _closed_patterns(found: Any) -> Iterator[str]:
    """The patterns whose last rule on reading is not `allow`. Version 2 has its rules in a list."""
    tools = at(found, "permission")
    actions: dict[str, Any] = {}
    for tool, rule in tools.items() if isinstance(tools, dict) else [("*", tools or "allow")]:
        if fnmatchcase("read", tool):
            actions |= rule if isinstance(rule, dict) else {"*": rule}
    for rule in listed(found, "permissions"):
        if fnmatchcase("read", str(at(rule, "action"))):
            actions[str(at(rule, "resource") or "*")] = at(rule, "effect")
    return (pattern for pattern, action in actions.items() if action != "allow")


def _globs(pattern: str) -> list[str]:
    """The pattern in gitignore syntax. In OpenCode, `*` also matches `/`."""
    head, star, tail = re.sub(r"\*+", "*", pattern.replace("$HOME", "~")).partition("*")
    if not star:
        return [head]
    tail = tail.replace("/*", "/**/*")
    below = f"{head}**/*{tail}" if head.endswith("/") or not head else f"{head}*/**/*{tail}"
    return [f"{head}*{tail}", below]


INTEGRATION = OpenCodeIntegration()
