import json
import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from ctxtop.cli.main import main
from ctxtop.core.agents.settings import reading
from ctxtop.core.base import masking as shapes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

AGENT_VARIABLES = (
    "CLAUDE",
    "CODEX",
    "PI_",
    "GEMINI",
    "OPENCODE",
    "CONTEXT_MODE",
    "COPILOT",
    "KIMI",
    "QWEN",
    "CLINE",
    "XDG_",
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the real home folder or a real agent's settings."""
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith((*AGENT_VARIABLES, "CTXTOP_")) or name in ("NO_COLOR", "DISABLE_AUTO_COMPACT"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("CTXTOP_HOME", str(folder / "ctxtop"))
    # `status` caches the paths of the settings that its process has read, and tests share a process.
    monkeypatch.setattr(reading, "_read", {})
    return folder


@pytest.fixture(scope="session", autouse=True)
def masking_rules(request):
    """Compiling the rules takes seconds, so one copy serves every test and every run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapes, "data_home", lambda: request.config.cache.mkdir("masking"))
        yield


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "shop"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@dataclass
class Result:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)


@pytest.fixture
def ctxtop(project, capfdbinary):
    """Runs a command in this process, from inside the project."""

    def run(*words):
        capfdbinary.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        out, err = capfdbinary.readouterr()
        assert b"Internal error" not in err, err.decode()
        return Result(code, out, err.decode())

    return run
