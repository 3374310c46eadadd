"""Pi's settings, the windows that it gives its models, and what moves its compaction."""

import os
import re
from pathlib import Path

from msgspec import Struct, field

from ctxtop.core.agents.agent import folders_in
from ctxtop.core.agents.settings.reading import McpFile, first_set, settings_in
from ctxtop.core.agents.settings.setup import (
    SHELL_PROFILE,
    Origin,
    Setting,
    Setup,
    configured_name,
    json_setting,
    json_setting_at,
)
from ctxtop.core.model.records import Retention

# Where Pi keeps its settings and sessions, and the settings that ctxtop reads.


class PiBudgets(Struct, rename="camel"):
    reserve_tokens: int | None = None
    keep_recent_tokens: int | None = None


class PiCompaction(PiBudgets):
    enabled: bool | None = None
    model_overrides: dict[str, PiBudgets] = {}


class PiSettings(Struct, rename="camel"):
    compaction: PiCompaction = field(default_factory=PiCompaction)
    session_dir: str | None = None
    default_project_trust: str = "ask"


def config_folders() -> list[Path]:
    """Every folder that may hold settings and sessions. The first is the one that Pi uses now."""
    return folders_in("PI_CODING_AGENT_DIR", ".pi/agent")


def config_folder_of(transcript: Path) -> Path:
    """The folder whose settings a session ran under: the one that holds it, or else the current one."""
    filed = transcript.parent.parent
    return filed.parent if filed.name == "sessions" else config_folders()[0]


def settings_files(cwd: Path | None, config_folder: Path) -> list[Path]:
    """The files in force in a folder, strongest first. Pi reads a project's only if it is trusted."""
    user = config_folder / "settings.json"
    if cwd is None:
        return [user]
    decisions = settings_in(config_folder / "trust.json", dict[str, bool | None])
    folder = Path(os.path.realpath(cwd))
    nearest = (decisions.get(str(place)) for place in (folder, *folder.parents))
    is_trusted = first_set(nearest, settings_in(user, PiSettings).default_project_trust == "always")
    return [folder / ".pi/settings.json", user] if is_trusted else [user]


def session_folders() -> list[Path]:
    """Pi's own folders, those that its settings name, and those of the projects in its trust list."""
    folders = []
    for config_folder in config_folders():
        folders.append(config_folder / "sessions")
        moved = os.path.expanduser(settings_in(config_folder / "settings.json", PiSettings).session_dir or "")
        folders += [Path(moved)] if os.path.isabs(moved) else []
        for project in settings_in(config_folder / "trust.json", dict[str, bool | None]):
            folders += project_session_folders(Path(project))
    return list(dict.fromkeys([*folders, *folders_in("PI_CODING_AGENT_SESSION_DIR")]))


def project_session_folders(project: Path) -> list[Path]:
    """Where `sessionDir` puts a project's sessions. Pi reads this one setting even from an untrusted one."""
    files = (project / ".pi/settings.json", *(folder / "settings.json" for folder in config_folders()))
    moved = (settings_in(file, PiSettings).session_dir for file in files)
    return list(dict.fromkeys(project / os.path.expanduser(folder) for folder in moved if folder))


# The windows that Pi gives its models, and the settings that move its compaction.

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
