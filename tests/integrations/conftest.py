import io
import itertools
import json
import os
import sys
from pathlib import Path

import pytest

from ctxtop.core.agents.claude_code import install, permissions
from ctxtop.core.agents.hooks.processes import CommandLine
from ctxtop.core.agents.install.integration import Caller
from ctxtop.core.integrations.doctor import write_trial_log
from ctxtop.core.integrations.mcp.tools import Tools

CALL_NUMBERS = itertools.count()


@pytest.fixture
def log(project):
    return write_trial_log(project).rename(project / "access.log")


@pytest.fixture(autouse=True)
def launch(monkeypatch):
    """Sets the options that Claude Code was started with."""

    def set_options(*words):
        line = CommandLine(("claude", *words), Path.cwd())
        for module in (install, permissions):
            monkeypatch.setattr(module, "agent_command_line", lambda *_: line)

    monkeypatch.setenv("CLAUDE_PID", str(os.getppid()))
    set_options()
    return set_options


@pytest.fixture
def hook(ctxtop, project, monkeypatch):
    """Gives the hook an event, and returns what it printed."""

    def run(raw=None, agent=None, **fields):
        event = {
            "cwd": str(project),
            "session_id": "one",
            "tool_use_id": f"use{next(CALL_NUMBERS)}",
            **fields,
        }
        data = json.dumps(event).encode() if raw is None else raw
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        result = ctxtop("hook", *(["--agent", agent] if agent else []))
        assert result.code == 0
        assert raw is not None or not result.err
        return result.out

    return run


@pytest.fixture
def result(hook):
    """Reports a tool's result, and returns what the hook put in its place."""

    def run(tool, asked, response, **fields):
        event = {"tool_name": tool, "tool_input": asked, "tool_response": response, **fields}
        answer = hook(hook_event_name="PostToolUse", **event)
        return json.loads(answer)["hookSpecificOutput"]["updatedToolOutput"] if answer else None

    return run


@pytest.fixture
def read(result):
    def run(path, part=(), **fields):
        response = {"type": "text", "file": {"filePath": str(path), "content": Path(path).read_text()}}
        replaced = result("Read", {"file_path": str(path), **dict(part)}, response, **fields)
        return replaced and replaced["file"]["content"]

    return run


@pytest.fixture
def shell(result):
    def run(command, output, **fields):
        replaced = result("Bash", {"command": command}, {"stdout": output, "stderr": ""}, **fields)
        return replaced and replaced["stdout"]

    return run


@pytest.fixture
def call(project):
    """Calls one of the MCP server's tools as a session of Claude Code, and returns the text."""
    tools = Tools(project)

    def run(tool, caller=(), **arguments):
        fields = {"agent": "claude-code", "session": "one", "cwd": str(project), **dict(caller)}
        return tools.call(tool, arguments, Caller(**fields)).text

    return run


@pytest.fixture
def permit(project):
    def write(file=project / ".claude/settings.json", **permissions):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"permissions": permissions}))

    return write
