"""What each agent's settings start. The hook and the MCP server are checked by running them."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ctxtop.core.agents.integration import HookTrial, InstalledPart, Integration
from ctxtop.core.agents.json_values import at, listed
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.mcp_client import running_server
from ctxtop.core.base.text import one_line
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.integrations.doctor.stores import PLANTED, write_trial_log

_REPOINT = "Run `ctxtop install` to point it at this installation."
_SECONDS = 30

TrialResults = dict[tuple[str, ...], str]
"""What each server's command has shown, so that one that several agents share is run once."""


def installed_parts(
    integration: Integration, prefix: str, project: Path, tried: TrialResults
) -> Iterator[Check]:
    for part in integration.installed(project):
        name = f"{prefix}{part.name}"
        if not part.command:
            yield Check(name, part.status, part.detail, part.remedy)
            continue
        command = (os.path.expanduser(os.path.expandvars(part.command[0])), *part.command[1:])
        try:
            shown = _try(part, command, integration, tried)
        except (CtxtopError, OSError, subprocess.TimeoutExpired) as error:
            yield Check(name, "failed", f"{shlex.join(command)}: {error}", _REPOINT)
        else:
            yield Check(name, "ok", ": ".join(filter(None, (shlex.join(command), shown))))


def _try(part: InstalledPart, command: tuple[str, ...], integration: Integration, tried: TrialResults) -> str:
    """What running the part showed. Raises `CtxtopError` if it does not work."""
    if not shutil.which(command[0]):
        raise CtxtopError("it cannot be run")
    with tempfile.TemporaryDirectory(prefix="ctxtop-") as name:
        folder = Path(name).resolve()
        (folder / ".git").mkdir()
        # A store and settings of the trial's own.
        environment = {
            **os.environ,
            "CTXTOP_HOME": str(folder / "data"),
            **integration.trial_variables(folder),
        }
        if part.trial:
            return _try_hook(command, part.trial(folder, write_trial_log(folder)), folder, environment)
        if part.is_server:
            # Options, such as --project, would lead out of the trial's folder.
            command = command[: command.index("mcp", 1) + 1]
            tried[command] = tried.get(command) or _try_server(command, folder, environment)
            return tried[command]
    return part.detail


def _try_hook(command: tuple[str, ...], trial: HookTrial, folder: Path, environment: dict[str, str]) -> str:
    done = subprocess.run(
        command,
        input=json.dumps({"cwd": str(folder), **trial.event}),
        cwd=folder,
        env=environment,
        capture_output=True,
        errors="replace",
        timeout=_SECONDS,
    )
    if done.returncode or trial.answer_has not in done.stdout:
        last = one_line("".join(done.stderr.strip().splitlines()[-1:]), 200)
        raise CtxtopError(f"it gave no answer (exit {done.returncode}). {last}".strip())
    return trial.proves


def _try_server(command: tuple[str, ...], folder: Path, environment: dict[str, str]) -> str:
    log = write_trial_log(folder)
    with running_server(command, _SECONDS, folder, environment) as client:
        client.ask("tools/call", {"name": "index", "arguments": {"path": log.name}})
        reply = client.ask("tools/call", {"name": "search", "arguments": {"query": "88421"}})
    found = "".join(str(at(part, "text") or "") for part in listed(reply, "content"))
    if PLANTED not in found:
        raise CtxtopError(one_line(found, 200))
    return "indexed a log and found its planted word"
