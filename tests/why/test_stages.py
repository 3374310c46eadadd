"""Every stage, in ctxtop's index, in a context-mode store and in a session. No outside program is needed."""

import gzip
import json
import os
import re
import subprocess
import sys

import pytest

from ctxtop.core.search.findings import Stage
from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.store import Store
from tests.builders import Claude
from tests.context_mode.handmade import make_store, store_path
from tests.context_mode.real import access_log
from tests.why.transcript import Recording, codex_transcript

LINE = "ERROR checkout_failed payment_timeout order 88421"


@pytest.fixture
def why(ctxtop):
    def ask(*words):
        result = ctxtop("why", "--json", *words)
        assert result.code == 0, result.err
        answer = result.json
        assert answer["cause"] and answer["fix"] and answer["stage"] in list(Stage)
        return answer

    return ask


@pytest.fixture
def log(project):
    (project / "access.log").write_text(access_log())
    return project / "access.log"


@pytest.fixture
def session(tmp_path):
    return Recording(tmp_path / "session.jsonl")


def verdict(answer):
    return answer["stage"], answer["reason"]


def test_found(ctxtop, why, log):
    ctxtop("index", log)
    answer = why("HTTP checkout_failed")
    assert (answer["stage"], answer["word"]) == ("found", "checkout_failed")
    (route,) = answer["routes"]
    assert [step["name"] for step in route["steps"]] == [
        "file",
        "stored",
        "tokenised",
        "matched",
        "ranked",
        "slice",
    ]
    assert [(term["term"], term["index_hits"]) for term in route["terms"]] == [
        ("HTTP", 699),
        ("checkout_failed", 1),
    ]
    assert (route["place"]["line"], route["place"]["byte"]) == (351, access_log().index("checkout_failed"))


@pytest.mark.parametrize("query", ["CHECKOUT_FAILED", '"checkout_failed"', "where is the checkout_failed?"])
def test_a_query_as_people_type_it(ctxtop, why, log, home, project, query):
    ctxtop("index", log)
    make_store(store_path(home, project), {"log": log})
    assert [route["stage"] for route in why(query)["routes"]] == ["found", "found", "not_in_slice"]


def test_absent(ctxtop, why, log):
    assert why("deadlock", "--file", log)["stage"] == "absent"
    ctxtop("index", log)
    assert why("deadlock", "--file", log)["stage"] == "absent"
    answer = why("database migration deadlock")
    assert answer["stage"] == "absent" and answer["unknown"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_not_indexed_and_its_fix(why, project, encoding):
    (project / "notes.txt").write_bytes("erste Zeile\r\ndie Größe stimmt\r\n".encode(encoding))
    answer = why("größe", "--file", "notes.txt")
    assert (answer["stage"], "line 2 of notes.txt" in answer["cause"]) == ("not_indexed", True)
    assert why("größe", "--fix")["stage"] == why("größe")["stage"] == "found"


@pytest.mark.parametrize("text", ['{"city": "M\\u00fcnchen"}', "Mün\x1b[1mchen", "Mu\u0308nchen"])
def test_a_file_that_spells_the_word_another_way_has_it(why, project, text):
    (project / "cities.txt").write_text(f"first\n{text}\n")
    assert "line 2 of cities.txt" in why("München", "--file", "cities.txt")["cause"]
    assert why("München", "--file", "cities.txt", "--fix")["stage"] == "found"


def test_an_ignored_file_names_its_rule(ctxtop, why, project, log):
    (project / ".gitignore").write_text("*.log\n")
    ctxtop("index", project)
    assert "ignored by .gitignore" in why("checkout_failed")["cause"]


def test_the_word_must_come_from_the_file_that_was_named(ctxtop, why, home, project, log):
    (project / "other.txt").write_text(LINE)
    ctxtop("index", log)
    make_store(store_path(home, project), {"log": log})
    assert {route["stage"] for route in why("checkout_failed", "--file", "other.txt")["routes"]} == {
        "not_indexed"
    }


def test_piped_text_stands_for_a_file_only_if_it_is_a_copy(why, project):
    index_texts(Store.of(project), [Text("stdin", "a walrus\n")])
    (project / "copy.md").write_text("a walrus\n")
    (project / "guide.md").write_text("another walrus\n")
    assert [why("walrus", "--file", name)["stage"] for name in ("copy.md", "guide.md")] == [
        "found",
        "not_indexed",
    ]


def test_stale_and_its_fix(ctxtop, why, log):
    ctxtop("index", log)
    log.write_text("a new walrus\n")
    assert verdict(why("walrus")) == verdict(why("checkout_failed")) == ("stale", "file_changed")
    assert why("walrus", "--fix")["stage"] == "found"
    log.unlink()
    assert verdict(why("walrus")) == verdict(why("walrus", "--file", log)) == ("stale", "deleted_file")


def test_wrong_scope(ctxtop, why, project):
    (project / "api").mkdir()
    (project / "api/notes.md").write_text("a walrus")
    (project / "readme.md").write_text("hello")
    ctxtop("index", "api/notes.md", "--project", "api")
    assert verdict(why("walrus")) == ("wrong_scope", "other_project")
    ctxtop("index", "readme.md")
    assert verdict(why("walrus")) == ("wrong_scope", "other_project")


def test_another_projects_store_is_no_explanation(why, home, project, tmp_path):
    make_store(store_path(home, project), {"notes": ["hello"]})
    make_store(store_path(home, tmp_path / "unrelated"), {"zoo": ["a walrus"]})
    assert why("walrus")["stage"] == "absent"


def test_no_match(ctxtop, why, log, tmp_path):
    ctxtop("index", log)
    assert verdict(why("failed_checkout")) == ("no_match", "parts_reordered")
    assert verdict(why("billing", "--word", "payment_timeout")) == ("no_match", "other_words")
    assert why("z7", "--store", make_store(tmp_path / "a.db", {"ids": ["9fz7ab21"]}))["stage"] == "no_match"


def test_not_returned(ctxtop, why, project, tmp_path):
    for number in range(5):
        (project / f"{number}.txt").write_text(f"walrus number{number}\n")
    ctxtop("index", project)
    returned = {hit["source"] for hit in ctxtop("search", "walrus", "--json").json["hits"]}
    for name in (f"{number}.txt" for number in range(5)):
        assert why("walrus", "--file", name)["stage"] == ("found" if name in returned else "not_returned")
    store = make_store(tmp_path / "a.db", {"zoo": ["walrus"] * 4 + ["walrus and a long way after it a seal"]})
    answer = why("walrus", "--word", "seal", "--store", store)
    assert (answer["stage"], "rank 5" in answer["cause"]) == ("not_returned", True)


def test_not_in_slice_and_its_fixes(ctxtop, why, home, project, log):
    store = make_store(store_path(home, project), {str(log): log})
    answer = why("HTTP checkout_failed", "--store", store)
    assert [route["stage"] for route in answer["routes"]] == ["not_in_slice"] * 2
    assert why("HTTP checkout_failed", "--route", "mcp", "--fix")["stage"] == "found"
    text = ctxtop("why", "checkout_failed").out
    assert "context-mode MCP (Claude Code): found" in text and "✗ slice: shows bytes 0-500" in text
    assert why("checkout_failed", "--fix")["stage"] == "found"
    assert LINE in ctxtop("search", "checkout_failed").out


@pytest.mark.parametrize(
    ("rule", "is_denied"),
    [
        ("./keys/**", True),
        ("keys", True),
        ("*.md", True),
        ("{project}/keys/a.md", True),
        ("*.txt", False),
        ("[", False),
    ],
)
def test_a_deny_rule_that_context_mode_obeys(why, home, project, rule, is_denied):
    make_store(store_path(home, project), {"notes": ["hello"]})
    denied = {"permissions": {"deny": [f"Read({rule.format(project=project)})"]}}
    for name, text in {"keys/a.md": "a walrus", ".claude/settings.json": json.dumps(denied)}.items():
        (project / name).parent.mkdir()
        (project / name).write_text(text)
    assert why("walrus")["reason"] == ("denied" if is_denied else "never_indexed")


def test_an_earlier_version_is_named_as_one(ctxtop, why, project):
    (project / "notes.md").write_text("a walrus sleeps")
    ctxtop("index", "notes.md", "--source", "notes")
    (project / "later.md").write_text("".join(f"# Part {n}\na walrus swims {n}\n" for n in range(9)))
    ctxtop("index", "later.md", "--source", "notes")
    answer = why("walrus", "--word", "sleeps")
    assert (*verdict(answer), "an earlier version" in answer["cause"]) == ("not_returned", "ranked_out", True)


def test_a_respelled_word_is_named_in_any_letter_case(why, home, project):
    make_store(store_path(home, project), {"notes": ["kubernetes restarted"]})
    assert verdict(why("kuberntes")) == verdict(why("Kuberntes")) == ("absent", "respelled")


def test_a_file_whose_name_is_not_utf8_can_be_fixed(ctxtop, why, project):
    (project / os.fsdecode(b"caf\xe9.txt")).write_text("a walrus")
    assert why("walrus")["action"]["path"] == f"{project}/caf\\udce9.txt"
    assert ctxtop("probe", os.fsdecode(b"caf\xe9.txt"), "--json").json["passed"]
    assert ctxtop("why", "walrus", "--fix").out.startswith("✓ found")


def test_a_false_hit_in_ctxtops_index(ctxtop, why, log):
    ctxtop("index", log)
    assert verdict(why("order 99999")) == ("absent", "any_word")
    assert verdict(why("ordering")) == ("found", "stemmed")


def test_one_unreadable_store_does_not_hide_the_others(ctxtop, why, home, project, log):
    ctxtop("index", log)
    make_store(store_path(home, project), {}).write_text("damaged " * 100)
    answer = why("checkout_failed")
    assert (answer["stage"], "corrupt" in answer["notes"][0]) == ("found", True)


def test_found_in_the_window(why, session):
    session.tool("Bash", {"command": "cat access.log"}, LINE)
    assert why("checkout_failed", "--session", session.path)["stage"] == "found"
    answer = why("checkout_failed", "--session", session.say().path)
    assert (answer["stage"], answer["routes"][-1]["call"]) == ("found", 2)


def test_a_word_that_the_model_only_asked_for_was_never_found(why, session):
    session.tool("Bash", {"command": "grep walrus access.log"}, "").say()
    session.tool("Bash", {"command": "ctxtop why walrus"}, "absent: “walrus” is not in access.log.")
    session.tool("ctx_search", {"queries": ["walrus"]}, "## walrus\nNo results found.").say()
    assert why("walrus", "--session", session.path)["stage"] == "absent"


def test_dropped_and_its_fix(why, session):
    session.tool("Bash", {"command": "cat access.log"}, LINE).say().compact()
    assert why("checkout_failed", "--session", session.path)["stage"] == "dropped"
    answer = why("checkout_failed", "--session", session.say().path)
    assert (answer["stage"], "a compaction" in answer["cause"], "at call 3" in answer["cause"]) == (
        "dropped",
        True,
        True,
    )
    assert why("checkout_failed", "--session", session.path, "--fix")["stage"] == "found"


def test_a_result_that_was_compacted_before_any_call_carried_it(why, session):
    session.tool("Bash", {"command": "cat access.log"}, LINE).compact().say()
    assert why("checkout_failed", "--session", session.path)["stage"] == "dropped"


def test_a_word_that_the_summary_keeps(why, session):
    session.tool("Bash", {"command": "cat access.log"}, LINE).say().compact("We saw checkout_failed.").say()
    assert verdict(why("checkout_failed", "--session", session.path)) == ("found", "in_summary")


def test_not_sent_by_claude_code(why, session, tmp_path):
    stub = (
        "<persisted-output>\nOutput too large (70KB). Full output saved to: "
        "/gone/tool-results/a1.txt\n\nPreview"
    )
    (tmp_path / "session/tool-results").mkdir(parents=True)
    (tmp_path / "session/tool-results/a1.txt").write_text(access_log())
    session.tool("Bash", {"command": "cat access.log"}, stub)
    session.tool(
        "Bash",
        {"command": "cat zoo.log"},
        "start\n[9 lines truncated]",
        toolUseResult={"stdout": "start\nwalrus"},
    )
    session.say()
    for word in ("checkout_failed", "walrus"):
        assert why(word, "--session", session.path)["stage"] == "not_sent"
    assert why(tmp_path.name, "--session", session.path)["stage"] == "absent"


def test_a_request_that_the_result_record_repeats_was_not_cut(why, session):
    prompt = "Look through the zoo.\nFind the walrus."
    session.tool("Agent", {"prompt": prompt}, "Nothing there.", toolUseResult={"prompt": prompt}).say()
    assert why("walrus", "--session", session.path)["stage"] == "absent"


def test_not_sent_by_codex(why, tmp_path):
    event = {"type": "exec_command_end", "aggregated_output": access_log()}
    arguments = {"cmd": "cat access.log"}
    path = codex_transcript(
        tmp_path / "rollout.jsonl", "exec_command", arguments, "a…9000 tokens truncated…z", event
    )
    assert why("checkout_failed", "--session", path)["stage"] == "not_sent"


def test_the_agents_real_search_is_the_one_explained(why, home, project, log, session):
    make_store(store_path(home, project), {"log": log})
    reply = "## {}\n\n--- [current-session | 2027-01-02 09:00 | log] ---\n### Untitled\n\n{}"
    session.tool(
        "ctx_search", {"queries": ["HTTP checkout_failed"]}, reply.format("HTTP checkout_failed", "GET HTTP")
    )
    assert verdict(why("checkout_failed", "--session", session.say().path)) == (
        "not_in_slice",
        "snippet_spent",
    )
    session.tool("ctx_search", {"queries": ["checkout_failed"]}, reply.format("checkout_failed", LINE)).say()
    assert why("checkout_failed", "--session", session.path)["stage"] == "found"
    assert why("checkout_failed", "--session", session.compact().say().path)["stage"] == "dropped"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([" "], "empty"),
        (["x" * 3000], "limit"),
        (["a", "--file", "none.txt"], "does not exist"),
        (["a", "--file", "."], "not a file"),
        (["a", "--word", "b c"], "one word"),
        (["a", "--fix"], "no fix"),
    ],
)
def test_bad_input(ctxtop, words, message):
    result = ctxtop("why", *words)
    assert (result.code, message in result.err) == (2, True)


def test_stored_text_cannot_drive_the_terminal(ctxtop, tmp_path):
    store = make_store(tmp_path / "a.db", {"evil\x1b]0;x\x07": ["a walrus \x1b[2J"]})
    for command in ("why", "search"):
        assert b"\x1b" not in ctxtop(command, "walrus", "--store", store).raw


def test_a_word_that_only_an_older_session_has_is_not_absent(ctxtop, why, home, project, log):
    for number, output in enumerate(["the tunnel is ngrok", "nothing"]):
        said = Claude(cwd=project, id=f"0000000{number}-5b7d-7e2f-8a6b-1c2d3e4f5a6b")
        said.user("Look.")
        said.run("cat notes", output)
        said.reply("Done.")
        newest = said.write(
            home / ".claude/projects" / re.sub(r"\W|_", "-", str(project)) / f"{said.id}.jsonl"
        )
    assert (
        verdict(why("ngrok")) == verdict(why("ngrok", "--session", newest)) == ("wrong_scope", "past_session")
    )
    ctxtop("index", log)
    assert "session 00000000-" in why("ngrok")["cause"]
    assert why("ngrok", "--file", log)["stage"] == why("walrus")["stage"] == "absent"
    for scope in (["--sessions"], ["--sessions", "--all"]):
        (hit,) = ctxtop("search", "ngrok", *scope, "--json").json["hits"]
        assert (hit["session"][:9], hit["role"], hit["fate"], hit["time"][:4]) == (
            "00000000-",
            "tool_result",
            "seen",
            "2026",
        )
    assert ctxtop("search", "walrus", "--sessions").code == 1
    assert ctxtop("search", "ngrok", "--sessions", "--regex").code == 2


def test_an_agent_is_told_nothing_of_other_sessions(ctxtop, why, home, project, monkeypatch):
    folder = home / ".claude/projects" / re.sub(r"\W|_", "-", str(project))
    other, own = (Recording(folder / f"{name}.jsonl", project) for name in ("other", "own"))
    other.tool("Bash", {"command": "cat notes"}, "the tunnel is ngrok").say()
    os.utime(other.path, (1.7e9, 1.7e9))
    assert why("ngrok")["reason"] == "past_session"
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "own")
    assert why("ngrok")["reason"] == why("ngrok", "--session", own.path)["reason"] == "no_store"
    for words in (["why", "ngrok", "--session"], ["search", "ngrok", "--session"], ["audit"]):
        assert "cannot reach other sessions" in ctxtop(*words, other.path).err
    assert ctxtop("search", "ngrok", "--sessions").code == 2


def test_a_new_file_in_an_indexed_folder_is_stale_until_the_next_search(ctxtop, why, project, log):
    ctxtop("index", project)
    (project / "new.txt").write_text("a walrus")
    assert verdict(why("walrus")) == ("stale", "file_added")
    assert ctxtop("search", "walrus").code == 0
    assert verdict(why("walrus")) == ("found", "found")


def test_a_file_that_was_read_in_the_wrong_encoding(ctxtop, why, project):
    (project / "a.txt").write_bytes("Привет, ошибка оплаты в заказе.\n".encode("koi8-r") * 9)
    ctxtop("index", "a.txt", "--encoding", "cp1251")
    answer = why("ошибка", "--file", "a.txt")
    assert (verdict(answer), "--encoding koi8-" in answer["fix"]) == (("not_indexed", "encoding"), True)


def test_a_word_in_a_compressed_file(why, project):
    (project / "a.log.gz").write_bytes(gzip.compress(b"first\na walrus\n"))
    assert "line 2 of a.log.gz" in why("walrus")["cause"]
    assert why("walrus", "--fix")["stage"] == "found"


def test_causes_that_come_of_the_ranking(ctxtop, why, project):
    files = {f"log{number}.txt": "GET /a\n" for number in range(6)} | {"rare.txt": "GET /walrus\n"}
    for name, text in {**files, "prose.txt": "Where is it? \x1b[38;5;196mred\n"}.items():
        (project / name).write_text(text)
    ctxtop("index", project)
    assert "says too little" in why("GET walrus", "--file", "log1.txt", "--word", "GET")["cause"]
    assert "filler word" in why("where is walrus", "--word", "where")["cause"]
    assert verdict(why("GET", "--file", "log5.txt")) == ("not_returned", "ranked_out")
    assert verdict(why("196m", "--file", "prose.txt")) == ("no_match", "other_form")
    assert "--regex" in why(r"wal\w+")["fix"]


def test_a_query_beyond_ascii_in_an_ascii_locale(ctxtop, project):
    (project / "a.txt").write_text("die Größe 支付\n", encoding="utf-8")
    ctxtop("index", "a.txt")
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for command, query in (("search", "größe"), ("search", "支付"), ("why", "größe")):
        line = [sys.executable, "-m", "ctxtop", command, query, "--json"]
        answer = json.loads(subprocess.run(line, env=ascii_locale, capture_output=True, check=True).stdout)
        assert answer["query"] == query and answer.get("stage", "found") == "found"
