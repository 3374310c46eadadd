"""A change that `whatif` applied, in the real agents against a scripted model.

REAL_AGENTS=1 pytest tests/whatif/test_real_agents.py
"""

import json
import os
from pathlib import Path

import pytest

from ctxtop.core.api.advice import advise
from ctxtop.core.api.whatif import apply_change, undo_change, whatif
from tests.advice.sessions import grow
from tests.builders import Codex
from tests.integrations.test_real_agents import bash, model, run  # noqa: F401
from tests.whatif.test_whatif import by_kind, working

pytestmark = pytest.mark.skipif(not os.environ.get("REAL_AGENTS"), reason="REAL_AGENTS is not set")


def test_claude_code_compacts_at_the_applied_size_until_it_is_undone(run, model, project, tmp_path):  # noqa: F811
    def compacts(tokens):
        model.prompt_tokens = tokens
        model.summary_requests = []
        run(["claude", "-p", "Look around."], bash("ls"), bash("pwd"), bash("ls"))
        requests = model.requests + model.summary_requests
        return any("<summary>" in json.dumps(request["messages"][-1]) for request in requests)

    settings = project / ".claude/settings.local.json"
    settings.parent.mkdir()
    settings.write_text(own := '{ "includeCoAuthoredBy": false }')
    session = working(30, cwd=project).write(tmp_path / "s.jsonl")
    apply_change(by_kind(whatif(session, compact_at="130k"))["auto_compact_size"])
    assert (compacts(125_000), compacts(135_000)) == (False, True)
    undo_change()
    assert (settings.read_text(), compacts(135_000)) == (own, False)


def test_codex_compacts_after_a_turn_and_that_is_not_taken_for_its_trigger(run, model, home, tmp_path):  # noqa: F811
    def compacts(tokens, *words):
        model.prompt_tokens = tokens
        model.summary_requests = []
        run(["codex", "exec", "--skip-git-repo-check", *words, "Look around."])
        return bool(model.summary_requests)

    config = home / ".codex/config.toml"
    config.parent.mkdir()
    own = (
        'model = "gpt-5.5"\nmodel_provider = "stub"\ncheck_for_update_on_startup = false\n'
        "[analytics]\nenabled = false\n"
        f'[model_providers.stub]\nname = "stub"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
    )
    config.write_text(own)
    session = grow(Codex(), 60, 3000).load(tmp_path)
    apply_change(by_kind(whatif(session, compact_at="130k"))["compact_after_turn"])
    assert (compacts(127_000), compacts(131_000)) == (False, True)
    compacts(20_000, "resume", "--last")
    report = advise(max(Path(home).glob(".codex/sessions/**/*.jsonl"), key=os.path.getmtime))
    assert (report.compactions, report.compacts_at_tokens) == (1, 244_800)
    undo_change()
    assert (config.read_text(), compacts(131_000)) == (own, False)
