"""The windows that Pi gives its models, and the settings that move its compaction."""

import re

from msgspec import Struct

from ctxtop.core.agents.pi.settings import PiSettings, config_folder_of, settings_files
from ctxtop.core.agents.settings import McpFile, first_set, settings_in
from ctxtop.core.agents.setup import (
    SHELL_PROFILE,
    Origin,
    Setting,
    Setup,
    configured_name,
    json_setting,
    json_setting_at,
)
from ctxtop.core.model.retention import Retention

# Where Pi's own catalogue differs from the maker's limit, by `provider/model`. The first match holds.
_BUILT_IN_WINDOWS = (
    (r"openai-codex/gpt-6\.(1-sol|1-terra|2-sol)", 500_000),
    (r"[^/]*/gpt-(5\.[4-9]|[6-9](\.\d+)?)(-(luna|sol|terra|astra))?", 272_000),
    (r"[^/]*/gemini-(2\.5|[3-9])[\d.]*-(pro|flash).*", 1_048_576),
)
_RESERVE_TOKENS = 16_384
_RECENT_TOKENS = 20_000
_UNDECLARED_WINDOW = 128_000
_BUILT_IN_TOOLS = {"read", "bash", "powershell", "edit", "write", "grep", "find", "ls"}


class _PiModel(Struct, rename="camel"):
    id: str = ""
    context_window: int | None = None


class _PiProvider(Struct, rename="camel"):
    models: list[_PiModel] = []
    model_overrides: dict[str, _PiModel] = {}


class _PiModels(Struct):
    providers: dict[str, _PiProvider] = {}


class PiSetup(Setup):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self._folder = config_folder_of(origin.location.path)
        self._files = settings_files(origin.folder, self._folder)
        self._name = f"{origin.provider}/{origin.model}"
        rules = [settings_in(file, PiSettings).compaction for file in self._files]
        self._compacts = first_set((rule.enabled for rule in rules), True)
        own = [rule.model_overrides[self._name] for rule in rules if self._name in rule.model_overrides]
        self._budgets = [*own, *rules]

    def windows(self) -> tuple[int, ...]:
        model = self.origin.model
        providers = settings_in(self._folder / "models.json", _PiModels).providers
        provider = providers.get(self.origin.provider, _PiProvider())
        changed = provider.model_overrides.get(model, _PiModel()).context_window
        declared = [own.context_window or _UNDECLARED_WINDOW for own in provider.models if own.id == model]
        fetched = settings_in(self._folder / "models-store.json", dict[str, _PiProvider])
        offered = fetched.get(self.origin.provider, _PiProvider()).models
        listed = [offer.context_window for offer in offered if offer.id == model]
        built_in = [size for pattern, size in _BUILT_IN_WINDOWS if re.fullmatch(pattern, self._name)]
        if self.origin.provider == "github-copilot":  # Its limits go by the account, and often change.
            built_in = []
        return tuple(size for size in (changed, *declared, *listed, *built_in) if size)[:1]

    def compacts_at(self, window_tokens: int) -> int:
        if not self._compacts:
            return window_tokens
        return window_tokens - first_set((budget.reserve_tokens for budget in self._budgets), _RESERVE_TOKENS)

    def retention(self, history_tokens: int) -> Retention:
        kept = first_set((budget.keep_recent_tokens for budget in self._budgets), _RECENT_TOKENS)
        # Pi counts four characters a token, which is too few tokens.
        return Retention(summary_tokens=1500, recent_tokens=kept * 6 // 5)

    def auto_compact_setting(self, compacts_at_tokens: int, window_tokens: int) -> Setting | None:
        if not self._compacts or compacts_at_tokens >= window_tokens:
            return None
        budget = {"reserveTokens": window_tokens - compacts_at_tokens}
        return json_setting_at(self._files, "compaction.modelOverrides", {self._name: budget})

    def server_off_setting(self, server: str) -> Setting | None:
        """In the file that defines the server. One that an extension brings is in none."""
        project = [self.origin.folder / ".pi"] if self.origin.folder else []
        for file in (folder / "mcp.json" for folder in (*project, self._folder)):
            if name := configured_name(server, settings_in(file, McpFile).mcp_servers):
                return json_setting(file, {"mcpServers": {name: {"enabled": False}}})
        return None

    def tool_off_setting(self, *tools: str) -> Setting | None:
        if not _BUILT_IN_TOOLS.issuperset(tools):  # The setting has no effect on an extension's tools.
            return None
        return json_setting_at(self._files, "defaultTools", [f"-{tool}" for tool in tools])

    def long_cache_setting(self) -> Setting | None:
        return Setting("export PI_CACHE_RETENTION=long", SHELL_PROFILE)
