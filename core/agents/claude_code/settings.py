"""Where Claude Code keeps its settings, and reading them."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from ctxtop.core.base.errors import CtxtopError

Settings = dict[str, Any]

_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}


def user_settings() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "settings.json"


def user_state() -> Path:
    """The file that lists the user's MCP servers."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~").expanduser() / ".claude.json"


def project_settings(folder: Path) -> list[Path]:
    return [folder / ".claude/settings.json", folder / ".claude/settings.local.json"]


def managed_settings() -> list[Path]:
    folder = Path(_MANAGED.get(sys.platform, "/etc/claude-code"))
    fetched = user_settings().with_name("remote-settings.json")
    return [folder / "managed-settings.json", *sorted(folder.glob("managed-settings.d/*.json")), fetched]


def read_bytes(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def read(path: Path) -> Settings:
    return parse(read_bytes(path), path)


def parse(data: bytes | None, path: Path) -> Settings:
    """A missing or blank file has no settings."""
    try:
        text = (data or b"").decode("utf-8-sig")
        settings = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise CtxtopError(f"{path} is not valid JSON (line {error.lineno}: {error.msg}).") from None
    except UnicodeDecodeError:
        raise CtxtopError(f"{path} is not UTF-8 text.") from None
    except (RecursionError, ValueError):
        raise CtxtopError(f"{path} is nested too deeply, or holds too long a number.") from None
    if not isinstance(settings, dict):
        raise CtxtopError(f"{path} does not hold a JSON object.")
    return settings


def at(value: Any, *keys: str) -> Any:
    """The value under a row of keys. None if any is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def listed(value: Any, *keys: str) -> list[Any]:
    found = at(value, *keys)
    return found if isinstance(found, list) else []
