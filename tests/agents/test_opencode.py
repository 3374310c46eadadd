import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.agents.opencode.settings import OpenCodeSetup
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category
from tests.agents import following
from tests.agents.following import catch_up, everything, load, prompts, quick, texts
from tests.agents.reports import limits_of, report_of, reported, setup_of
from tests.builders import prose

RESULTS = Category.TOOL_RESULTS
SCHEMA = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory, title, time_created, time_updated);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, time_updated, data);
    CREATE TABLE credential (data); INSERT INTO credential VALUES ('{"text": "sk-secret"}');
"""


class OpenCode:
    def __init__(self, id="ses_Main", cwd="/home/dev/shop", parent=None):
        self.id, self.cwd, self.parent, self.created = id, cwd, parent, 1000
        self.messages, self.prompts, self.prompt = [], [], 7000

    @property
    def now(self):
        return 2000 + 10 * len(self.messages)

    def add(self, role, parts, **info):
        time = {"created": self.now, "completed": self.now + 5}
        info = {"id": f"{self.id}-{self.now}", "role": role, "time": time, **info}
        self.messages.append({"info": info, "parts": parts})
        return self.messages[-1]

    def user(self, text):
        self.prompt += len(text) // 5
        return self.add("user", [{"type": "text", "text": text}])

    def reply(self, text="", output=None, **info):
        self.prompts.append(self.prompt)
        tokens = {
            "input": self.prompt - 150,
            "output": 20,
            "reasoning": 0,
            "cache": {"read": 100, "write": 50},
        }
        parts = [{"type": "step-start"}, {"type": "text", "text": text}]
        if output is not None:
            state = {"status": "completed", "input": {"filePath": "a.py"}, "output": output, "time": {}}
            parts.append({"type": "tool", "tool": "read", "callID": f"c{self.now}", "state": state})
        parts.append({"type": "step-finish", "tokens": tokens})
        self.prompt += 20 + len(output or "") // 5
        return self.add("assistant", parts, modelID="some-1", providerID="acme", tokens=tokens, **info)

    def compact(self, summary, tail=None):
        self.add("user", [{"type": "compaction", "auto": True, "tail_start_id": tail and tail["info"]["id"]}])
        self.prompt = 900 if tail else self.prompt - 500
        self.reply(summary, summary=True)
        self.prompt = 7020 + (len(prose(500, 2)) // 5 if tail else 0)

    def export(self):
        info = {"id": self.id, "directory": self.cwd, "time": {"created": self.created}}
        return {"info": info, "messages": self.messages}

    def save(self, db, count=None):
        row = (self.id, self.parent, self.cwd, f"Title of {self.id}", self.created, self.now)
        db.execute("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?)", row)
        for place, message in enumerate(self.messages[:count]):
            id = f"{self.id}-{2000 + 10 * place}"
            db.execute(
                "REPLACE INTO message VALUES (?, ?, ?, ?)", (id, self.id, place, json.dumps(message["info"]))
            )
            for n, data in enumerate(map(json.dumps, message["parts"])):
                db.execute("REPLACE INTO part VALUES (?, ?, ?, ?)", (f"{id}-{n}", id, len(data), data))
        db.commit()


def chat(**options):
    log = OpenCode(**options)
    log.user("Find the bug in the café.")
    log.reply(output=prose(900, 1))
    log.reply("Looking.", prose(500, 2))
    log.reply("Found it.")
    return log


def new_database(path):
    for old in path.parent.glob(f"{path.name}*"):
        old.unlink()
    db = sqlite3.connect(path)
    db.executescript(SCHEMA)
    return closing(db)


@pytest.fixture
def path(home):
    (folder := home / ".local/share/opencode").mkdir(parents=True)
    return folder / "opencode.db"


@pytest.fixture(params=["database", "export"])
def read(request, path):
    def run(log):
        if request.param == "export":
            return load(path, json.dumps(log.export(), indent=2).encode())
        with new_database(path) as db:
            log.save(db)
        return load(path)

    return run


def test_results_enter_the_call_after(read):
    log = chat()
    log.add("assistant", [{"type": "text", "text": "Lost."}], error={"name": "APIError"}, tokens={"input": 0})
    log.reply("Done.")
    session = read(log)
    everything(session)
    assert (session.reader.id, prompts(session), session.caveats()) == ("ses_Main", log.prompts, [])
    assert [len(texts(session, number, RESULTS)) for number in (1, 2, 3)] == [0, 1, 2]
    assert texts(session, 4, Category.ASSISTANT) == ["Looking.", "Found it."]


@pytest.mark.parametrize(("total", "output"), [(7025, 20), (7032, 27)])
def test_output_includes_reasoning_in_every_version(read, total, output):
    log = chat()
    log.messages[1]["info"]["tokens"].update(reasoning=7, total=total)
    assert read(log).ledger.entry(1).call.usage.output == output


@pytest.mark.parametrize("keeps", [False, True])
def test_compaction(read, keeps):
    log = chat()
    log.compact("A bug.", log.messages[2] if keeps else None)
    log.reply("Going on.")
    session = read(log)
    report = report_of(session)
    assert [(call["prompt_tokens"], call["purpose"] == "summary") for call in report["calls"]] == [
        (prompt, number == 3) for number, prompt in enumerate(log.prompts)
    ]
    assert report["compactions"] == [{"before_call": 5, "automatic": True, "tokens_before": log.prompts[2]}]
    assert texts(session, 5, Category.SUMMARY) == ["A bug."]
    assert texts(session, 5, RESULTS) == [prose(500, 2)] * keeps
    assert report["calls"][4]["composition"]["unrecorded_prefix"] > 6500


def test_pruned_output_leaves_from_its_time_on(read):
    log = chat()
    log.messages[1]["parts"][2]["state"]["time"]["compacted"] = log.now - 1
    log.prompt -= len(prose(900, 1)) // 5
    log.reply("Later.")
    session = read(log)
    assert [prose(900, 1) in texts(session, number, RESULTS) for number in (3, 4)] == [True, False]


def test_a_forks_copied_calls_are_not_its_own(read):
    log = chat()
    log.created = log.now
    log.reply("Mine.")
    session = read(log)
    assert (prompts(session), len(texts(session, 1, RESULTS))) == (log.prompts[3:], 2)


SAVED = {
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "with what was said on stderr": lambda text: f"Exporting session: ses_Main\n{text}".encode(),
    "one line": lambda text: json.dumps(json.loads(text)).encode(),
    "sorted": lambda text: json.dumps(json.loads(text), sort_keys=True, indent="\t").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_an_export_however_it_was_saved(path, save):
    session = load(path, save(json.dumps(chat().export(), indent=2, ensure_ascii=False)))
    assert (prompts(session), session.caveats()) == (chat().prompts, [])
    assert texts(session, 1, Category.USER) == ["Find the bug in the café."]


def test_a_lone_surrogate_costs_nothing(read):
    log = chat()
    log.messages[0]["parts"][0]["text"] = "a\ud83d"
    session = read(log)
    assert (texts(session, 1, Category.USER), session.caveats()) == (["a\ufffd"], [])


def test_discovery_and_subagents(ctxtop, project, path):
    log = chat(cwd=str(project))
    log.messages[1]["parts"][2]["state"]["metadata"] = {"sessionId": "ses_Child"}
    with new_database(path) as db:
        for each in (log, chat(id="ses_Child", cwd=str(project), parent="ses_Main"), chat(id="ses_Else")):
            each.save(db)
    before = path.read_bytes()
    (listed,) = ctxtop("sessions", "--json").json["sessions"]
    assert (listed["path"], listed["prompt_tokens"]) == (f"{path}#ses_Main", log.prompts[-1])
    assert ctxtop("report", "ses_El", "--json").json["id"] == "ses_Else"
    (child,) = load(path, thread="ses_Main").reader.subagents()
    assert ctxtop("report", child.location, "--json").json["id"] == "ses_Child"
    assert "no sessions that start with x" in ctxtop("report", f"{path}#x").err
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_limits_come_from_its_settings_and_catalogue(read, home, project):
    session = read(chat(cwd=str(project)))
    assert (setup_of(session).windows(), setup_of(session).compacts_at(200_000)) == ((), 168_000)
    offer = {
        "acme": {"models": {"some-1": {"limit": {"context": 400_000, "input": 272_000, "output": 128_000}}}}
    }
    (home / ".cache/opencode").mkdir(parents=True)
    (home / ".cache/opencode/models.json").write_text(json.dumps(offer))
    assert limits_of(session) == (400_000, 252_000)
    (project / "opencode.json").write_text('{"compaction": {"reserved": 72000,}} // A comment.')
    assert setup_of(session).compacts_at(400_000) == 200_000
    (project / ".opencode").mkdir()
    (project / ".opencode/opencode.json").write_text('{"compaction": {"auto": false}}')
    assert setup_of(session).compacts_at(400_000) == 400_000


@pytest.mark.parametrize(("version", "kept"), [("1.4.3", 0), ("1.14.19", 15_000), ("", 15_000), ("2", 0)])
def test_early_releases_keep_no_recent_messages(home, version, kept):
    setup = OpenCodeSetup(Origin(Location(home / "export.json"), version=version))
    assert setup.retention(100_000).recent_tokens == kept


@pytest.mark.parametrize("failure", [None, {"name": "APIError"}])
def test_a_reply_with_no_usage_is_a_call_unless_it_failed(read, failure):
    log = chat()
    log.user("More.")
    log.reply("Yes.", error=failure)["info"]["tokens"].update(input=0, cache={})
    assert reported(read(log)) == [True] * 3 + ([] if failure else [False])


def test_a_cache_that_was_subtracted_twice_is_added_back(read):
    log = chat()
    log.messages[-1]["info"]["tokens"].update(input=-6600, cache={"read": 7000})
    assert prompts(read(log))[-1] == 7400


def test_mcp_tools_are_named_by_their_server(read, project):
    (project / "opencode.json").write_text('{"mcp": {"my_shop": {"type": "local"}}}')
    log = chat(cwd=str(project))
    for name in ("my_shop_find_order", "github_list_issues", "apply_patch"):
        log.reply(output="ok")["parts"][2]["tool"] = name
    tools = [call.asks[0] for call in read(log).reader.calls[3:]]
    assert [(tool.server, tool.short_name) for tool in tools] == [
        ("my_shop", "find_order"),
        ("github", "list_issues"),
        ("", "apply_patch"),
    ]


def test_an_undo_takes_messages_out_of_the_window_and_a_redo_brings_them_back(path, ctxtop):
    log = chat()
    undone = log.user("Now break it.")["info"]["id"]
    log.reply("Breaking.", prose(2000, 5))
    log.reply("Broken.")
    with new_database(path) as db:
        log.save(db)
        db.execute("ALTER TABLE session ADD revert")
        session = load(path)
        whole = sum(session.window_now().values())
        db.execute("UPDATE session SET revert = ?", (json.dumps({"messageID": undone}),))
        db.commit()
        for each in (catch_up(session), load(path)):
            assert prompts(each) == log.prompts
            assert sum(each.window_now().values()) == pytest.approx(log.prompts[2], abs=30)
        assert ctxtop("sessions", "--all", "--json").json["sessions"][0]["prompt_tokens"] == log.prompts[-1]
        db.execute("UPDATE session SET revert = NULL")
        db.commit()
        assert sum(catch_up(session).window_now().values()) == whole


def test_pruning_far_back_is_seen_in_the_next_turn(path):
    log = chat()
    for _ in range(40):
        log.reply(output="ok")
    with new_database(path) as db:
        log.save(db)
        session = load(path)
        for change in ("reply", "prune", "user", "reply"):
            play(log, change, 43)  # As many as there are results, which picks the first.
            log.save(db)
            catch_up(session)
        assert everything(session) == everything(load(path))
        assert prose(900, 1) not in texts(session, len(log.prompts), RESULTS)


def test_no_other_table_can_be_read(ctxtop, path):
    with new_database(path) as db:
        chat().save(db)
        db.executescript("""
            ALTER TABLE part RENAME TO old;
            CREATE VIEW part AS SELECT id, message_id, time_updated, credential.data FROM old, credential;""")
    result = ctxtop("report", path, "--call", 1)
    assert (result.code, "is a SQLite database, but" in result.err, result.out) == (2, True, "")


def test_a_damaged_database_is_refused_and_named(ctxtop, path):
    path.write_bytes(b"SQLite format 3\0" + bytes(range(256)) * 20)
    assert ctxtop("report", path).code == 2
    assert f"{path} is corrupt" in ctxtop("sessions", "--all").err


def test_a_reply_is_taken_once_it_is_finished(path):
    log = chat()
    with new_database(path) as db:
        finished = log.messages[3]
        log.messages[3] = {
            "info": {"role": "assistant", "time": {"created": 2030}},
            "parts": finished["parts"][:2],
        }
        log.user("Queued.")
        log.save(db)
        session = load(path)
        reader = session.reader
        assert (prompts(session), session.advance()) == (log.prompts[:2], False)
        log.messages[3] = finished
        log.save(db)
        assert (prompts(catch_up(session)), session.reader) == (log.prompts, reader)
        db.execute("DELETE FROM message WHERE time_created > 1")
        db.commit()
        assert prompts(catch_up(session)) == log.prompts[:1]


def play(log, action, size):
    match action:
        case "user":
            log.user(prose(size))
        case "reply":
            log.reply(prose(size // 20), prose(size))
        case "compact":
            log.compact(prose(size), log.messages[size % len(log.messages)] if size % 2 else None)
        case "prune":
            states = [part["state"] for each in log.messages for part in each["parts"] if "state" in part]
            states[size % len(states)]["time"].setdefault("compacted", log.now - 1)


scripts = st.lists(
    st.tuples(st.sampled_from(["user", "reply", "compact", "prune"]), st.integers(1, 300)), max_size=8
)


@quick
@given(scripts)
def test_following_equals_reading_at_the_end(path, script):
    log = chat()
    with new_database(path) as db:
        log.save(db, 1)
        session = load(path)
        for step in [*script, ("reply", 5)]:
            play(log, *step)
            log.save(db)
            catch_up(session)
        assert everything(session) == everything(load(path))
        assert prompts(session) == log.prompts


@quick
@given(scripts, following.mutations)
def test_junk_never_breaks_the_ledger(path, script, changes):
    log = chat()
    for step in script:
        play(log, *step)
    following.assert_survives(
        path.with_name("export"), json.dumps(following.mutated(log.export(), changes)).encode()
    )
    for (number, junk), message in zip(changes, log.messages[::-1], strict=False):
        message["info"], *message["parts"] = following.mutated(
            [message["info"], *message["parts"]], [(number, junk)]
        )
    with new_database(path) as db:
        log.save(db)
    following.assert_survives(path)


def served_by(provider, log):
    for message in log.messages:
        message["info"] |= {"providerID": provider, "modelID": "claude-sonnet-4.6"}
    return log


@pytest.mark.parametrize(
    ("provider", "limits"),
    [("anthropic", (1_000_000, 968_000)), ("github-copilot", (None, None)), ("ollama", (None, None))],
)
def test_the_makers_window_holds_only_where_the_provider_passes_it_on(read, provider, limits):
    assert limits_of(read(served_by(provider, chat()))) == limits


def test_a_compaction_shows_that_the_catalogue_has_the_wrong_limit_for_a_provider(read, home):
    offer = {"github-copilot": {"models": {"claude-sonnet-4.6": {"limit": {"context": 1_000_000}}}}}
    (home / ".cache/opencode").mkdir(parents=True)
    (home / ".cache/opencode/models.json").write_text(json.dumps(offer))
    log = chat()
    log.compact("A bug.")
    log.reply("Going on.")
    assert limits_of(read(served_by("github-copilot", log))) == (None, log.prompts[2] + 20)
