"""The windows that Claude Code gives its models, and the settings that move its compaction."""

import json
import os
import re
from pathlib import Path

from msgspec import Struct

from ctxtop.core.agents import setup
from ctxtop.core.agents.claude_code import files
from ctxtop.core.agents.settings import settings_in
from ctxtop.core.agents.setup import Origin, Setting
from ctxtop.core.model.records import Retention
from ctxtop.core.model.tokens.families import claude_version

_SMALL, _TUNED, _LARGE = 200_000, 400_000, 1_000_000
_LEAST_SETTING = 100_000
_SIZE = re.compile(r"(\d{1,9})([km]?)")


class _ModelSettings(Struct, rename="camel"):
    auto_compact_window: int | str | None = None


class _Settings(_ModelSettings):
    auto_compact_enabled: bool | None = None
    model_settings: dict[str, _ModelSettings] = {}
    env: dict[str, str | int | float | bool] = {}


class Setup:
    """One release of Claude Code, with the settings of one project."""

    def __init__(self, version: str, cwd: str) -> None:
        self._version = tuple(map(int, re.findall(r"\d{1,9}", version)))
        local = (".claude/settings.local.json", ".claude/settings.json") if os.path.isabs(cwd) else ()
        paths = [*(Path(cwd, name) for name in local), files.folders()[0].with_name("settings.json")]
        self._files = [settings_in(path, _Settings) for path in paths]

    def windows(self, model: str) -> tuple[int, ...]:
        if not claude_version(model):
            return ()
        if _is_natively_large(model) and not self._is_on("CLAUDE_CODE_DISABLE_1M_CONTEXT"):
            return (self.compaction_window(model) or _LARGE, _LARGE, _SMALL)
        return (_SMALL, _LARGE)

    def compaction_window(self, model: str) -> int:
        chosen: list[int | str | None] = [self._variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW")]
        for settings in self._files:
            chosen += [
                each.auto_compact_window
                for name, each in settings.model_settings.items()
                if re.search(rf"{re.escape(name)}(?!-\d\d?\b)", model)
            ]
            chosen.append(settings.auto_compact_window)
        for value in chosen:
            if value == "auto":
                break
            if found := _SIZE.fullmatch(str(value).lower()):
                size = int(found[1]) * {"": 1, "k": 1000, "m": 1_000_000}[found[2]]
                if size >= _LEAST_SETTING:
                    return min(size, _LARGE)
        return _TUNED if _is_natively_large(model) and self._version > (2, 1, 300) else 0

    def compacts_at(self, window_tokens: int) -> int:
        switches = (settings.auto_compact_enabled for settings in self._files)
        enabled = next((switch for switch in switches if switch is not None), True)
        if not enabled or self._is_on("DISABLE_AUTO_COMPACT") or self._is_on("DISABLE_COMPACT"):
            return window_tokens
        usual = window_tokens - (45_000 if (2,) <= self._version < (2, 1, 21) else 33_000)
        percent = self._variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
        if percent.isdecimal() and len(percent) <= 3 and int(percent):
            return min(usual, (window_tokens - 20_000) * int(percent) // 100)
        return usual

    def _variable(self, name: str) -> str:
        in_files = (str(settings.env[name]) for settings in self._files if name in settings.env)
        return next(in_files, os.environ.get(name, ""))

    def _is_on(self, name: str) -> bool:
        return self._variable(name).lower() in ("1", "true", "yes", "on")


def _is_natively_large(model: str) -> bool:
    """Earlier models get a million tokens only on some plans, or when asked."""
    line, version = claude_version(model) or ("", (0, 0))
    return version >= {"opus": (4, 8), "haiku": (5, 5)}.get(line, (5, 0))


_LEAST_WINDOW = 100_000
_LEAST_SHELL_CHARACTERS = 4000
_CHARACTERS_PER_TOKEN = 4


class ClaudeCodeSetup(setup.Setup):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._old = Setup(origin.version, origin.cwd)

    def windows(self) -> tuple[int, ...]:
        return self._old.windows(self.origin.model)

    def shown_window(self, model_window: int) -> int:
        return min(model_window, self._old.compaction_window(self.origin.model) or model_window)

    def compacts_at(self, window_tokens: int) -> int:
        return self._old.compacts_at(window_tokens)

    def retention(self, history_tokens: int) -> Retention:
        return Retention(summary_tokens=7000)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        window = compacts_at_tokens + 33_000
        return _setting(autoCompactWindow=window) if _LEAST_WINDOW <= window <= _LARGE else None

    def output_cap_setting(self, tokens: int) -> Setting | None:
        characters = tokens * _CHARACTERS_PER_TOKEN
        if characters < _LEAST_SHELL_CHARACTERS:
            return None
        return _setting(bashOutputMaxChars=characters, env={"MAX_MCP_OUTPUT_TOKENS": str(tokens)})

    def server_off_setting(self, server: str) -> Setting | None:
        return Setting(f"/mcp disable {server}")

    def skill_off_setting(self, *skills: str) -> Setting | None:
        return _setting(skillOverrides=dict.fromkeys(skills, "user-invocable-only"))

    def tool_off_setting(self, *tools: str) -> Setting | None:
        return _setting(permissions={"deny": tools})

    def memory_off_setting(self, *paths: str) -> Setting | None:
        return _setting(claudeMdExcludes=paths)

    def long_cache_setting(self) -> Setting | None:
        return _setting(promptCacheTtl="1h")


def _setting(**values: object) -> Setting:
    return Setting(json.dumps(values, ensure_ascii=False), ".claude/settings.local.json")
