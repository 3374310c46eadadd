"""The windows that Claude Code gives its models, and the settings that move its compaction.

`scripts/check_claude_code.py` checks these rules against an installed release.
"""

import re

from ctxtop.core.agents.claude_code.settings import ClaudeCodeSettings, config_folder_of
from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.settings import first_set
from ctxtop.core.agents.setup import CHARACTERS_PER_TOKEN, Origin, Setting, Setup, json_setting, release_of
from ctxtop.core.model.retention import Retention
from ctxtop.core.model.tokens.families import claude_version

_SMALL, _TUNED, _LARGE = 200_000, 400_000, 1_000_000
_LEAST_WINDOW = 100_000
# The buffer is room for the summary, which is a reply like any other, and a margin.
_SUMMARY_TOKENS, _EARLY_SUMMARY_TOKENS, _MARGIN_TOKENS = 20_000, 32_000, 13_000
_LEAST_SHELL_CHARACTERS, _MOST_SHELL_CHARACTERS = 4000, 128_000
_LOCAL_SETTINGS = ".claude/settings.local.json"
# `claudeMdExcludes` has no effect on the notes that Claude Code keeps itself, or on an organisation's file.
_AUTO_MEMORY = r"[/\\]MEMORY\.md$"
_MANAGED_MEMORY = r"^(/etc/claude-code|/Library/Application Support/ClaudeCode|.:.Program Files.ClaudeCode)"

# The earliest release on which each rule was seen to hold.
_EARLY_BUFFER_FROM, _EARLY_BUFFER_UNTIL = (2,), (2, 1, 21)
_LARGE_BY_PLAN = (2, 1, 75)
_WAITS_UNTIL_FULL = (2, 1, 260)
_NAMES_ITS_MODEL = (2, 1, 300)
"""The transcript says `[1m]` wherever the model was asked for with it."""
_TUNED_WINDOWS = (2, 1, 301)


class ClaudeCodeSetup(Setup):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._release = origin.release
        self._line, self._generation = claude_version(origin.model) or ("", (0, 0))
        self._settings = settings = ClaudeCodeSettings(origin.folder, config_folder_of(origin.location.path))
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
        told = int(_number(settings.variable("CLAUDE_CODE_MAX_CONTEXT_TOKENS")))
        if told and (not self._line or settings.is_on("DISABLE_COMPACT")):
            return (told,)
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
        from ctxtop.core.agents.claude_code.recent_sessions import ends_of_recent_sessions

        path = self.origin.location.path
        for end in ends_of_recent_sessions(path):
            is_alike = end.model == self.origin.model and release_of(end.version) >= _LARGE_BY_PLAN
            if end.file_name == path.name or not is_alike:
                continue
            if end.largest_tokens > _SMALL:
                return _LARGE
            if not self._chosen_window and end.compacted_at_tokens >= self.compacts_at(_SMALL):
                return _SMALL
        return 0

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

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=4000, recent_files=5, file_tokens=5000)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        window = compacts_at_tokens + self._summary_tokens + _MARGIN_TOKENS
        is_taken = _LEAST_WINDOW <= window <= max(window_tokens, *self.windows())
        return json_setting(_LOCAL_SETTINGS, {"autoCompactWindow": window}) if is_taken else None

    def output_cap_setting(self, tokens: int) -> Setting | None:
        characters = tokens * CHARACTERS_PER_TOKEN
        if not _LEAST_SHELL_CHARACTERS <= characters <= _MOST_SHELL_CHARACTERS:
            return None
        caps = {"bashOutputMaxChars": characters, "env": {"MAX_MCP_OUTPUT_TOKENS": str(tokens)}}
        return json_setting(_LOCAL_SETTINGS, caps)

    def server_off_setting(self, server: str) -> Setting | None:
        # Denying the tools works for any kind of server, but leaves its instructions in the prompt. Denying
        # the server takes its true name, in which an underscore may be another character, as in a plugin's.
        whole = {} if "_" in server else {"deniedMcpServers": [{"serverName": server}]}
        return json_setting(_LOCAL_SETTINGS, {**whole, "permissions": {"deny": [f"mcp__{server}"]}})

    def skill_off_setting(self, *skills: str) -> Setting | None:
        if any(":" in skill for skill in skills):  # The setting has no effect on a plugin's skills.
            return None
        return json_setting(_LOCAL_SETTINGS, {"skillOverrides": dict.fromkeys(skills, "user-invocable-only")})

    def tool_off_setting(self, *tools: str) -> Setting | None:
        return json_setting(_LOCAL_SETTINGS, {"permissions": {"deny": tools}})

    def memory_off_setting(self, path: str) -> Setting | None:
        if re.search(_MANAGED_MEMORY, path):
            return None
        if re.search(_AUTO_MEMORY, path):
            return json_setting(_LOCAL_SETTINGS, {"autoMemoryEnabled": False})
        return json_setting(_LOCAL_SETTINGS, {"claudeMdExcludes": [path]})

    def long_cache_setting(self) -> Setting | None:
        return json_setting(_LOCAL_SETTINGS, {"promptCacheTtl": "1h"})

    def _is_compaction_on(self) -> bool:
        settings = self._settings
        if settings.is_on("DISABLE_AUTO_COMPACT") or settings.is_on("DISABLE_COMPACT"):
            return False
        switches = (value for value in settings.values("autoCompactEnabled") if isinstance(value, bool))
        return first_set(switches, settings.compacts_by_state)

    def _is_natively_large(self) -> bool:
        """Earlier models get a million tokens only on some plans, or when asked."""
        first_opus = (4, 7) if self._release >= _NAMES_ITS_MODEL else (4, 8)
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
        if size := _number(self._settings.variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW")):
            return max(_LEAST_WINDOW, int(size))
        for settings in self._settings.files.values():
            by_model = at(settings, "modelSettings")
            names = sorted(by_model, key=len, reverse=True) if isinstance(by_model, dict) else []
            own = [at(by_model, name, "autoCompactWindow") for name in names if self._is_named(name)]
            if own[:1] == ["auto"]:
                return 0
            for value in (*own, settings.get("autoCompactWindow")):
                if isinstance(value, int | float) and value >= _LEAST_WINDOW:
                    return int(value)
        return 0


def _number(text: str) -> float:
    """A number as Claude Code takes it from a variable, such as `300,000` or `0.5m`. 0 for anything else."""
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?)([km]?)", re.sub("[,_]", "", text.strip().lower()))
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]] if found else 0
