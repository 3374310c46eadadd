"""ctxtop in Codex: an MCP server, and a hook that speaks at the end of a turn and after a compaction."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents.codex.settings import config_folders, session_folders
from ctxtop.core.agents.hooks.events import SERVER, HookEvent
from ctxtop.core.agents.install import entries
from ctxtop.core.agents.install.integration import (
    Caller,
    Draft,
    InstalledPart,
    Integration,
    ReadRules,
    SearchRoute,
    not_installed,
    path_rule,
    remove_hooks,
    working_folders,
)
from ctxtop.core.agents.settings.reading import settings_in, settings_on_disk
from ctxtop.core.base.json_values import Settings, at, listed

_HOOK = ("hook", "--agent", "codex")
_EVENTS = {"SessionStart": "session_start", "Stop": "stop"}
"""Each event with its name in Codex's record of trusted hooks."""
# Codex waits for this hook before it ends a turn, and shows no message from one that is asynchronous.
_STOP_SECONDS = 3
# Codex starts a server with little of its own environment.
_PASSED_VARIABLES = ["CODEX_HOME", "CTXTOP_HOME", "XDG_DATA_HOME"]
_SYSTEM_FILES = ("config.toml", "managed_config.toml", "requirements.toml")
_NO_ACCESS = ("deny", "none")


class CodexIntegration(Integration):
    client_name = "codex"
    servers_key = "mcp_servers"

    def servers_file(self) -> Path:
        return config_folders()[0] / "config.toml"

    def server_entry(self, command: list[str]) -> Settings:
        return {**super().server_entry(command), "env_vars": _PASSED_VARIABLES}

    def install(self, draft: Draft) -> None:
        super().install(draft)
        if "hook" in draft.parts:
            found = draft.settings(_hooks_file())
            before = copy.deepcopy(found)
            start = entries.entry_with_windows_line(*_HOOK)
            entries.add_hook(
                found, _hooks_file(), "SessionStart", "compact", start, entries.COMPACTION_SECONDS
            )
            entries.add_hook(found, _hooks_file(), "Stop", "", start, _STOP_SECONDS)
            if found != before:
                draft.note("Codex runs a new or changed hook only once you trust it: open /hooks in Codex.")
            if draft.auto_compact:
                draft.note("No hook can compact Codex. `ctxtop whatif` weighs its own setting for that.")

    def uninstall(self, draft: Draft) -> None:
        super().uninstall(draft)
        if "hook" in draft.parts:
            found = draft.settings(_hooks_file())
            before = _hooks_by_place(found)
            remove_hooks(draft, _hooks_file(), *_HOOK)
            _move_trust(self._drafted(draft), before, _hooks_by_place(found))

    def installed(self, project: Path) -> Iterator[InstalledPart]:
        found = settings_in(_hooks_file(), Settings)
        if not entries.has_hook(found, *_HOOK):
            yield not_installed("hook")
        elif missing := _missing_events(found):
            detail = f"an earlier version's, with no {missing[0]} entry"
            yield InstalledPart("hook", "warning", detail, entries.RUN_INSTALL)
        else:
            command = entries.words(entries.hooks_running(found, "Stop", *_HOOK)[0])
            yield InstalledPart("hook", "ok", "it runs once trusted in /hooks", command=command)
        yield from super().installed(project)

    def session_of_request(self, meta: dict[str, Any]) -> str:
        return str(meta.get("threadId") or "")

    def transcript_of(self, session: str) -> Path | None:
        name = f"rollout-*-{session}.jsonl"
        return next((path for folder in session_folders() for path in folder.rglob(name)), None)

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        """What any permission profile denies, whichever is in use."""
        working = working_folders(folder, cwd)
        files = [Path("/etc/codex", name) for name in _SYSTEM_FILES]
        files += [self.servers_file(), *config_folders()[0].glob("*.config.toml")]
        files += [place / ".codex/config.toml" for place in working]
        rules = ReadRules()
        for file in files:
            permissions = at(settings_on_disk(file), "permissions")
            paths = listed(permissions, "filesystem", "deny_read")
            for profile in permissions.values() if isinstance(permissions, dict) else ():
                paths += _denied(at(profile, "filesystem"))
            rules.forbidden += [path_rule(str(path), f"denied in {file}", working) for path in paths]
        return rules

    def search_route(self, event: HookEvent, folder: Path) -> SearchRoute | None:
        found = settings_in(self.servers_file(), Settings)
        is_on = self.lists_server(found) and at(found, self.servers_key, SERVER, "enabled") is not False
        return SearchRoute(f"the search tool of the {SERVER} MCP server") if is_on else None


def _denied(table: Any, parent: str = "") -> Iterator[str]:
    """The paths that a profile closes. A key that starts with `:` stands for folders that Codex knows."""
    for key, access in table.items() if isinstance(table, dict) else ():
        path = f"{parent}/{key}" if parent else key
        if key.startswith(":"):
            path = ""
        if access in _NO_ACCESS and path:
            yield path
        yield from _denied(access, path)


def _missing_events(found: Settings) -> list[str]:
    return [event for event in _EVENTS if not entries.hooks_running(found, event, *_HOOK)]


def _hooks_by_place(found: Settings) -> dict[str, Any]:
    """The hooks of ctxtop's events, each under its key in Codex's record of trust."""
    return {
        f"{_hooks_file()}:{name}:{group_number}:{number}": hook
        for event, name in _EVENTS.items()
        for group_number, group in enumerate(listed(found, "hooks", event))
        for number, hook in enumerate(listed(group, "hooks"))
    }


def _move_trust(config: Settings, before: dict[str, Any], after: dict[str, Any]) -> None:
    """Codex records trust by a hook's place, so each record follows its hook, or goes with it."""
    trusted = at(config, "hooks", "state")
    if not isinstance(trusted, dict) or not (places := trusted.keys() & before.keys()):
        return
    records = {id(before[place]): trusted[place] for place in places}
    kept = {place: records[id(hook)] for place, hook in after.items() if id(hook) in records}
    for place in places - kept.keys():
        del trusted[place]
    trusted.update(kept)
    entries.prune(config["hooks"], "state", None)
    entries.prune(config, "hooks", None)


def _hooks_file() -> Path:
    return config_folders()[0] / "hooks.json"


INTEGRATION = CodexIntegration()
