"""ctxtop in Claude Code: a hook, a mod, an MCP server with its allow rules, and a status line."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents.claude_code import permissions, settings
from ctxtop.core.agents.claude_code.hook import ALLOWED_TOOLS, MATCHERS, ClaudeCodeEvent
from ctxtop.core.agents.claude_code.permissions import (
    RunningSettings,
    is_our_server,
    named_servers,
    offered_tools,
    search_route,
)
from ctxtop.core.agents.claude_code.settings import ClaudeCodeSettings
from ctxtop.core.agents.hooks.events import SERVER, HookEvent
from ctxtop.core.agents.hooks.processes import agent_command_line
from ctxtop.core.agents.install import entries
from ctxtop.core.agents.install.entries import RUN_INSTALL
from ctxtop.core.agents.install.integration import (
    Caller,
    Draft,
    HookTrial,
    InstalledPart,
    Integration,
    ReadRules,
    SearchRoute,
    not_installed,
    remove_hooks,
)
from ctxtop.core.agents.install.script import Script
from ctxtop.core.agents.settings.reading import settings_in
from ctxtop.core.base.json_values import Settings, at, listed

# What Claude Code's settings say of ctxtop, for `doctor`.

_INSTALL_AGAIN = "Run `ctxtop install` again."
_MAKE_ASYNC = 'If it only watches, give it "async": true.'
_TOOL_EVENTS = ("PostToolUse", "PreToolUse")
_TRIAL_RULE = "Never edit the vendor folder."


def installed_parts(project: Path) -> Iterator[InstalledPart]:
    running = RunningSettings(project, project)  # It names a broken file, which the other passes over.
    found = ClaudeCodeSettings(project)
    has_hook = any(entries.has_hook(values, "hook") for values in found.files.values())
    for switch in ("disableAllHooks", "allowManagedHooksOnly"):
        if has_hook and found.value(switch):
            path = next(path for path, values in found.files.items() if switch in values)
            detail = f"{switch} in {path} turns them off"
            yield InstalledPart("Hooks", "failed", detail, "Remove that setting.")
    yield from _hook(found, "Read hook", _TOOL_EVENTS, _read_trial)
    yield from _hook(found, "Compaction hook", ("PreCompact", "SessionStart"), _compaction_trial)
    if has_hook:
        yield from _other_hooks(running)
    yield _mod().state()
    yield _status_line(found)
    yield _context_mode_hooks(found)
    yield _server(running, has_hook=has_hook)


def _hook(
    found: ClaudeCodeSettings, name: str, events: tuple[str, str], trial: Callable[[Path, Path], HookTrial]
) -> Iterator[InstalledPart]:
    first = _our_hooks(found, events[0])
    second = _our_hooks(found, events[1])
    if not (first or second):
        yield not_installed(name)
    elif not (first and second):
        missing = events[1] if first else events[0]
        yield InstalledPart(name, "warning", f"an earlier version's, with no {missing} entry", _INSTALL_AGAIN)
    else:
        for path, hook in first:
            if path == settings.user_settings() or entries.is_this_installation(hook):
                yield InstalledPart(name, "ok", command=entries.words(hook), trial=trial)
            else:
                detail = f"{path} names {entries.words(hook)[0]}, which was not run"
                yield InstalledPart(name, "warning", detail, "Check that path.")


def _our_hooks(found: ClaudeCodeSettings, event: str) -> list[tuple[Path, Any]]:
    files = found.files.items()
    return [(path, hook) for path, values in files for hook in entries.hooks_running(values, event, "hook")]


def _other_hooks(running: RunningSettings) -> Iterator[InstalledPart]:
    for tool in ("Read", "Bash"):
        if where := running.other_hook("PostToolUse", tool):
            detail = f"a hook in {where} may rewrite the results of {tool}, so ctxtop leaves them whole"
            yield InstalledPart("Other hooks", "warning", detail, _MAKE_ASYNC)
    if where := running.other_hook("PreToolUse", "Read"):
        detail = f"a hook in {where} checks each Read, so a session searches only the files that it indexed"
        yield InstalledPart("Other hooks", "warning", detail, _MAKE_ASYNC)


def _read_trial(folder: Path, log: Path) -> HookTrial:
    event = {
        "hook_event_name": "PostToolUse",
        "tool_name": "Read",
        "tool_input": {"file_path": str(log)},
        "tool_response": {"type": "text", "file": {"filePath": str(log), "content": log.read_text()}},
    }
    return HookTrial({"session_id": "trial", **event}, "updatedToolOutput", "kept a large read out")


def _compaction_trial(folder: Path, log: Path) -> HookTrial:
    usage = {"input_tokens": 100, "output_tokens": 10}
    reply = {"id": "reply", "role": "assistant", "model": "claude", "content": "Yes.", "usage": usage}
    records = (
        {"type": "user", "uuid": "1", "message": {"role": "user", "content": _TRIAL_RULE}},
        {"type": "assistant", "uuid": "2", "parentUuid": "1", "message": reply},
    )
    transcript = folder / "trial.jsonl"
    transcript.write_text("".join(json.dumps({**record, "sessionId": "trial"}) + "\n" for record in records))
    event = {"hook_event_name": "PreCompact", "session_id": "trial", "transcript_path": str(transcript)}
    return HookTrial(event, _TRIAL_RULE.rstrip("."), "put a standing rule in the brief")


def _status_line(found: ClaudeCodeSettings) -> InstalledPart:
    line = found.value("statusLine")
    if line is None:
        return not_installed("Status line")
    if not entries.runs(line, "status", more=True):
        remedy = "To use ctxtop's, run `ctxtop install --replace-status-line`."
        return InstalledPart("Status line", "absent", "you have your own", remedy)
    command = entries.words(line)
    if any(re.search(r"^\d?[<>]|^[|&]|;$", word) for word in command):
        detail = f"{shlex.join(command)}: an earlier `install` put its shell operators in quotes"
        return InstalledPart(
            "Status line", "failed", detail, "`ctxtop uninstall --only status` puts yours back."
        )
    return InstalledPart("Status line", "ok", command=command)


def _context_mode_hooks(found: ClaudeCodeSettings) -> InstalledPart:
    name = "context-mode's hooks"
    plugins: dict[str, Any] = {}
    for path, values in found.files.items():
        if "context-mode" in json.dumps(values.get("hooks")):
            return InstalledPart(name, "ok", f"in {path}")
        if isinstance(switches := at(values, "enabledPlugins"), dict):
            plugins = switches | plugins
    if any(is_on and plugin.startswith("context-mode@") for plugin, is_on in plugins.items()):
        return InstalledPart(name, "ok", "its plugin is enabled")
    return InstalledPart(name, "absent", "not in Claude Code's settings")


def _server(running: RunningSettings, *, has_hook: bool) -> InstalledPart:
    name = "MCP server"
    scope, server = next(iter(permissions.named_servers(running).items()), ("", None))
    if server is None or permissions.is_turned_off(running):
        return InstalledPart(name, "absent", "not installed, or turned off for this project", RUN_INSTALL)
    if not permissions.is_our_server(scope, server):
        detail = f"the {scope} settings give its name to another server, which was not run"
        return InstalledPart(name, "warning", detail, "Rename that server, then run `ctxtop install`.")
    if has_hook and not set(ALLOWED_TOOLS) <= {rule for rule, _ in running.rules("allow")}:
        detail = f"{shlex.join(entries.words(server))}: it has no allow rules, so every search asks first"
        return InstalledPart(name, "warning", detail, _INSTALL_AGAIN)
    return InstalledPart(name, "ok", command=entries.words(server), is_server=True)


# Adding ctxtop to Claude Code, and telling who calls.


class ClaudeCodeIntegration(Integration):
    client_name = "claude-code"
    can_auto_compact = True
    one_read_tokens = 25_000

    def servers_file(self) -> Path:
        return settings.user_state()

    def is_present(self) -> bool:
        files = (settings.user_settings().parent, settings.user_state())
        return any(map(os.path.exists, files)) or bool(shutil.which("claude"))

    def locks(self) -> list[Path]:
        return [Path(f"{settings.user_state()}.lock")]

    def server_entry(self, command: list[str]) -> Settings:
        # Deferred tools would cost a whole extra model call to load, which is dearer than carrying them.
        return {"type": "stdio", **super().server_entry(command), "alwaysLoad": True}

    def install(self, draft: Draft) -> None:
        path = settings.user_settings()
        found = draft.settings(path)
        super().install(draft)
        if "hook" in draft.parts:
            for event, matcher in MATCHERS.items():
                seconds = entries.TOOL_SECONDS if event in _TOOL_EVENTS else entries.COMPACTION_SECONDS
                entries.add_hook(found, path, event, matcher, entries.entry_with_args("hook"), seconds)
            _mod().install(draft)
            if found.get("disableAllHooks"):
                draft.note("disableAllHooks is set, so Claude Code will run no hook until you unset it.")
        if "status" in draft.parts:
            _add_status_line(found, draft)
        # The rules go by name. Only the hook can tell ctxtop's server from another of that name.
        is_guarded = entries.has_hook(found, "hook") and not found.get("disableAllHooks")
        if set(draft.parts) != {"status"} and is_guarded and self.lists_server(self._drafted(draft)):
            allowed = entries.container(entries.container(found, "permissions", {}, path), "allow", [], path)
            if missing := [tool for tool in ALLOWED_TOOLS if tool not in allowed]:
                allowed += missing
                draft.note("The allow rules let Claude Code use ctxtop's search and get without asking you.")

    def uninstall(self, draft: Draft) -> None:
        path = settings.user_settings()
        found = draft.settings(path)
        if set(draft.parts) != {"status"}:
            earlier = draft.earlier(path, _has_guarded_rules)
            # If the hook was removed by hand, the backup still shows which rules came with it.
            if entries.has_hook(found, "hook") or (earlier and self.lists_server(self._drafted(draft))):
                _remove_allow_rules(found, earlier)
        super().uninstall(draft)
        if "hook" in draft.parts:
            remove_hooks(draft, path, "hook")
            _mod().uninstall(draft)
            _forget_mod(self._drafted(draft))
        if "status" in draft.parts and _has_status_line(found):
            _remove_status_line(found, draft.earlier(path, _has_status_line))
        if "status" in draft.parts and "ctxtop status" in str(at(found, "statusLine", "command")):
            draft.note(f"Your own status line in {path} runs ctxtop, and it stays.")

    def installed(self, project: Path) -> Iterator[InstalledPart]:
        return installed_parts(project)

    def trial_variables(self, folder: Path) -> dict[str, str]:
        return {
            "CLAUDE_CONFIG_DIR": str(folder / "claude"),
            "CLAUDE_PROJECT_DIR": str(folder),
            "CLAUDE_PID": "",
        }

    def caller_of_event(self, event: HookEvent, agent: str) -> Caller:
        tools = offered_tools(event.transcript, wait=_is_sub_agent(event))
        return Caller(
            agent=agent,
            session=event.session,
            transcript=event.transcript,
            cwd=event.cwd,
            pid=_agent_pid(),
            profile=event.fields.get("agent_type") or "",
            reads_files="Read" in tools if tools else not _is_sub_agent(event),
        )

    def ticket_of_request(self, meta: dict[str, Any], arguments: dict[str, Any]) -> str:
        # The server's own CLAUDE_CODE_SESSION_ID is wrong after `/clear`, `--continue` and in sub-agents.
        return str(meta.get("claudecode/toolUseId") or "")

    def transcript_of(self, session: str) -> Path | None:
        folders = settings.user_settings().parent.glob("projects/*")
        return next(filter(os.path.isfile, (folder / f"{session}.jsonl" for folder in folders)), None)

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        return permissions.read_rules(folder, cwd, caller)

    def search_route(self, event: HookEvent, folder: Path) -> SearchRoute | None:
        return search_route(_running(event, folder), event.transcript, is_sub_agent=_is_sub_agent(event))

    def may_replace(self, event: HookEvent, folder: Path) -> bool:
        """Every hook gets the original and the last to finish wins, so ours could undo a redaction."""
        if permissions.unlisted_hooks(event.fields.get("agent_type") or ""):
            return False
        return not _running(event, folder).other_hook("PostToolUse", event.fields["tool_name"])

    def vet_own_call(self, event: HookEvent, folder: Path) -> str:
        """Have the person asked about a call that the rules from `install` would approve by mistake."""
        assert isinstance(event, ClaudeCodeEvent)
        allowed = listed(settings_in(settings.user_settings(), Settings), "permissions", "allow")
        if event.tool not in ALLOWED_TOOLS or event.tool not in allowed:
            return ""
        if event.fields.get("permission_mode") == "bypassPermissions" or _reaches_our_server(event, folder):
            return ""
        reason = f"This session's MCP server called {SERVER} is not the one that `ctxtop install` allowed."
        return event.answer(permissionDecision="ask", permissionDecisionReason=reason)


def _mod() -> Script:
    """A plugin in the skills folder loads with no entry in the settings."""
    folder = settings.user_settings().parent / "skills" / SERVER
    manifest = {"name": SERVER, "description": "Says when to compact, and compacts with ctxtop's brief"}
    # Releases from before mods look for `hooks`, and pass over `modules`.
    modules = {"hooks": {}, "modules": ["./register.jsx"]}
    return Script(
        name="Mod",
        agent_folder=settings.user_settings().parent,
        path=folder / "hooks" / "register.jsx",
        template=Path(__file__).with_name("mod.jsx"),
        hook_arguments=("hook",),
        constants={},
        other_files={
            folder / "hooks" / "hooks.json": json.dumps(modules) + "\n",
            folder / ".claude-plugin" / "plugin.json": json.dumps(manifest) + "\n",
        },
    )


def _forget_mod(state: Settings) -> None:
    """Claude Code counts the uses of each plugin that it has loaded."""
    if isinstance(counts := state.get("pluginUsage"), dict):
        counts.pop(f"{SERVER}@skills-dir", None)


def _reaches_our_server(event: HookEvent, folder: Path) -> bool:
    try:
        servers = named_servers(_running(event, folder))
    except Exception:  # Any doubt ends in a question, since a hook that fails lets the call through.
        return False
    scope = at(event.fields, "mcp_server", "source")
    scopes = [scope] if scope else list(servers)
    return bool(scopes) and all(is_our_server(scope, servers.get(scope)) for scope in scopes)


def _running(event: HookEvent, folder: Path) -> RunningSettings:
    command_line = agent_command_line("claude", pid) if (pid := _agent_pid()) else None
    return RunningSettings(folder, Path(event.cwd), command_line)


def _agent_pid() -> int:
    text = os.environ.get("CLAUDE_PID", "")
    return int(text) if text.isdecimal() else 0


def _is_sub_agent(event: HookEvent) -> bool:
    return bool(event.fields.get("agent_id"))


def _has_status_line(found: Settings) -> bool:
    """Whether the status line is ctxtop's alone. One that also runs something else is the person's."""
    line = at(found, "statusLine", "command")
    return isinstance(line, str) and entries.runs({"command": line}, "status", more=True)


def _add_status_line(found: Settings, draft: Draft) -> None:
    if _has_status_line(found):
        line = found["statusLine"]
        # PowerShell cannot run a program in single quotes, which is how earlier releases wrote some.
        if not entries.is_this_installation(line) or line["command"].startswith("'"):
            line["command"] = entries.repointed_line(line["command"], "status")
    elif draft.replace_status_line and at(found, "statusLine", "command"):
        found["statusLine"]["command"] = entries.shell_entry("status")["command"]
    elif draft.replace_status_line or found.get("statusLine") is None:
        found["statusLine"] = entries.shell_entry("status")
    else:
        draft.note("Your status line stays. --replace-status-line puts ctxtop's there until uninstall.")


def _remove_status_line(found: Settings, earlier: Settings) -> None:
    """Put back the line that ctxtop's replaced. Settings beside the command, such as padding, stay."""
    if command := at(earlier, "statusLine", "command"):
        # Releases up to 0.2.0 dropped those settings.
        found["statusLine"] = earlier["statusLine"] | found["statusLine"] | {"command": command}
    elif "statusLine" in earlier:
        found["statusLine"] = earlier["statusLine"]
    else:
        del found["statusLine"]


def _has_guarded_rules(found: Settings) -> bool:
    allowed = listed(found, "permissions", "allow")
    return entries.has_hook(found, "hook") and all(tool in allowed for tool in ALLOWED_TOOLS)


def _remove_allow_rules(found: Settings, earlier: Settings) -> None:
    """A rule that the person had written before the install stays."""
    allowed = listed(found, "permissions", "allow")
    theirs = listed(earlier, "permissions", "allow")
    kept = [rule for rule in allowed if rule not in ALLOWED_TOOLS or rule in theirs]
    if kept != allowed:
        found["permissions"]["allow"] = kept
        entries.prune(found["permissions"], "allow", earlier.get("permissions"))
        entries.prune(found, "permissions", earlier)


INTEGRATION = ClaudeCodeIntegration()
