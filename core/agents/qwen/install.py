"""ctxtop in Qwen Code: an MCP server."""

import re
from pathlib import Path

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.hooks.processes import agent_command_line
from ctxtop.core.agents.install.integration import (
    Caller,
    Integration,
    ReadRules,
    ignore_file_rules,
    path_rule,
    working_folders,
)
from ctxtop.core.agents.qwen.agent import AGENT
from ctxtop.core.agents.settings.reading import settings_on_disk
from ctxtop.core.base.json_values import listed

_READ_RULE = re.compile(r"(?:Read|ReadFile|ReadFileTool|read_file)(?:\((.*)\))?", re.DOTALL)
_IGNORE_FILES = (".qwenignore", ".agentignore", ".aiignore")
_RULE_LISTS = (("permissions", "deny"), ("permissions", "ask"), ("tools", "exclude"))
_SYSTEM_FOLDERS = ("/etc/qwen-code", "/Library/Application Support/QwenCode", "C:/ProgramData/qwen-code")


class QwenIntegration(Integration):
    client_name = "qwen"
    allows_comments = True

    def servers_file(self) -> Path:
        return folders_in("QWEN_HOME", ".qwen")[0] / "settings.json"

    def transcript_of(self, session: str) -> Path | None:
        return next(
            (path for folder in AGENT.folders() for path in folder.glob(f"*/chats/{session}.jsonl")), None
        )

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        working = working_folders(folder, cwd)
        folders = [*(place / ".qwen" for place in working), *map(Path, _SYSTEM_FOLDERS)]
        texts = []
        ignore_files = list(_IGNORE_FILES)
        for file in (self.servers_file(), *(place / "settings.json" for place in folders)):
            found = settings_on_disk(file)
            texts += [str(text) for keys in _RULE_LISTS for text in listed(found, *keys)]
            ignore_files += map(str, listed(found, "context", "fileFiltering", "customIgnoreFiles"))
        rules = ReadRules([rule for name in ignore_files for rule in ignore_file_rules(name, working)])
        if line := agent_command_line("qwen"):
            texts += [
                text for value in line.values("--exclude-tools", many=True) for text in value.split(",")
            ]
        for text in texts:
            if rule := _READ_RULE.fullmatch(text.strip()):
                rules.forbidden.append(path_rule(rule[1] or "//**", f"under the rule {text}", working))
        return rules


INTEGRATION = QwenIntegration()
