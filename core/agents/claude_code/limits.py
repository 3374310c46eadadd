"""The windows that Claude Code gives its models, and the settings that move its compaction.

`scripts/check_claude_code.py` checks these rules against an installed release.
"""

import functools
import heapq
import itertools
import math
import os
import re
import time
from pathlib import Path

import msgspec

from ctxtop.core.agents.agent import entries_of
from ctxtop.core.agents.claude_code.schema import RECORD
from ctxtop.core.agents.claude_code.settings import (
    LOCAL_SETTINGS,
    ClaudeCodeSettings,
    config_folder_of,
    local_settings_root,
    managed_settings,
    user_settings,
)
from ctxtop.core.agents.reading.jsonl import decode_lines
from ctxtop.core.agents.reading.opening import last_lines, lines_with
from ctxtop.core.agents.settings.reading import first_set
from ctxtop.core.agents.settings.setup import (
    CHARACTERS_PER_TOKEN,
    IdleCompaction,
    Origin,
    Setting,
    Setup,
    json_setting,
    release_of,
)
from ctxtop.core.base.cache import Cache
from ctxtop.core.base.dependencies import tracked
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings, at
from ctxtop.core.base.paths import PathName, file_stamp
from ctxtop.core.model.records import Block, Retention
from ctxtop.core.model.tokens.families import claude_version
from ctxtop.core.model.tools import ToolKind

# What the person's newest sessions show of the window that their plan gives.

_PROJECTS_COMPARED = 10
_SESSIONS_COMPARED = 20
_LINES_COMPARED = 2000
_TYPE_FIELD_BYTES = 1024  # A record's type is this near its start.
_IN_MEMORY_SECONDS = 10
_CACHED_SECONDS = 600


class SessionEnd(msgspec.Struct):
    """What the end of a transcript shows of its window."""

    file_name: str
    model: str
    version: str
    largest_tokens: int
    """The last prompt, or the size before a late compaction if that is larger."""
    compacted_at_tokens: int
    """0 unless that compaction was automatic."""


def ends_of_recent_sessions(transcript: Path) -> list[SessionEnd]:
    """Of the newest sessions in the transcript's config folder, newest first.

    Nothing for a transcript that is not where Claude Code keeps them, since it may be anybody's.
    """
    projects = transcript.parent.parent
    if projects.name != "projects":
        return []
    return _cached_ends(str(projects), int(time.monotonic() // _IN_MEMORY_SECONDS))


@functools.lru_cache(4)
def _cached_ends(projects: str, _period: int) -> list[SessionEnd]:
    """`status` asks on every run, so the answer stands until a session starts or some minutes pass."""
    stamps = {entry.path: file_stamp(entry.path) for entry in entries_of(projects)}
    folders = heapq.nlargest(_PROJECTS_COMPARED, stamps, key=stamps.__getitem__)
    state = ascii(([stamps[folder] for folder in folders], time.time() // _CACHED_SECONDS))
    cache = Cache("plans")
    if saved := cache.get(projects, state):
        return msgspec.json.decode(saved, type=list[SessionEnd])
    paths = [file.path for folder in folders for file in entries_of(folder) if file.name.endswith(".jsonl")]
    newest = heapq.nlargest(_SESSIONS_COMPARED, paths, key=file_stamp)
    ends = [end for path in newest if (end := _end_of(Path(path)))]
    cache.put(projects, state, msgspec.json.encode(ends))
    return ends


def _end_of(path: Path) -> SessionEnd | None:
    try:
        records = decode_lines(lines_with(b'"usage"', path), RECORD)
        replies = (record for record in records if record.type == "assistant" and not record.is_sidechain)
        reply = next(replies, None)
        lines = itertools.islice(last_lines(path), _LINES_COMPARED)
        boundary = next((line for line in lines if b'"compact_boundary"' in line[:_TYPE_FIELD_BYTES]), b"")
    except (OSError, CtxtopError):
        return None
    if not reply or not reply.message or not reply.message.usage or not path.name.isprintable():
        return None
    figures = next((record.compact_metadata for record in decode_lines([boundary], RECORD)), None)
    stated_size = at(figures, "preTokens")
    before = stated_size if isinstance(stated_size, int) else 0
    return SessionEnd(
        file_name=path.name,
        model=reply.message.model or "",
        version=reply.version or "",
        largest_tokens=max(before, reply.message.usage.prompt_usage().prompt),
        compacted_at_tokens=before if at(figures, "trigger") == "auto" else 0,
    )


# The set-up that follows from them.

_SMALL = 200_000
_TUNED = 400_000
_LARGE = 1_000_000
_LEAST_WINDOW = 100_000
_WINDOW_VARIABLE = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"

# The buffer below the window is room for the summary, which is a reply like any other, and a margin.
_SUMMARY_TOKENS = 20_000
_EARLY_SUMMARY_TOKENS = 32_000
_MARGIN_TOKENS = 13_000

# A session that is left waiting is compacted shortly before its hour's cache ends.
_IDLE_SECONDS = 54 * 60
_IDLE_TOKENS = 200_000
# Its clock starts before the time of the last call that a transcript gives, which is that of the reply.
_LEAST_IDLE_SECONDS = 50 * 60

# `bashOutputMaxChars`. Past it, a command that succeeded leaves only a preview and the path of a file.
_LEAST_SHELL_CHARACTERS = 4000
_USUAL_SHELL_CHARACTERS = 30_000
_PREVIEW_CHARACTERS = 2230

# `claudeMdExcludes` has no effect on the notes that Claude Code keeps itself, or on an organisation's file.
_AUTO_MEMORY = r"[/\\]MEMORY\.md$"
_MANAGED_MEMORY = r"^(/etc/claude-code|/Library/Application Support/ClaudeCode|.:.Program Files.ClaudeCode)"

# Turning these off saves nothing, as Claude Code sends more in their place: the deferred tools without
# `ToolSearch`, its search tools without `Bash`, and all of the workflow skill if that cannot be loaded.
_TOOLS_TO_KEEP = ("ToolSearch", "DeferredToolPlaceholder", "Bash", "Skill")
_SKILLS_TO_KEEP = ("workflow-authoring",)

# The earliest release on which each rule was seen to hold.
_EARLY_BUFFER_FROM = (2,)
_EARLY_BUFFER_UNTIL = (2, 1, 21)
_LARGE_BY_PLAN = (2, 1, 75)
_WAITS_UNTIL_FULL = (2, 1, 260)
_COMPACTS_WHEN_IDLE = (2, 1, 299)
_NAMES_ITS_MODEL = (2, 1, 300)
"""The transcript says `[1m]` wherever the model was asked for with it."""
_TUNED_WINDOWS = (2, 1, 301)


class ClaudeCodeSetup(Setup):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._release = origin.release
        self._line, self._generation = claude_version(origin.model) or ("", (0, 0))
        self._config_folder = config_folder_of(origin.location.path)
        self._settings = settings = ClaudeCodeSettings(origin.folder, self._config_folder)
        self._compacts = self._is_compaction_on()
        self._chosen_window = self._window_setting()
        percent = _number(settings.variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"))
        self._percent = percent if 0 < percent <= 100 else 0
        is_early = _EARLY_BUFFER_FROM <= self._release < _EARLY_BUFFER_UNTIL
        usual = _EARLY_SUMMARY_TOKENS if is_early else _SUMMARY_TOKENS
        most_output = int(_number(settings.variable("CLAUDE_CODE_MAX_OUTPUT_TOKENS")))
        self._summary_tokens = min(usual, most_output or usual)

    def windows(self) -> tuple[int, ...]:
        settings = self._settings
        chosen = int(_number(settings.variable("CLAUDE_CODE_MAX_CONTEXT_TOKENS")))
        if chosen and (not self._line or settings.is_on("DISABLE_COMPACT")):
            return (chosen,)
        if settings.is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT"):
            return (_SMALL,)
        if self._is_natively_large() or self._is_asked_for_large():
            return (_LARGE,)
        if not self._line:
            return (_LARGE,) if self._release >= _TUNED_WINDOWS else (_SMALL,)
        is_recent_opus = self._line == "opus" and self._generation >= (4, 6)
        if is_recent_opus and _LARGE_BY_PLAN <= self._release < _NAMES_ITS_MODEL:
            # Every public session of that time that reached the smaller window's trigger went on.
            return (_LARGE, _SMALL)
        return (_SMALL,)

    def fallback_windows(self) -> tuple[int, ...]:
        is_only_small = self._line in ("opus", "haiku") and self._generation <= (4, 5)
        return () if is_only_small else (_LARGE, _SMALL)

    def window_in_other_sessions(self) -> int:
        small_trigger = 0 if self._chosen_window else self.compacts_at(_SMALL)
        return _window_by_plan(self.origin.location.path, self.origin.model, small_trigger)

    def shown_window(self, model_window: int) -> int:
        if not self._compacts:
            return model_window
        is_tuned = self._release >= _TUNED_WINDOWS and self._is_natively_large() and not self._percent
        return min(model_window, self._chosen_window or (_TUNED if is_tuned else model_window))

    def compacts_at(self, window_tokens: int) -> int:
        if not self._compacts or self._waits_until_full(window_tokens):
            return window_tokens
        usable = window_tokens - self._summary_tokens
        return min(usable - _MARGIN_TOKENS, int(usable * self._percent / 100) or usable)

    def idle_compaction(self) -> IdleCompaction | None:
        return self._idle_setting() if self._release >= _COMPACTS_WHEN_IDLE else None

    def may_compact_early(self, waited_seconds: float, *, is_at_break: bool) -> bool:
        return self._release >= _COMPACTS_WHEN_IDLE and waited_seconds >= _LEAST_IDLE_SECONDS

    def newer_idle_compaction(self) -> IdleCompaction | None:
        return self._idle_setting() if self._release < _COMPACTS_WHEN_IDLE else None

    def newer_trigger(self) -> int:
        if self._release >= _TUNED_WINDOWS or not self._compacts or self._percent:
            return 0
        if not self._is_natively_large(_TUNED_WINDOWS):
            return 0
        return max(_TUNED, self._chosen_window) - _SUMMARY_TOKENS - _MARGIN_TOKENS

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=4000, recent_files=5, file_tokens=5000)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        usable = max(
            compacts_at_tokens + _MARGIN_TOKENS, math.ceil(compacts_at_tokens * 100 / (self._percent or 100))
        )
        window = usable + self._summary_tokens
        if not self._compacts or not _LEAST_WINDOW <= window <= max(window_tokens, *self.windows()):
            return None
        if _number(self._settings.variable(_WINDOW_VARIABLE)):
            return self._setting({"env": {_WINDOW_VARIABLE: str(window)}})
        for file, settings in self._settings.files.items():
            # A model's own window wins over the general one in its file and in weaker ones.
            if name := self._name_with_own_window(settings):
                return self._setting({"modelSettings": {name: {"autoCompactWindow": window}}})
            if file == self._file_to_change():
                break
        return self._setting({"autoCompactWindow": window})

    def output_cap_setting(self, tokens: int) -> Setting | None:
        # `MAX_MCP_OUTPUT_TOKENS` is no cap: it replaces a result with an order to read all of it from a file.
        characters = tokens * CHARACTERS_PER_TOKEN
        present = self._settings.value("bashOutputMaxChars")
        if not isinstance(present, int | float):
            present = _USUAL_SHELL_CHARACTERS
        if not _LEAST_SHELL_CHARACTERS <= characters <= present:
            return None
        return self._setting({"bashOutputMaxChars": characters})

    def capped_size(self, result: Block, cap_tokens: int) -> int:
        characters = cap_tokens * CHARACTERS_PER_TOKEN
        if not result.tool or result.tool.kind is not ToolKind.SHELL or result.size <= characters:
            return result.size
        return characters if result.failed else _PREVIEW_CHARACTERS

    def server_off_setting(self, server: str) -> Setting | None:
        # Denying the tools works for any kind of server, but leaves its instructions in the prompt. Denying
        # the server takes its true name, in which an underscore may be another character, as in a plugin's.
        whole = {} if "_" in server else {"deniedMcpServers": [{"serverName": server}]}
        return self._setting({**whole, "permissions": {"deny": [f"mcp__{server}"]}})

    def skill_off_setting(self, *skills: str) -> Setting | None:
        # The setting has no effect on a plugin's skills.
        if any(":" in skill or skill in _SKILLS_TO_KEEP for skill in skills):
            return None
        return self._setting({"skillOverrides": dict.fromkeys(skills, "user-invocable-only")})

    def tool_off_setting(self, *tools: str) -> Setting | None:
        if any(tool in _TOOLS_TO_KEEP for tool in tools):
            return None
        return self._setting({"permissions": {"deny": list(tools)}})

    def memory_off_setting(self, path: str) -> Setting | None:
        if re.search(_MANAGED_MEMORY, path):
            return None
        if not re.search(_AUTO_MEMORY, path):
            return self._setting({"claudeMdExcludes": [path]})
        if self._settings.variable("CLAUDE_CODE_DISABLE_AUTO_MEMORY"):  # It wins, even if it is `0`.
            return self._setting({"env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}})
        return self._setting({"autoMemoryEnabled": False})

    def long_cache_setting(self) -> Setting | None:
        return self._hourly_cache("promptCacheTtl", "CLAUDE_CODE_PROMPT_CACHE_TTL")

    def long_subagent_cache_setting(self) -> Setting | None:
        return self._hourly_cache("subagentPromptCacheTtl", "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL")

    def _hourly_cache(self, key: str, variable: str) -> Setting | None:
        """Sets `key`, and overrides the variables that would win over it."""
        variables = {}
        if self._settings.is_on("FORCE_PROMPT_CACHING_5M"):
            variables["FORCE_PROMPT_CACHING_5M"] = "0"
        if self._settings.variable(variable):
            variables[variable] = "1h"
        return self._setting({key: "1h", **({"env": variables} if variables else {})})

    def _setting(self, values: Settings) -> Setting | None:
        """None if the organisation's settings would override it."""
        managed = managed_settings(self._config_folder)
        if any(self._settings.file_that_sets(*keys) in managed for keys in _replacing_keys(values)):
            return None
        file = self._file_to_change()
        is_elsewhere = self.origin.cwd and not (self.origin.folder and os.path.isdir(file.parent.parent))
        return json_setting(LOCAL_SETTINGS if is_elsewhere else file, values)

    def _file_to_change(self) -> Path:
        """The strongest file that is the person's own, for one project or else for all."""
        if self.origin.folder:
            return local_settings_root(self.origin.folder) / LOCAL_SETTINGS
        return user_settings(self._config_folder)

    def _is_compaction_on(self) -> bool:
        settings = self._settings
        if settings.is_on("DISABLE_AUTO_COMPACT") or settings.is_on("DISABLE_COMPACT"):
            return False
        switches = (value for value in settings.values("autoCompactEnabled") if isinstance(value, bool))
        return first_set(switches, settings.compacts_by_state)

    def _idle_setting(self) -> IdleCompaction | None:
        if not self._compacts or self._settings.value("idleCompaction") is False:
            return None
        chosen = int(_number(self._settings.variable("CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS")))
        return IdleCompaction(_IDLE_SECONDS, chosen or _IDLE_TOKENS)

    def _is_natively_large(self, release: tuple[int, ...] = ()) -> bool:
        """Earlier models get a million tokens only on some plans, or when asked."""
        first_opus = (4, 7) if (release or self._release) >= _NAMES_ITS_MODEL else (4, 8)
        return self._generation >= {"opus": first_opus, "haiku": (5, 5)}.get(self._line, (5, 0))

    def _is_asked_for_large(self) -> bool:
        """Whether the `model` setting, or a variable that stands for it, names this model with `[1m]`."""
        settings = self._settings
        chosen = settings.variable("ANTHROPIC_MODEL") or str(settings.value("model") or "")
        names = (chosen.lower(), settings.variable(f"ANTHROPIC_DEFAULT_{self._line.upper()}_MODEL").lower())
        return any(name.endswith("[1m]") and self._is_named(name.removesuffix("[1m]")) for name in names)

    def _is_named(self, name: str) -> bool:
        """Whether a name in the settings, an alias such as `opus` or an id, stands for this model."""
        if not self._line:
            return name.lower() == self.origin.model.lower()
        if name in (self._line, f"{self._line}plan"):
            return bool(self.fallback_windows())  # An alias is its line's newest, which these never are.
        return claude_version(name) == (self._line, self._generation)

    def _waits_until_full(self, window_tokens: int) -> bool:
        """Whether it compacts only once the provider refuses a prompt. `/context` then shows no buffer."""
        is_older_claude = self._line and not self._is_natively_large()
        if self._release < _WAITS_UNTIL_FULL or self._chosen_window or not is_older_claude:
            return False
        return self._generation < (4, 6) or window_tokens == _LARGE

    def _window_setting(self) -> int:
        """The compaction window that the person chose, or 0."""
        if size := _number(self._settings.variable(_WINDOW_VARIABLE)):
            return max(_LEAST_WINDOW, int(size))
        for settings in self._settings.files.values():
            own = at(settings, "modelSettings", self._name_with_own_window(settings), "autoCompactWindow")
            if own == "auto":
                return 0
            for value in (own, settings.get("autoCompactWindow")):
                if isinstance(value, int | float) and value >= _LEAST_WINDOW:
                    return int(value)
        return 0

    def _name_with_own_window(self, settings: Settings) -> str:
        """The name under which one file's `modelSettings` gives this model a window. An id beats an alias."""
        by_model = at(settings, "modelSettings")
        names = by_model if isinstance(by_model, dict) else {}
        own = (name for name in names if self._is_named(name) and at(by_model, name, "autoCompactWindow"))
        return max(own, key=len, default="")


def _replacing_keys(values: Settings) -> list[tuple[str, ...]]:
    """The keys of each value that one file can override in another. Lists are joined instead."""
    found: list[tuple[str, ...]] = []
    for key, value in values.items():
        if isinstance(value, dict):
            found += [(key, *inner) for inner in _replacing_keys(value)]
        elif not isinstance(value, list):
            found.append((key,))
    return found


def _number(text: str) -> float:
    """A number as Claude Code takes it from a variable, such as `300,000` or `0.5m`. 0 for anything else."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([km]?)", re.sub("[,_]", "", text.strip().lower()))
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]] if found else 0


@tracked
def _window_by_plan(transcript: PathName, model: str, small_trigger: int) -> int:
    """The window that the person's other sessions show for a model, or 0.

    An automatic compaction at `small_trigger` or later shows the small window, unless that is 0.
    """

    path = Path(transcript)
    for end in ends_of_recent_sessions(path):
        is_alike = end.model == model and release_of(end.version) >= _LARGE_BY_PLAN
        if end.file_name == path.name or not is_alike:
            continue
        if end.largest_tokens > _SMALL:
            return _LARGE
        if 0 < small_trigger <= end.compacted_at_tokens:
            return _SMALL
    return 0
