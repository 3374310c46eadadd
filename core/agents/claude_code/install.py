"""ctxtop in Claude Code: a hook, an MCP server with its allow rules, and a status line."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents import install_entries as entries
from ctxtop.core.agents.claude_code import hook_tools, permissions, settings
from ctxtop.core.agents.claude_code.hook import ALLOWED_TOOLS, MATCHERS, ClaudeCodeEvent
from ctxtop.core.agents.claude_code.permissions import RunningSettings
from ctxtop.core.agents.hook_events import SERVER, HookEvent
from ctxtop.core.agents.integration import (
    Caller,
    Draft,
    InstalledPart,
    Integration,
    ReadRules,
    SearchRoute,
    remove_hooks,
)
from ctxtop.core.agents.json_values import Settings, at, listed
from ctxtop.core.agents.processes import agent_command_line
from ctxtop.core.agents.settings import settings_in


class ClaudeCodeIntegration(Integration):
    client_name = "claude-code"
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
                entries.add_hook(found, path, event, matcher, "hook")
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
        if "status" in draft.parts and _has_status_line(found):
            _remove_status_line(found, draft.earlier(path, _has_status_line))
        if "status" in draft.parts and "ctxtop status" in str(at(found, "statusLine", "command")):
            draft.note(f"Your own status line in {path} runs ctxtop, and it stays.")

    def installed(self, project: Path) -> Iterator[InstalledPart]:
        from ctxtop.core.agents.claude_code.install_checks import installed_parts

        return installed_parts(project)

    def trial_variables(self, folder: Path) -> dict[str, str]:
        return {
            "CLAUDE_CONFIG_DIR": str(folder / "claude"),
            "CLAUDE_PROJECT_DIR": str(folder),
            "CLAUDE_PID": "",
        }

    def caller_of_event(self, event: HookEvent, agent: str) -> Caller:
        tools = hook_tools.offered_tools(event.transcript, wait=_is_sub_agent(event))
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
        return hook_tools.search_route(
            _running(event, folder), event.transcript, is_sub_agent=_is_sub_agent(event)
        )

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


def _reaches_our_server(event: HookEvent, folder: Path) -> bool:
    try:
        servers = hook_tools.named_servers(_running(event, folder))
    except Exception:  # Any doubt ends in a question, since a hook that fails lets the call through.
        return False
    scope = at(event.fields, "mcp_server", "source")
    scopes = [scope] if scope else list(servers)
    return bool(scopes) and all(hook_tools.is_ours(scope, servers.get(scope)) for scope in scopes)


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
        if not entries.is_this_installation(line):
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
