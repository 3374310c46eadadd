import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ctxtop.core.agents import registry
from ctxtop.core.agents.reading import document
from tests.agents.following import lines, load
from tests.agents.test_gemini import chat


def test_each_package_with_an_agent_is_listed_once():
    packages = [path.parent.name for path in Path(registry.__file__).parent.glob("*/agent.py")]
    listed = [type(agent).__module__.split(".")[-2] for agent in registry.agents()]
    assert sorted(listed) == sorted(packages)
    assert all(registry.agent_named(agent.name) is agent for agent in registry.agents())


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (
            lines([{"type": "thread.started", "thread_id": "1"}, {"type": "turn.started"}]),
            "codex exec --json",
        ),
        (
            lines(
                [
                    {"type": "session_start", "id": "1", "title": "x"},
                    {"type": "message", "message": {"role": "user"}},
                ]
            ),
            "Factory Droid",
        ),
        (lines([{"role": "user", "message": {"content": []}}] * 2), "Cursor"),
        (json.dumps({"responderUsername": "x", "requests": []}, indent=2).encode(), "VS Code Copilot Chat"),
        (json.dumps([{"ts": 1, "type": "say", "say": "text"}]).encode(), "Cline before version 4"),
        (lines([{"level": "info", "steps": []}] * 2), "not a transcript"),
    ],
)
def test_another_format_is_refused_by_name(ctxtop, tmp_path, data, named):
    (path := tmp_path / "other.json").write_bytes(data)
    result = ctxtop("report", path)
    assert (result.code, result.out) == (2, "")
    assert all(words in result.err for words in (str(path), named, "ctxtop reads: "))


def test_another_programs_database_is_refused(ctxtop, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "state.vscdb")) as db:
        db.execute("CREATE TABLE ItemTable (key, value)")
    assert "the state of Cursor or VS Code" in ctxtop("report", path).err


def test_a_document_is_parsed_once(tmp_path, monkeypatch):
    parsed, parse = [], document.JsonDocument
    monkeypatch.setattr(document, "JsonDocument", lambda data: parsed.append(data) or parse(data))
    assert load(tmp_path / "chat", chat().document(indent=2)).ledger.entries
    assert len(parsed) == 1
