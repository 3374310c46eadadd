"""Adding ctxtop to Claude Code's settings, and taking it out again."""

import os
import shlex
import sys
import sysconfig
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ctxtop.core.agents.claude_code import settings
from ctxtop.core.agents.claude_code.settings import Settings, at, listed
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.hook.hook import GET_TOOL, SEARCH_TOOL
from ctxtop.core.integrations.install.edits import Edit, earlier_versions, edit_of

PARTS = ("hook", "mcp", "status")
SERVER = "ctxtop"
HOOK_EVENTS = {"PreToolUse": f"Read|{SEARCH_TOOL}|{GET_TOOL}", "PreCompact": ""}

_HOOK_SECONDS = 60
# Without -P, a project's own json.py would be imported in place of Python's.
_AS_MODULE = ["-P", "-m", "ctxtop"]


class InstallPlan(NamedTuple):
    edits: list[Edit]
    notes: list[str]


def own_command() -> list[str]:
    """This installation by its full path, since an agent's PATH may differ from the shell's."""
    script = Path(sysconfig.get_path("scripts"), "ctxtop")
    return [str(script)] if os.access(script, os.X_OK) else [sys.executable, *_AS_MODULE]


def runs(command: Any, name: str) -> bool:
    """Whether a hook, status line or server does nothing but run `ctxtop NAME`, from wherever."""
    line, arguments = at(command, "command"), at(command, "args")
    if not isinstance(line, str):
        return False
    try:
        words = [line, *arguments] if isinstance(arguments, list) else shlex.split(line)
    except ValueError:
        return False
    return words[1:] == [*_AS_MODULE, name] or (words[1:] == [name] and Path(words[0]).stem == "ctxtop")


def hooks_in(found: Settings, event: str) -> list[Any]:
    return [hook for group in listed(found, "hooks", event) for hook in listed(group, "hooks")]


def server_for(folder: Path) -> Any:
    """The entry under our name that a session in this folder would start, if any."""
    state = settings.read(settings.user_state())
    local = at(state, "projects", str(folder))
    if SERVER in listed(local, "disabledMcpServers"):
        return None
    return at(local, "mcpServers", SERVER) or at(state, "mcpServers", SERVER)


def has_server(folder: Path) -> bool:
    try:
        return bool(server_for(folder) or at(settings.read(folder / ".mcp.json"), "mcpServers", SERVER))
    except (CtxtopError, OSError):
        return False


def plan_install(parts: Collection[str] = PARTS, *, replace_status_line: bool = False) -> InstallPlan:
    """Changes nothing. An entry that points at another installation of ctxtop is pointed at this one."""
    notes: list[str] = []

    def add_to_settings(found: Settings, path: Path) -> None:
        if "hook" in parts:
            _add_hooks(found, path)
            notes.append("The hook lets ctxtop's search and get tools run without a prompt, as reads do.")
            if found.get("disableAllHooks"):
                notes.append("disableAllHooks is set, so Claude Code will run no hook until you unset it.")
        if "status" not in parts:
            return
        if runs(found.get("statusLine"), "status"):
            found["statusLine"] |= _shell_entry("status")
        elif found.get("statusLine") is None or replace_status_line:
            found["statusLine"] = _shell_entry("status")
        else:
            notes.append("Your status line stays. --replace-status-line puts ctxtop's there until uninstall.")

    def add_server(found: Settings, path: Path) -> None:
        servers = _container(found, "mcpServers", {}, path)
        program, *arguments = own_command()
        start = {"command": program, "args": [*arguments, "mcp"]}
        if SERVER not in servers:
            # Deferred tools would cost a whole extra model call to load, which is dearer than carrying them.
            servers[SERVER] = {"type": "stdio", **start, "alwaysLoad": True}
        elif runs(servers[SERVER], "mcp"):
            servers[SERVER] |= start
        else:
            notes.append(f"You have an MCP server called {SERVER} already, and it stays.")

    edits = [edit_of(settings.user_settings(), add_to_settings)]
    if "mcp" in parts:
        edits.append(edit_of(settings.user_state(), add_server))
    return InstallPlan([edit for edit in edits if edit], notes)


def _shell_entry(name: str) -> Settings:
    return {"type": "command", "command": shlex.join([*own_command(), name])}


def _add_hooks(found: Settings, path: Path) -> None:
    for event, matcher in HOOK_EVENTS.items():
        groups = _container(_container(found, "hooks", {}, path), event, [], path)
        ours = [hook for hook in hooks_in(found, event) if runs(hook, "hook")]
        for hook in ours:
            hook.pop("args", None)
            hook |= _shell_entry("hook")
        if not ours:
            groups.append({"matcher": matcher, "hooks": [{**_shell_entry("hook"), "timeout": _HOOK_SECONDS}]})


def _container(parent: Settings, key: str, empty: Any, path: Path) -> Any:
    if not isinstance(parent.setdefault(key, empty), type(empty)):
        raise CtxtopError(f"In {path}, {key} is not {'a list' if empty == [] else 'an object'}.")
    return parent[key]


def plan_uninstall(parts: Collection[str] = PARTS) -> InstallPlan:
    """Changes nothing. Whatever else was changed since the install stays as it is now."""

    def remove_from_settings(found: Settings, path: Path) -> None:
        if "hook" in parts:
            _remove_hooks(found, _before(path, "hook"))
        if "status" in parts and runs(found.get("statusLine"), "status"):
            if "statusLine" in (earlier := _before(path, "status")):
                found["statusLine"] = earlier["statusLine"]
            else:
                del found["statusLine"]

    def remove_server(found: Settings, path: Path) -> None:
        if runs(at(found, "mcpServers", SERVER), "mcp"):
            del found["mcpServers"][SERVER]
            _prune(found, "mcpServers", _before(path, "mcp"))

    edits = [edit_of(settings.user_settings(), remove_from_settings)]
    if "mcp" in parts:
        edits.append(edit_of(settings.user_state(), remove_server))
    return InstallPlan([edit for edit in edits if edit], [])


def _remove_hooks(found: Settings, earlier: Settings) -> None:
    for event in HOOK_EVENTS:
        if not any(runs(hook, "hook") for hook in hooks_in(found, event)):
            continue
        found["hooks"][event] = list(_without_ours(found["hooks"][event]))
        _prune(found["hooks"], event, at(earlier, "hooks"))
        _prune(found, "hooks", earlier)


def _without_ours(groups: list[Any]) -> Iterator[Any]:
    for group in groups:
        others = [hook for hook in listed(group, "hooks") if not runs(hook, "hook")]
        if len(others) == len(listed(group, "hooks")):
            yield group
        elif others:
            yield {**group, "hooks": others}


def _prune(parent: Settings, key: str, earlier: Any) -> None:
    """Remove an emptied container, unless it was there before the install."""
    if not parent[key] and at(earlier, key) is None:
        del parent[key]


def _before(path: Path, part: str) -> Settings:
    """The settings as they were when this part was last added."""
    for _, found in earlier_versions(path):
        entries = [found.get("statusLine"), at(found, "mcpServers", SERVER), *hooks_in(found, "PreToolUse")]
        if not any(runs(entry, part) for entry in entries):
            return found
    return {}
