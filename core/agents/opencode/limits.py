"""The limits that OpenCode gives a model, from its settings and its copy of the models.dev catalogue."""

import os
from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.settings import settings_in

_LONGEST_OUTPUT = 32_000
_RESERVE = 20_000


class _Limit(Struct):
    context: int = 0
    input: int = 0
    output: int = 0


class _Model(Struct):
    limit: _Limit | None = None


class _Provider(Struct):
    models: dict[str, _Model] = {}


class _Compaction(Struct):
    auto: bool | None = None
    reserved: int | None = None
    preserve_recent_tokens: int | None = None


class _Config(Struct):
    provider: dict[str, _Provider] = {}
    compaction: _Compaction = field(default_factory=_Compaction)


class Setup:
    def __init__(self, cwd: str, provider: str, model: str) -> None:
        folders = [Path(cwd), *Path(cwd).parents] if os.path.isabs(cwd) else []
        folders.append(_own_folder("XDG_CONFIG_HOME", ".config"))
        names = ("opencode.jsonc", "opencode.json")
        configs = [settings_in(folder / name, _Config) for folder in folders for name in names]
        catalogue = settings_in(_own_folder("XDG_CACHE_HOME", ".cache") / "models.json", dict[str, _Provider])
        offers = (each.get(provider) for each in (*(config.provider for config in configs), catalogue))
        limits = (offer.models[model].limit for offer in offers if offer and model in offer.models)
        self.limit = next(filter(None, limits), _Limit())
        self._rules = [config.compaction for config in configs]

    def compacts_at(self, window_tokens: int) -> int:
        if not next((rule.auto for rule in self._rules if rule.auto is not None), True):
            return window_tokens
        output = min(self.limit.output or _LONGEST_OUTPUT, _LONGEST_OUTPUT)
        if self.limit.input and self.limit.context == window_tokens:
            reserves = (rule.reserved for rule in self._rules if rule.reserved is not None)
            return self.limit.input - next(reserves, min(_RESERVE, output))
        return window_tokens - output

    def recent_tokens(self) -> int:
        chosen = (rule.preserve_recent_tokens for rule in self._rules)
        usual = min(15_000, max(2000, self.compacts_at(self.limit.context or 200_000) // 4))
        return next((tokens for tokens in chosen if tokens is not None), usual)


def _own_folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual) / "opencode"
