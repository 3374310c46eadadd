"""How an agent is set up for one model in one project: its limits, and settings that change them."""

import functools
import json
import os
import re
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from ctxtop.core.model.listing import Location
from ctxtop.core.model.retention import Retention

CHARACTERS_PER_TOKEN = 4
"""For settings that agents take in characters or bytes."""

SHELL_PROFILE = "your shell's profile"
"""Where a setting that is an environment variable goes."""


class Origin(Struct, frozen=True):
    """What a transcript says of the program that made a call."""

    location: Location
    cwd: str = ""
    model: str = ""
    version: str = ""
    provider: str = ""
    """The agent's name for the service that runs the model."""
    client: str = ""
    """In a log of requests, the name of the agent that sent them."""

    @property
    def folder(self) -> Path | None:
        """`cwd`, if it can be a folder on this machine."""
        return local_folder(self.cwd)

    @property
    def release(self) -> tuple[int, ...]:
        return release_of(self.version)


class Setting(Struct, frozen=True):
    """Something to paste, and where."""

    text: str
    file: str = ""
    """The settings file as a person would write it. Empty if `text` is typed to the agent."""


def json_setting(file: str, values: dict[str, object]) -> Setting:
    """JSON to merge into a settings file."""
    return Setting(json.dumps(values, ensure_ascii=False), file)


class Setup:
    """The defaults are for an agent of which nothing is known, which is taken never to compact."""

    counts_dropped_thinking: ClassVar[bool] = False
    """Thinking that has left the prompt still counts towards the trigger."""
    compacts_within_turn: ClassVar[bool] = True
    """False if the agent compacts only when the person writes, so that a long turn passes the trigger."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def windows(self) -> tuple[int, ...]:
        """The limits that the agent may give the model, likeliest first. Empty for the model's own.

        More than one means that ctxtop cannot tell which, and raises no alarm until something shows it.
        """
        return ()

    def fallback_windows(self) -> tuple[int, ...]:
        """Limits to assume only when the session's prompts or compactions rule out all of `windows`."""
        return ()

    def window_in_other_sessions(self) -> int:
        """Which of several `windows` the person's other sessions on the model had. 0 if they do not show."""
        return 0

    def shown_window(self, model_window: int) -> int:
        """The window that the agent shows and compacts within, for a model that takes `model_window`."""
        return model_window

    def compacts_at(self, window_tokens: int) -> int:
        """The prompt size at which the agent compacts a shown window. The whole window if it does not."""
        return window_tokens

    def compacts_after(self, window_tokens: int, opening_tokens: int) -> int:
        """`compacts_at` for an agent that counts from the first prompt since it last compacted."""
        return self.compacts_at(window_tokens)

    def retention(self, history_tokens: int) -> Retention:
        """What a compaction keeps, of a prompt that has grown by `history_tokens` since the first call."""
        return Retention()

    # What to paste. Each is None if the agent has no such setting, or would not take the value.

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        """Has the agent compact at a prompt size, where it now shows `window_tokens`."""
        return None

    def output_cap_setting(self, tokens: int) -> Setting | None:
        """Cuts each shell or MCP result to about that many tokens."""
        return None

    def server_off_setting(self, server: str) -> Setting | None:
        """Turns off an MCP server."""
        return None

    def skill_off_setting(self, *skills: str) -> Setting | None:
        """Keeps skills out of the list that the model is sent."""
        return None

    def tool_off_setting(self, *tools: str) -> Setting | None:
        """Keeps built-in tools' definitions out of the prompt."""
        return None

    def memory_off_setting(self, *paths: str) -> Setting | None:
        """Keeps memory files out of the prompt."""
        return None

    def long_cache_setting(self) -> Setting | None:
        """Has the provider keep the prompt cache for longer."""
        return None


def local_folder(cwd: str) -> Path | None:
    """A folder that a transcript names. None if the text can be no full path on this machine."""
    return Path(cwd) if os.path.isabs(cwd) and "\0" not in cwd else None


@functools.lru_cache(64)
def release_of(version: str) -> tuple[int, ...]:
    """The numbers of a version such as `2.1.75`, for comparing. Empty if it has none."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)))
