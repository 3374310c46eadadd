import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ctxtop.core.agents import registry
from ctxtop.core.agents.reading import document
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.model.listing import Location
from tests.agents.following import lines, load
from tests.agents.test_gemini import chat
from tests.builders import Claude, short_session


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


def modules_loaded_by(*arguments):
    code = "import sys; from ctxtop.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    return {name.removeprefix("ctxtop.core.agents.") for name in run.stdout.split()}


def test_a_claude_code_session_imports_no_other_reader(home):
    (folder := home / ".claude/projects/shop").mkdir(parents=True)
    short_session(Claude()).write(path := folder / "s.jsonl")
    for command in (["sessions", "--all"], ["report", path, "--json"]):
        readers = {name for name in modules_loaded_by(*command) if name.endswith(".reader")}
        assert readers == {"reading.reader", "claude_code.reader"}


@pytest.mark.parametrize("agent", registry.agents(), ids=lambda agent: agent.name)
def test_a_folder_that_cannot_exist_gives_the_usual_limits(agent, home):
    def limits(cwd):
        setup = agent.setup(Origin(Location(home / "s.jsonl"), cwd, "claude-opus-4-6"))
        return setup.windows(), setup.compacts_at(200_000)

    assert limits("/work/a\0b") == limits("")
