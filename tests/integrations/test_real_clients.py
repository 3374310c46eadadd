"""Real agents that wait only briefly for an MCP server, or open it in their own way, each call `search`.

REAL_AGENTS=1 pytest tests/integrations/test_real_clients.py
"""

import json
import os
import shutil
import subprocess

import pytest

from tests.integrations.loopback import Model

pytestmark = pytest.mark.skipif(not os.environ.get("REAL_AGENTS"), reason="REAL_AGENTS is not set")


@pytest.fixture
def model():
    with Model() as server:
        yield server
        server.shutdown()


def run(program, *arguments, **variables):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    environment = {name: os.environ[name] for name in ("HOME", "PATH", "CTXTOP_HOME")} | variables
    done = subprocess.run(
        [program, *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=45
    )
    assert done.returncode == 0, done.stderr


def index_and_search(prefix):
    return [(f"{prefix}index", {"path": "access.log"}), (f"{prefix}search", {"query": "checkout_failed"})]


def assert_found(model):
    assert "payment_timeout order 88421" in json.dumps(model.requests[2])


def test_codex(model, home, log, ctxtop):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        'model = "gpt-5.5"\nmodel_provider = "stub"\nsandbox_mode = "danger-full-access"\n'
        "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"
        f'[model_providers.stub]\nname = "stub"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
    )
    ctxtop("install", "--yes", "--agent", "codex")
    model.script = index_and_search("mcp__ctxtop.")
    run("codex", "exec", "--skip-git-repo-check", "Find the failure.")
    assert_found(model)


def test_copilot(model, log, ctxtop):
    ctxtop("install", "--yes", "--agent", "copilot")
    model.script = index_and_search("ctxtop-")
    provider = {"COPILOT_PROVIDER_BASE_URL": f"{model.url}/v1", "COPILOT_MODEL": "gpt-4.1"}
    run("copilot", "--allow-all-tools", "-p", "Find the failure.", COPILOT_OFFLINE="true", **provider)
    assert_found(model)


def test_cline(model, log, ctxtop):
    run("cline", "auth", "-p", "openai-compatible", "-k", "x", "-m", "gpt-4o", "-b", f"{model.url}/v1")
    ctxtop("install", "--yes", "--agent", "cline")
    model.script = [
        *index_and_search("ctxtop__"),
        ("submit_and_exit", {"summary": "Found the failure.", "verified": True}),
    ]
    run("cline", "Find the failure.", CLINE_SESSION_BACKEND_MODE="local")
    assert_found(model)
