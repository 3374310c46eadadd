import io
import json
import sys

import pytest

from ctxtop.core.integrations.doctor.stores import write_trial_log


@pytest.fixture
def log(project):
    return write_trial_log(project).rename(project / "access.log")


@pytest.fixture
def send(ctxtop, project, monkeypatch):
    """Gives the hook an event, and returns its decision and reason."""

    def run(raw=None, **event):
        data = json.dumps({"cwd": str(project), **event}).encode() if raw is None else raw
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        result = ctxtop("hook")
        assert result.code == 0
        return result.json["hookSpecificOutput"] if result.raw else None

    return run


@pytest.fixture
def read(send):
    def run(path, **more):
        return send(
            hook_event_name="PreToolUse", tool_name="Read", tool_input={"file_path": str(path), **more}
        )

    return run


@pytest.fixture
def permit(project):
    def write(file=project / ".claude/settings.json", **permissions):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"permissions": permissions}))

    return write
