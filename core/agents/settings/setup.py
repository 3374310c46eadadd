"""How an agent is set up for one model in one project: its limits, and settings that change them."""

import functools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from ctxtop.core.agents.settings.reading import first_set, settings_in
from ctxtop.core.base.json_values import Settings, at
from ctxtop.core.base.paths import find_project, main_worktree
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category, Retention, Step
from ctxtop.core.model.tools import ToolKind

CHARACTERS_PER_TOKEN = 4
"""For settings that agents take in characters or bytes."""

SHELL_PROFILE = "your shell's profile"
"""Where a setting that is an environment variable goes."""

# These give a model the window that its maker lists. Others, such as GitHub Copilot or a local server, set
# their own. A transcript that names no provider is taken to be of the maker's.
_PASSING_PROVIDERS = re.compile(
    r"|anthropic|openai(-native)?|google|gemini|xai|mistral|deepseek|moonshotai|minimax|zai"
    r"|(amazon-)?bedrock|(google-)?vertex(-anthropic)?|azure.*|openrouter|vercel.*|cline"
)


class Origin(Struct, frozen=True):
    """What a transcript says of the program that made a call."""

    location: Location
    cwd: str = ""
    """Empty if it is unknown, or if settings are wanted that hold in every project."""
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
    def project(self) -> str:
        """The same for all the subfolders and worktrees of one repository."""
        return str(repository_root(self.folder)) if self.folder else self.cwd

    @property
    def release(self) -> tuple[int, ...]:
        return release_of(self.version)


class Setting(Struct, frozen=True):
    """Something to paste, and where."""

    text: str
    file: str = ""
    """The settings file as a person would write it. Empty if `text` is typed to the agent."""
    step: str = ""
    """What to do with `text`, where adding it to the end of `file`, or typing it, would not do."""
    path: str = ""
    """The whole path of `file`, if ctxtop can make the change by merging `values` into it."""
    values: Settings = {}

    @property
    def is_in_place(self) -> bool:
        """Whether the file already has all of `values`."""
        return bool(self.path) and _holds(settings_in(Path(self.path), Settings), self.values)

    def instruction(self, agent: str) -> str:
        """The words that go before `text`, with no capital."""
        return self.step or (f"add to {self.file}" if self.file else f"type in {agent}")


def _holds(present: object, wanted: object) -> bool:
    if isinstance(wanted, dict):
        return all(_holds(at(present, key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(present, list) and all(item in present for item in wanted)
    return present == wanted


def json_setting(file: str | Path, values: dict[str, object]) -> Setting:
    """JSON to merge into a settings file. One that is not on this machine is given by a name, not a path."""
    name = shown_file(file)
    text = json.dumps(values, ensure_ascii=False)
    path = str(file) if isinstance(file, Path) else ""
    return Setting(text, name, f"merge into {name}", path=path, values=json.loads(text))


def json_setting_at(files: Sequence[Path], key: str, value: object) -> Setting:
    """Sets a key such as `tools.exclude` in the first of `files` that has it, or else in the last.

    `files` are strongest first. In any weaker file the new value would be overridden.
    """
    keys = key.split(".")
    holders = (file for file in files if at(settings_in(file, Settings), *keys) is not None)
    file = next(holders, files[-1])
    for inner in reversed(keys[1:]):
        value = {inner: value}
    return json_setting(file, {keys[0]: value})


def json_cap_at(files: Sequence[Path], key: str, cap: int) -> Setting | None:
    """`json_setting_at` for a limit. None if the files already set a lower one."""
    present = first_set((at(settings_in(file, Settings), *key.split(".")) for file in files), None)
    is_lower = isinstance(present, int | float) and 0 < present < cap
    return None if is_lower else json_setting_at(files, key, cap)


def shown_file(file: str | Path) -> str:
    """A settings file as a person would write it."""
    if isinstance(file, Path) and file.is_relative_to(Path.home()):
        return f"~/{file.relative_to(Path.home()).as_posix()}"
    return str(file)


def configured_name(server: str, names: Iterable[str]) -> str:
    """Which of the names in an agent's settings is that server's, or an empty string.

    A transcript has the name only as part of its tools' names, where `_` stands for other punctuation.
    """

    def plain(name: str) -> str:
        return re.sub("[^A-Za-z0-9]", "_", name).strip("_")

    alike = [name for name in names if plain(name) == plain(server)]
    return server if server in alike else next(iter(alike), "")


class IdleCompaction(Struct, frozen=True):
    """The agent compacts a prompt of `tokens` or more once it has waited `seconds`, to beat the cache's end.

    It does so only where the cache lasts longer than that.
    """

    seconds: int
    tokens: int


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

    def has_makers_limits(self) -> bool:
        """Whether the service that runs the model gives it the window that its maker lists."""
        origin = self.origin
        return bool(_PASSING_PROVIDERS.fullmatch(origin.provider)) and "copilot/" not in origin.model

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

    def idle_compaction(self) -> IdleCompaction | None:
        """When the agent compacts a session that is left waiting. None if it does not."""
        return None

    def may_compact_early(self, waited_seconds: float, *, is_at_break: bool) -> bool:
        """Whether the agent may compact below its trigger at such a moment, whatever its settings are now."""
        return False

    def newer_trigger(self) -> int:
        """The size at which today's release compacts by default, if that is sooner than this one. Else 0."""
        return 0

    def newer_idle_compaction(self) -> IdleCompaction | None:
        """The `idle_compaction` of today's release, if this one has none."""
        return None

    def retention(self, history_tokens: int) -> Retention:
        """What a compaction keeps, of a prompt that has grown by `history_tokens` since the first call."""
        return Retention()

    # What to paste. Each is None if the agent has no such setting, or would not take the value.

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        """Has the agent compact at a prompt size, where it now shows `window_tokens`."""
        return None

    def after_turn_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        """Has the agent compact at the end of a turn that leaves the prompt at that size or more."""
        return None

    def output_cap_setting(self, tokens: int) -> Setting | None:
        """Shortens commands' results of over that many tokens, as `capped_size` says.

        A setting that also shortens file reads is not offered, as the agent would page through the rest.
        """
        return None

    def capped_size(self, result: Block, cap_tokens: int) -> int:
        """How many characters of a tool's result are sent under `output_cap_setting`."""
        tool = result.tool
        if tool and (tool.kind in (ToolKind.SHELL, ToolKind.MCP) or tool.inner):
            return min(result.size, cap_tokens * CHARACTERS_PER_TOKEN)
        return result.size

    def server_off_setting(self, server: str) -> Setting | None:
        """Turns off an MCP server, which is named as in its tools' names."""
        return None

    def skill_off_setting(self, *skills: str) -> Setting | None:
        """Keeps skills out of the list that the model is sent."""
        return None

    def tool_off_setting(self, *tools: str) -> Setting | None:
        """Keeps built-in tools' definitions out of the prompt."""
        return None

    def memory_off_setting(self, path: str) -> Setting | None:
        """Keeps a memory file out of the prompt."""
        return None

    def long_cache_setting(self) -> Setting | None:
        """Has the provider keep the prompt cache for an hour. It does not reach sub-agents."""
        return None

    def long_subagent_cache_setting(self) -> Setting | None:
        """Has the provider keep sub-agents' prompt caches for an hour."""
        return None


def local_folder(cwd: str) -> Path | None:
    """A folder that a transcript names. None if the text can be no full path on this machine."""
    return Path(cwd) if os.path.isabs(cwd) and "\0" not in cwd else None


def repository_root(folder: Path) -> Path:
    """The root of the repository that holds a folder, or of a worktree's main checkout. Else the folder."""
    try:
        root = find_project(start=folder)
    except OSError:  # A transcript can name a folder that is closed to us.
        return folder
    return main_worktree(root) or root


@functools.lru_cache(64)
def release_of(version: str) -> tuple[int, ...]:
    """The numbers of a version such as `2.1.75`, for comparing. Empty if it has none."""
    return tuple(map(int, re.findall(r"\d{1,9}", version)))


# What several agents' compactions have in common.


def summarising_step(covered: Step) -> Step:
    """What a summarising call saw: the window, and a request that the agent does not record."""
    step = covered.next()
    step.blocks.append(Block(Category.INSTRUCTIONS, "Instructions for summarising", opaque=True))
    return step


def with_originals(old: list[Block], copies: list[Block]) -> list[Block]:
    """`copies`, with each swapped for an equal block of `old` while there is one, to show as kept."""
    spare = defaultdict(list)
    for block in reversed(old):
        spare[_likeness(block)].append(block)
    return [equals.pop() if (equals := spare.get(_likeness(block))) else block for block in copies]


def _likeness(block: Block) -> tuple[object, ...]:
    category = Category.USER if block.category is Category.SUMMARY else block.category
    return category, block.shape, block.name, block.tool and block.tool.subject
