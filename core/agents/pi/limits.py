"""The windows that Pi gives its models, and the settings that move its compaction."""

import os
import re
from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.settings import settings_in

# Pi's catalogue stops these at the size where their price doubles.
_HELD_TO_FIRST_TIER = re.compile(r"gpt-(5\.[4-9]|[6-9](\.\d+)?)(-(luna|sol|terra|astra))?")


class _Model(Struct, rename="camel"):
    id: str = ""
    context_window: int | None = None


class _Provider(Struct, rename="camel"):
    models: list[_Model] = []
    model_overrides: dict[str, _Model] = {}


class _Models(Struct):
    providers: dict[str, _Provider] = {}


class _Budgets(Struct, rename="camel"):
    reserve_tokens: int | None = None
    keep_recent_tokens: int | None = None


class _Compaction(_Budgets):
    enabled: bool | None = None
    model_overrides: dict[str, _Budgets] = {}


class _Settings(Struct):
    compaction: _Compaction = field(default_factory=_Compaction)


def agent_folder() -> Path:
    return Path(os.environ.get("PI_CODING_AGENT_DIR") or Path.home() / ".pi/agent").expanduser()


class Setup:
    """The settings of the Pi that wrote a transcript, for one model."""

    def __init__(self, transcript: Path, cwd: str, provider: str, model: str) -> None:
        filed = transcript.parent.parent
        self._folder = filed.parent if filed.name == "sessions" else agent_folder()
        self._provider, self._model = provider, model
        paths = [Path(cwd, ".pi/settings.json")] if os.path.isabs(cwd) else []
        self._files = [settings_in(p, _Settings).compaction for p in (*paths, self._folder / "settings.json")]
        name = f"{provider}/{model}"
        own = [each.model_overrides[name] for each in self._files if name in each.model_overrides]
        self._budgets = [*own, *self._files]

    def windows(self) -> tuple[int, ...]:
        providers = settings_in(self._folder / "models.json", _Models).providers
        provider = providers.get(self._provider, _Provider())
        changed = provider.model_overrides.get(self._model, _Model()).context_window
        declared = [each.context_window or 128_000 for each in provider.models if each.id == self._model]
        listed = [272_000] if _HELD_TO_FIRST_TIER.fullmatch(self._model) else []
        return tuple(size for size in (changed, *declared, *listed) if size)

    def compacts_at(self, window_tokens: int) -> int:
        if next((each.enabled for each in self._files if each.enabled is not None), True):
            reserves = (each.reserve_tokens for each in self._budgets if each.reserve_tokens is not None)
            return window_tokens - next(reserves, 16_384)
        return window_tokens

    def recent_tokens(self) -> int:
        kept = (each.keep_recent_tokens for each in self._budgets if each.keep_recent_tokens is not None)
        return next(kept, 20_000) * 6 // 5  # Pi counts four characters a token, which is too few tokens.
