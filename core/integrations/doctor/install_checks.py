"""What Claude Code's settings start. The hook and the MCP server are checked by running them."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ctxtop.core.agents.claude_code import settings
from ctxtop.core.agents.claude_code.settings import Settings, at, listed
from ctxtop.core.base.text import one_line
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.integrations.doctor.stores import PLANTED, write_trial_log
from ctxtop.core.integrations.install import plan as setup

_INSTALL = "Run `ctxtop install`."
_REPOINT = "Run `ctxtop install` to point it at this installation."
_SECONDS = 30


def claude_code(project: Path) -> Iterator[Check]:
    paths = dict.fromkeys([settings.user_settings(), *settings.project_settings(project)])
    files = {path: settings.read(path) for path in (*paths, *settings.managed_settings())}
    yield from _hooks(files)
    yield _status_line(files)
    yield _context_mode_hooks(files)
    yield _server(project)


def _hooks(files: dict[Path, Settings]) -> Iterator[Check]:
    def ours(event: str) -> list[tuple[Path, Any]]:
        found = ((path, hook) for path, each in files.items() for hook in setup.hooks_in(each, event))
        return [(path, hook) for path, hook in found if setup.runs(hook, "hook")]

    reads, compactions = ours("PreToolUse"), ours("PreCompact")
    for switch in ("disableAllHooks", "allowManagedHooksOnly"):
        last = [(path, each[switch]) for path, each in files.items() if switch in each][-1:]
        if (reads or compactions) and last and last[0][1]:
            yield Check("Hooks", "failed", f"{switch} in {last[0][0]} turns them off", "Remove that setting.")
    for name, found, trial in (
        ("Read hook", reads, _try_reads),
        ("Compaction hook", compactions, _try_compaction),
    ):
        if not found:
            yield Check(name, "absent", "not installed", _INSTALL)
        for path, hook in found:
            words = _words(hook)
            # A repository's settings are somebody else's text, and doctor must not run what they name.
            if path != settings.user_settings() and words[:-1] not in (["ctxtop"], setup.own_command()):
                yield Check(
                    name, "warning", f"{path} names {words[0]}, which was not run", "Check that path."
                )
                continue
            try:
                with _trial_folder() as folder:
                    yield Check(name, "ok", f"{shlex.join(words)}: {trial(words, folder)}")
            except (_Fault, OSError, subprocess.TimeoutExpired) as error:
                yield Check(name, "failed", f"{shlex.join(words)}: {error}", _REPOINT)


class _Fault(Exception):
    pass


def _words(entry: Any) -> list[str]:
    words = [entry["command"], *entry["args"]] if listed(entry, "args") else shlex.split(entry["command"])
    return [os.path.expanduser(os.path.expandvars(words[0])), *words[1:]]


@contextmanager
def _trial_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="ctxtop-") as name:
        (Path(name) / ".git").mkdir()
        yield Path(name).resolve()


def _environment(folder: Path) -> dict[str, str]:
    """A store and settings of the trial's own."""
    places = {
        "CTXTOP_HOME": folder / "data",
        "CLAUDE_CONFIG_DIR": folder / "claude",
        "CLAUDE_PROJECT_DIR": folder,
    }
    return {**os.environ, **{name: str(place) for name, place in places.items()}}


def _send(words: list[str], folder: Path, **event: Any) -> str:
    done = subprocess.run(
        words,
        input=json.dumps({"cwd": str(folder), **event}),
        cwd=folder,
        env=_environment(folder),
        capture_output=True,
        errors="replace",
        timeout=_SECONDS,
    )
    if done.returncode or "stood aside" in done.stderr:
        last = "".join(done.stderr.strip().splitlines()[-1:])
        raise _Fault(f"exit {done.returncode}. {one_line(last, 200)}")
    return done.stdout


def _try_reads(words: list[str], folder: Path) -> str:
    read = {"hook_event_name": "PreToolUse", "tool_name": "Read"}
    whole = {"file_path": str(write_trial_log(folder))}
    if "Stored as trial.log" not in _send(words, folder, **read, tool_input=whole):
        raise _Fault("it let a large read through")
    start = time.perf_counter()
    if _send(words, folder, **read, tool_input={**whole, "limit": 5}):
        raise _Fault("it stopped a ranged read")
    return f"kept a large read out, and passed a ranged one in {(time.perf_counter() - start) * 1000:.0f} ms"


def _try_compaction(words: list[str], folder: Path) -> str:
    use = {"type": "tool_use", "id": "use", "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "use", "content": write_trial_log(folder).read_text()}
    usage = {"input_tokens": 100, "output_tokens": 10}
    reply = {"id": "reply", "role": "assistant", "model": "claude", "content": [use], "usage": usage}
    records = (
        {"type": "assistant", "uuid": "1", "parentUuid": None, "message": reply},
        {"type": "user", "uuid": "2", "parentUuid": "1", "message": {"role": "user", "content": [result]}},
    )
    transcript = folder / "trial.jsonl"
    transcript.write_text("".join(json.dumps({**each, "sessionId": "trial"}) + "\n" for each in records))
    _send(words, folder, hook_event_name="PreCompact", trigger="manual", transcript_path=str(transcript))
    if PLANTED not in _send([*words[:-1], "search", "88421"], folder):
        raise _Fault("it did not store a tool result")
    return "stored a tool result"


def _status_line(files: dict[Path, Settings]) -> Check:
    lines = [each["statusLine"] for each in files.values() if "statusLine" in each]
    if not lines:
        return Check("Status line", "absent", "not installed", _INSTALL)
    if not setup.runs(lines[-1], "status"):
        remedy = "To use ctxtop's, run `ctxtop install --replace-status-line`."
        return Check("Status line", "absent", "you have your own", remedy)
    words = _words(lines[-1])
    if not shutil.which(words[0]):
        return Check("Status line", "failed", f"{words[0]} cannot be run", _REPOINT)
    return Check("Status line", "ok", shlex.join(words))


def _context_mode_hooks(files: dict[Path, Settings]) -> Check:
    name = "context-mode's hooks"
    plugins: dict[str, Any] = {}
    for path, each in files.items():
        if "context-mode" in json.dumps(each.get("hooks")):
            return Check(name, "ok", f"in {path}")
        if isinstance(found := at(each, "enabledPlugins"), dict):
            plugins |= found
    if any(enabled and plugin.startswith("context-mode@") for plugin, enabled in plugins.items()):
        return Check(name, "ok", "its plugin is enabled")
    return Check(name, "absent", "not in Claude Code's settings")


def _server(project: Path) -> Check:
    entry = setup.server_for(project)
    if not setup.runs(entry, "mcp"):
        return Check("MCP server", "absent", "not installed, or turned off for this project", _INSTALL)
    import anyio

    words = _words(entry)
    try:
        with _trial_folder() as folder:
            found = anyio.run(_search_through, words, folder)
    except Exception as error:  # The SDK raises groups of many kinds when a server dies.
        cause = str(error) if isinstance(error, OSError) else "it did not answer"
        return Check("MCP server", "failed", f"{shlex.join(words)}: {cause}", _REPOINT)
    if PLANTED not in found:
        return Check("MCP server", "failed", f"{shlex.join(words)}: {one_line(found, 200)}", _REPOINT)
    return Check("MCP server", "ok", f"{shlex.join(words)}: indexed a log and found its planted word")


async def _search_through(words: list[str], folder: Path) -> str:
    import anyio
    from mcp import Client, StdioServerParameters

    start = StdioServerParameters(command=words[0], args=words[1:], cwd=folder, env=_environment(folder))
    with anyio.fail_after(_SECONDS):
        async with Client(start) as client:
            await client.call_tool("index", {"path": write_trial_log(folder).name})
            reply = await client.call_tool("search", {"query": "88421"})
    return "".join(getattr(part, "text", "") for part in reply.content)
