"""The settings of a running Claude Code, what they forbid, and which tools they leave it."""

import json
import mmap
import os
import re
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ctxtop.core.agents.claude_code import settings
from ctxtop.core.agents.claude_code.hook import SEARCH_TOOL, SHELLS
from ctxtop.core.agents.hooks.events import SERVER
from ctxtop.core.agents.hooks.processes import CommandLine, agent_command_line
from ctxtop.core.agents.install import entries
from ctxtop.core.agents.install.integration import Caller, ReadRules, SearchRoute, path_rule, working_folders
from ctxtop.core.agents.settings.reading import parse_settings, read_bytes, settings_in
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings, at, listed

# The layers of settings.

# On the command line, commas and spaces separate rules, except inside their brackets.
_LISTED_RULE = re.compile(r"[^\s,(]+(?:\(.*?\)(?=$|[\s,]))?", re.DOTALL)
# A hook whose output goes to a file has no way to answer.
_SILENT_COMMAND = re.compile(r"[^;&\n]*\s>>?\s*[^\s&;|]+(?:\s+2>\S+)?\s*")
_BUILT_IN_SUB_AGENTS = ("", "general-purpose", "Explore", "Plan")
_SDK_ENTRY_POINTS = ("sdk-py", "sdk-ts")


class SettingsLayer(NamedTuple):
    name: str
    values: Settings
    anchor: Path
    """Where a rule's `/path` starts."""


class RunningSettings:
    """Every layer of settings that a session may be under. Raises `CtxtopError` if one cannot be parsed.

    `ClaudeCodeSettings` says which value wins. This keeps the layers apart, and includes those that may
    not apply, because a rule in any of them is a reason to withhold a file.
    """

    def __init__(self, folder: Path, cwd: Path, command_line: CommandLine | None = None) -> None:
        self.folder = folder
        self.working = working_folders(folder, cwd)
        self.command_line = command_line or CommandLine()
        user = settings.user_settings()
        files = {file: file.parent for file in (user, *settings.managed_settings(user.parent))}
        for start in dict.fromkeys((*self.working, *folder.parents)):
            # A worktree is under its main checkout's local settings, even with no `.claude` of its own.
            if start == folder or os.path.isdir(os.path.join(start, ".claude")):
                files = dict.fromkeys(settings.project_settings(start), start) | files
        self.layers = [
            SettingsLayer(str(file), parse_settings(data, file), anchor)
            for file, anchor in files.items()
            if (data := read_bytes(file))
        ]
        for value in self.command_line.values("--settings", "--managed-settings"):
            anchor = self.command_line.cwd if value.lstrip().startswith("{") else self._path(value).parent
            self.layers.append(SettingsLayer("--settings", self.option_settings(value), anchor))
        denied = self.command_line.values("--disallowedTools", "--disallowed-tools", many=True)
        rules = [rule for value in denied for rule in _LISTED_RULE.findall(value)]
        self.layers.append(SettingsLayer("--disallowedTools", {"permissions": {"deny": rules}}, cwd))

    def option_settings(self, value: str) -> Settings:
        """The settings in an option that takes either JSON or the name of a file."""
        if value.lstrip().startswith("{"):
            return parse_settings(os.fsencode(value), Path("Claude Code's command line"))
        if not os.path.isfile(path := self._path(value)):
            raise CtxtopError(f"{value}, which Claude Code was started with, can no longer be read.")
        return parse_settings(path.read_bytes(), path)

    def _path(self, value: str) -> Path:
        return self.command_line.cwd / os.path.expanduser(value)

    def rules(self, kind: str) -> Iterator[tuple[str, SettingsLayer]]:
        """The `allow`, `ask` or `deny` rules."""
        for layer in self.layers:
            yield from ((str(rule).strip(), layer) for rule in listed(layer.values, "permissions", kind))

    def offers(self, tool: str) -> bool:
        """Whether `--tools` leaves the model this built-in tool."""
        names = re.split(r"[\s,]+", " ".join(self.command_line.values("--tools", many=True)))
        return not self.command_line.has("--tools") or tool in names or "default" in names

    def other_hook(self, event: str, tool: str) -> str:
        """Where a hook that is not ctxtop's, and could change the call or its result, is set. Else empty."""
        for name, values in (*((layer.name, layer.values) for layer in self.layers), *self._plugin_hooks):
            for group, hook in entries.hook_groups(values, event):
                if _covers(at(group, "matcher"), tool) and _can_answer(hook):
                    return name
        return ""

    @cached_property
    def _plugin_hooks(self) -> list[tuple[str, Settings]]:
        switches = (at(layer.values, "enabledPlugins") for layer in self.layers)
        enabled = {
            name for table in switches if isinstance(table, dict) for name, is_on in table.items() if is_on
        }
        folders = [self._path(value) for value in self.command_line.values("--plugin-dir")]
        for name in enabled:
            index = settings_in(settings.user_settings().parent / "plugins/installed_plugins.json", Settings)
            folders += [Path(str(at(copy, "installPath"))) for copy in listed(index, "plugins", name)]
        found = []
        for folder in folders:
            named = at(settings_in(folder / ".claude-plugin/plugin.json", Settings), "hooks") or []
            for hooks in ("hooks/hooks.json", *(named if isinstance(named, list) else [named])):
                values = settings_in(folder / hooks, Settings) if isinstance(hooks, str) else hooks
                found.append((f"the plugin in {folder}", {"hooks": at(values, "hooks") or values}))
        return found


def read_rules(folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
    command_line = agent_command_line("claude", caller.pid) if caller else None
    running = RunningSettings(folder, cwd, command_line)
    rules = ReadRules()

    def forbid(path: str, origin: str, anchor: Path) -> None:
        # A session that started above the project reads its relative rules from there.
        working = (*running.working, anchor) if anchor in folder.parents else running.working
        if not path.startswith("!"):
            rules.forbidden.append(path_rule(path, origin, working, anchor))

    # A file under an ask rule needs the person's word first, which only Claude Code can ask for.
    for kind in ("deny", "ask"):
        for text, layer in running.rules(kind):
            if (path := settings.path_in_read_rule(text)) is not None:
                forbid("//**" if path in ("", "*") else path, f"under the {kind} rule {text}", layer.anchor)
    for layer in running.layers:
        for path in listed(layer.values, "sandbox", "filesystem", "denyRead"):
            forbid(str(path), f"under the sandbox rule {path}", layer.anchor)
    if caller:
        if not running.offers("Read"):
            forbid("//**", "closed to a session that has no Read tool", folder)
        rules.only_in = _only_folders(running, command_line.cwd if command_line else cwd)
    return rules


def _only_folders(running: RunningSettings, start: Path) -> tuple[Path, ...]:
    """The working folders of a session that is set to read nowhere else. Otherwise none."""
    permissions = [at(layer.values, "permissions") for layer in running.layers]
    if not any(at(table, "blockReadsOutsideWorkingDirectories") for table in permissions):
        return ()
    added = [str(folder) for table in permissions for folder in listed(table, "additionalDirectories")]
    added += running.command_line.values("--add-dir", many=True)
    return tuple((start / os.path.expanduser(folder)).resolve() for folder in (".", *added))


def unlisted_hooks(profile: str) -> str:
    """What may give a session hooks that are in no settings file. Empty if nothing does."""
    if os.environ.get("CLAUDE_CODE_ENTRYPOINT") in _SDK_ENTRY_POINTS:
        return "the program that runs this session"
    return "" if profile in _BUILT_IN_SUB_AGENTS else f"the agent {profile}"


def _covers(matcher: Any, tool: str) -> bool:
    if not isinstance(matcher, str) or matcher in ("", "*"):
        return True
    if re.fullmatch(r"[\w|, -]+", matcher):
        return tool in re.split(r"[|, ]+", matcher)
    try:
        return bool(re.search(matcher, tool))
    except re.error:
        return True


def _can_answer(hook: Any) -> bool:
    is_silent = at(hook, "async") or _SILENT_COMMAND.fullmatch(str(at(hook, "command")))
    return not (is_silent or entries.runs(hook, "hook"))


# Which tools a session of Claude Code has, and whether those named `ctxtop` are ctxtop's.

# Claude Code writes its transcript in timed batches, so a sub-agent's first call can come before its file.
_FLUSH_SECONDS = 0.3


def project_state(state: Settings, folder: PurePath) -> Any:
    """What `.claude.json` keeps for a folder. On Windows its key may have either kind of slash."""
    return at(state, "projects", folder.as_posix()) or at(state, "projects", str(folder))


def named_servers(running: RunningSettings) -> dict[str, Any]:
    """The servers called `ctxtop`, by the scope that Claude Code gives in a hook's event, strongest first."""
    state = settings_in(settings.user_state(), Settings)
    options = running.command_line.values("--mcp-config", many=True)
    scopes: dict[str, list[Any]] = {
        "dynamic": [running.option_settings(value) for value in options if re.search(r"[{./]", value)],
        "local": [project_state(state, folder) for folder in running.working],
        "project": [
            settings_in(folder / ".mcp.json", Settings)
            for folder in (*running.working, *running.folder.parents)
        ],
        "user": [state],
    }
    if running.command_line.has("--strict-mcp-config"):
        scopes = {"dynamic": scopes["dynamic"]}
    found = ((scope, at(file, "mcpServers", SERVER)) for scope, files in scopes.items() for file in files)
    return {scope: server for scope, server in found if server}


def is_our_server(scope: str, server: Any) -> bool:
    """A repository's settings are somebody else's text, so there the name of the program is not enough."""
    return entries.runs(server, "mcp", more=True) and (
        scope != "project" or entries.is_this_installation(server)
    )


def search_route(running: RunningSettings, transcript: str, *, is_sub_agent: bool) -> SearchRoute | None:
    tools = offered_tools(transcript, wait=is_sub_agent)
    if tools is None and is_sub_agent:
        return None
    servers = named_servers(running)
    if not servers:
        # A sub-agent's shell cannot tell ctxtop which sub-agent it belongs to.
        is_barred = is_sub_agent or running.command_line.has("--strict-mcp-config")
        has_shell = any(shell in tools for shell in SHELLS) if tools else running.offers(SHELLS[0])
        return SearchRoute() if has_shell and not is_barred else None
    scope, server = next(iter(servers.items()))
    # With --project, the server would look for the text in another project's store.
    if not (is_our_server(scope, server) and entries.runs(server, "mcp")) or is_turned_off(running):
        return None
    is_deferred = tools and "ToolSearch" in tools and not (is_sub_agent or at(server, "alwaysLoad"))
    return SearchRoute(SEARCH_TOOL) if tools is None or SEARCH_TOOL in tools or is_deferred else None


def is_turned_off(running: RunningSettings) -> bool:
    """Whether the person has disabled the server for this project, or denied its search."""
    state = settings_in(settings.user_state(), Settings)
    projects = (project_state(state, folder) for folder in running.working)
    if any(SERVER in listed(project, "disabledMcpServers") for project in projects):
        return True
    return any(
        rule == f"mcp__{SERVER}" or fnmatchcase(SEARCH_TOOL, rule) for rule, _ in running.rules("deny")
    )


def offered_tools(transcript: str, *, wait: bool = False) -> set[str] | None:
    """The names of the tools in the newest request. None if the transcript does not record them."""
    tools = _recorded_tools(Path(transcript))
    if tools is None and wait:
        time.sleep(_FLUSH_SECONDS)
        return _recorded_tools(Path(transcript))
    return tools


def _recorded_tools(transcript: Path) -> set[str] | None:
    """Search from the end, since reading the whole session would cost far more than the rest of the hook."""
    if not (os.path.isfile(transcript) and os.path.getsize(transcript)):
        return None
    with transcript.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def last_record(kind: bytes, end: int) -> tuple[Any, int]:
            start = data.rfind(b'{"type":"%b"' % kind, 0, end)
            stop = data.find(b"\n", max(start, 0))
            is_record = start >= 0 and stop > 0 and data[max(start - 1, 0) : start] in (b"", b"\n")
            return json.loads(data[start:stop]) if is_record else None, start

        wanted = at(last_record(b"api-request", len(data))[0], "shapeHash")
        end = len(data)
        while end > 0:
            shape, end = last_record(b"api-request-shape", end)
            if shape and wanted in (None, shape.get("shapeHash")):
                return {str(at(tool, "name")) for tool in listed(shape, "shape", "tools")} or None
    return None
