"""ctxtop in Cline: an MCP server."""

import os
from pathlib import Path

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.install.integration import (
    Caller,
    Integration,
    ReadRules,
    ignore_file_rules,
    working_folders,
)
from ctxtop.core.base.json_values import Settings


class ClineIntegration(Integration):
    client_name = "cline"

    def servers_file(self) -> Path:
        moved = os.environ.get("CLINE_MCP_SETTINGS_PATH", "").strip()
        return Path(moved) if moved else _data_folder() / "settings/cline_mcp_settings.json"

    def is_present(self) -> bool:
        return super().is_present() or _data_folder().is_dir()

    def server_entry(self, command: list[str]) -> Settings:
        return {"transport": {"type": "stdio", **super().server_entry(command)}}

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        return ReadRules(list(ignore_file_rules(".clineignore", working_folders(folder, cwd))))


def _data_folder() -> Path:
    moved = os.environ.get("CLINE_DATA_DIR", "").strip()
    return Path(moved) if moved else folders_in("CLINE_DIR", ".cline")[0] / "data"


INTEGRATION = ClineIntegration()
