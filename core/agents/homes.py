"""Where the less common agents keep sessions, known apart from their readers so that looking is cheap."""

import os
from pathlib import Path


def gemini_folder() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()).expanduser() / ".gemini/tmp"


def opencode_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "opencode"


def opencode_databases() -> list[Path]:
    """Each release channel has its own."""
    folder = opencode_folder()
    paths = sorted(folder.glob("opencode*.db"))
    if (moved := os.environ.get("OPENCODE_DB")) and (folder / moved).is_file():
        paths.append(folder / moved)
    return list(dict.fromkeys(paths))
