"""ctxtop in OpenCode: an MCP server."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.agents.install.integration import Caller, Integration, ReadRules, path_rule, working_folders
from ctxtop.core.agents.opencode.settings import config_files, own_folder
from ctxtop.core.agents.settings.reading import parse_settings, read_bytes
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings, at, listed

_AGENT_FOLDERS = ("agent", "agents", "mode", "modes")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---", re.DOTALL)
# A top-level key, with the lines that belong to it.
_PERMISSION_KEYS = re.compile(r"""^["']?permissions?["']?[ \t]*:.*\n(?:(?:[ \t#}-].*)?\n)*""", re.MULTILINE)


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
        files = config_files(str(cwd))
        texts = {str(file): read_bytes(file) for file in files}
        texts["OPENCODE_CONFIG_CONTENT"] = os.fsencode(os.environ.get("OPENCODE_CONFIG_CONTENT", ""))
        permission = os.environ.get("OPENCODE_PERMISSION") or "0"
        texts["OPENCODE_PERMISSION"] = os.fsencode(f'{{"permission": {permission}}}')
        tables: list[tuple[str, Any]] = []
        for name, text in texts.items():
            found = parse_settings(text or b"", Path(name))
            tables.append((name, found))
            agents = found.get("agent") or found.get("agents")
            if isinstance(agents, dict):
                tables += [(name, agent) for agent in agents.values()]
        # The plain files lie in the project's own folders, where `agents/` is not OpenCode's.
        for config_folder in dict.fromkeys(
            file.parent for file in files if not cwd.is_relative_to(file.parent)
        ):
            for kind in _AGENT_FOLDERS:
                tables += [(str(file), _front_matter(file)) for file in (config_folder / kind).rglob("*.md")]
        working = working_folders(folder, cwd)
        rules = ReadRules()
        for name, table in tables:
            paths = (path for pattern in _closed_patterns(table) for path in _globs(pattern))
            rules.forbidden += [path_rule(path, f"closed in {name}", working) for path in paths]
        return rules


def _front_matter(file: Path) -> Any:
    """The permissions at the head of an agent's Markdown file.

    Only they are parsed, since OpenCode accepts a description that is not valid YAML.
    """
    text = (read_bytes(file) or b"").decode("utf-8-sig", "replace").replace("\r\n", "\n")
    head = _FRONT_MATTER.match(text)
    if not head or not (permissions := _PERMISSION_KEYS.findall(head[1])):
        return {}
    try:
        return msgspec.yaml.decode("".join(permissions))
    except msgspec.DecodeError as error:
        raise CtxtopError(f"The permissions in {file} are not valid YAML.") from error


def _closed_patterns(found: Any) -> Iterator[str]:
    """The patterns whose last rule on reading is not `allow`. Version 2 has its rules in a list."""
    tools = at(found, "permission")
    actions: dict[str, Any] = {}
    for tool, rule in tools.items() if isinstance(tools, dict) else [("*", tools or "allow")]:
        if fnmatchcase("read", str(tool)):
            actions |= rule if isinstance(rule, dict) else {"*": rule}
    for rule in listed(found, "permissions"):
        if fnmatchcase("read", str(at(rule, "action"))):
            actions[str(at(rule, "resource") or "*")] = at(rule, "effect")
    return (str(pattern) for pattern, action in actions.items() if action != "allow")


def _globs(pattern: str) -> list[str]:
    """The pattern in gitignore syntax. In OpenCode, `*` also matches `/`."""
    head, star, tail = re.sub(r"\*+", "*", pattern.replace("$HOME", "~")).partition("*")
    if not star:
        return [head]
    tail = tail.replace("/*", "/**/*")
    below = f"{head}**/*{tail}" if head.endswith("/") or not head else f"{head}*/**/*{tail}"
    return [f"{head}*{tail}", below]


INTEGRATION = OpenCodeIntegration()
