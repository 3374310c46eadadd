"""What Claude Code's settings say of ctxtop, for `doctor`."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents import install_entries as entries
from ctxtop.core.agents.claude_code import hook_tools, settings
from ctxtop.core.agents.claude_code.hook import ALLOWED_TOOLS
from ctxtop.core.agents.claude_code.permissions import RunningSettings
from ctxtop.core.agents.claude_code.settings import ClaudeCodeSettings
from ctxtop.core.agents.install_entries import RUN_INSTALL
from ctxtop.core.agents.integration import HookTrial, InstalledPart, not_installed
from ctxtop.core.agents.json_values import at

_INSTALL_AGAIN = "Run `ctxtop install` again."
_MAKE_ASYNC = 'If it only watches, give it "async": true.'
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
    yield from _hook(found, "Read hook", ("PostToolUse", "PreToolUse"), _read_trial)
    yield from _hook(found, "Compaction hook", ("PreCompact", "SessionStart"), _compaction_trial)
    if has_hook:
        yield from _other_hooks(running)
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
    scope, server = next(iter(hook_tools.named_servers(running).items()), ("", None))
    if server is None or hook_tools.is_turned_off(running):
        return InstalledPart(name, "absent", "not installed, or turned off for this project", RUN_INSTALL)
    if not hook_tools.is_ours(scope, server):
        detail = f"the {scope} settings give its name to another server, which was not run"
        return InstalledPart(name, "warning", detail, "Rename that server, then run `ctxtop install`.")
    if has_hook and not set(ALLOWED_TOOLS) <= {rule for rule, _ in running.rules("allow")}:
        detail = f"{shlex.join(entries.words(server))}: it has no allow rules, so every search asks first"
        return InstalledPart(name, "warning", detail, _INSTALL_AGAIN)
    return InstalledPart(name, "ok", command=entries.words(server), is_server=True)
