import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given

from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import catch_up, load, prompts, quick, texts
from tests.agents.reports import report_of, setup_of, typed
from tests.agents.test_opencode import SCHEMA, chat
from tests.builders import prose

TABLES = """
    CREATE TABLE IF NOT EXISTS session_v2
        (id PRIMARY KEY, parent_id, directory, title, version, time_created, time_updated);
    CREATE TABLE IF NOT EXISTS session_message (id PRIMARY KEY, session_id, type, seq, time_updated, data);
"""


def reply(prompt, *content):
    tokens = {"input": prompt - 100, "output": 20, "reasoning": 5, "cache": {"read": 100, "write": 0}}
    model = {"id": "some-1", "providerID": "acme"}
    return {"type": "assistant", "model": model, "content": list(content), "tokens": tokens, "cost": 0.5}


def tool(name, arguments, output):
    state = {"status": "completed", "input": arguments, "content": [{"type": "text", "text": output}]}
    return {"type": "tool", "id": name, "name": name, "state": state}


def messages():
    said = {"type": "text", "text": "Done."}
    listed = [
        {"type": "user", "text": "Find the bug."},
        reply(7000, tool("shell", {"command": "cat a.py"}, prose(900, 1))),
        {"type": "system", "text": "The tools changed."},
        reply(8100, tool("execute", {"code": "return await tools.my_shop.find_order({})"}, "order 7")),
        reply(8800) | {"type": "compaction", "status": "completed", "reason": "auto", "summary": "A bug."},
        reply(7010, said),
        {"type": "idle", "outcome": "succeeded"},
    ]
    return [
        each | {"id": f"msg_{place}", "time": {"created": 2000 + place}} for place, each in enumerate(listed)
    ]


def save(path, listed, id="ses_Main"):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(TABLES)
        db.execute("REPLACE INTO session_v2 VALUES (?, NULL, '/shop', 'Bug', '2.2.5', 1000, 9000)", (id,))
        for place, message in enumerate(listed):
            data = json.dumps(message)
            row = (f"msg_{place}", id, str(message["type"]), place, len(data), data)
            db.execute("REPLACE INTO session_message VALUES (?, ?, ?, ?, ?, ?)", row)
        db.commit()
    return path


def export(listed):
    return json.dumps(
        {"info": {"id": "ses_Main", "location": {"directory": "/shop"}}, "messages": listed}
    ).encode()


@pytest.fixture
def path(home):
    (folder := home / ".local/share/opencode").mkdir(parents=True)
    return folder / "opencode.db"


@pytest.mark.parametrize("form", ["database", "export"])
def test_calls_blocks_and_a_compaction(path, form):
    session = load(save(path, messages())) if form == "database" else load(path, export(messages()))
    report = report_of(session)
    assert (prompts(session), session.caveats(), typed(session)) == (
        [7000, 8100, 8800, 7010],
        [],
        ["Find the bug."],
    )
    assert [(call["purpose"], call["output_tokens"]) for call in report["calls"]][1:3] == [
        ("work", 25),
        ("summary", 25),
    ]
    assert texts(session, 2, Category.TOOL_RESULTS) == [prose(900, 1)]
    assert texts(session, 2, Category.INSTRUCTIONS) == ["The tools changed."]
    assert (texts(session, 4, Category.SUMMARY), texts(session, 4, Category.TOOL_RESULTS)) == (["A bug."], [])
    assert [(each.server, each.short_name) for each in session.reader.calls[1].asks[0].inner] == [
        ("my_shop", "find_order")
    ]
    assert [setup_of(session).compacts_at(size) for size in (60_000, 200_000)] == [44_000, 170_000]


def test_an_upgraded_database_lists_each_session_once(path, ctxtop):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(SCHEMA)
        chat().save(db)
        (old := chat(id="ses_Old")).save(db)
    save(path, messages())
    listed = ctxtop("sessions", "--all", "--json").json["sessions"]
    assert [(each["id"], each["prompt_tokens"]) for each in listed] == [
        ("ses_Main", 7010),
        ("ses_Old", old.prompts[-1]),
    ]


def test_a_reply_is_taken_once_it_is_finished(path):
    listed = messages()[:2]
    session = load(save(path, [listed[0], listed[1] | {"tokens": None}]))
    reader = session.reader
    assert prompts(session) == []
    save(path, listed)
    assert (prompts(catch_up(session)), session.reader) == ([7000], reader)


@quick
@given(following.mutations)
def test_junk_never_breaks_the_ledger(path, changes):
    listed = following.mutated(messages(), changes)
    following.assert_survives(path.with_name("export"), export(listed))
    path.unlink(missing_ok=True)
    following.assert_survives(
        save(
            path, [each for each in listed if isinstance(each, dict) and str(each.get("type", "é")).isascii()]
        )
    )
