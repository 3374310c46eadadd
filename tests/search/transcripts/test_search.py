import gzip

import pytest

from tests.builders import Claude, prose

FAILURE = "ERROR checkout_failed order 88421"


@pytest.fixture
def session(project, tmp_path):
    log = Claude(cwd=project)
    log.user("Look.")
    log.run("cat access.log", f"支払い {prose(500)}\n{FAILURE}\n{prose(500, 1)}")
    log.run("cat .env", "DATABASE=hunter2")
    log.run("cat access.log", f"支払い {prose(500)}\n{FAILURE}\n{prose(500, 1)}")
    log.reply("Seen.")
    log.compact("We looked.", 5000)
    log.run("pytest", "FAILED test_\x1b[31mrefund\x1b[0m_rounding")
    return log.write(tmp_path / "s.jsonl")


def test_dropped_output_is_searchable_and_fetchable(ctxtop, session):
    (hit,) = ctxtop("search", "CHECKOUT_FAILED", "--session", session, "--json").json["hits"]
    assert (hit["source"], hit["text"], hit["whereabouts"]) == (
        "Bash cat access.log",
        FAILURE,
        "left at call 5",
    )
    assert ctxtop("get", hit["address"]).out == FAILURE + "\n"
    assert "left at call 5" in ctxtop("search", "checkout_failed", "--session", session).out


def test_a_transcript_that_is_compressed_under_its_own_name_gives_the_same_hits(ctxtop, session):
    plain = ctxtop("search", "checkout_failed", "--session", session).out
    session.write_bytes(gzip.compress(session.read_bytes()))
    assert FAILURE in plain
    assert ctxtop("search", "checkout_failed", "--session", session).out == plain


def test_a_result_that_no_call_has_seen_yet_is_in_the_window(ctxtop, session):
    (hit,) = ctxtop("search", "test_refund_rounding", "--session", session, "--json").json["hits"]
    assert (hit["whereabouts"], hit["tokens"] > 0) == ("in the window", True)
    assert ctxtop("search", "checkout_failed deadlock", "--session", session).code == 1


def test_the_result_that_caused_a_compaction_is_searchable(ctxtop, tmp_path):
    log = Claude()
    log.user("Look.")
    log.run("cat access.log", FAILURE)
    log.compact("We looked.", 5000)
    log.reply("Going on.")
    path = log.write(tmp_path / "t.jsonl")
    (hit,) = ctxtop("search", "88421", "--session", path, "--json").json["hits"]
    assert (hit["text"], hit["left_at_call"]) == (FAILURE, 2)


def test_a_stored_slice_says_whether_the_window_has_it(ctxtop, session, project):
    (project / "a.txt").write_text("FAILED test_refund_rounding\n")
    (project / "b.txt").write_text("test_refund_rounding is flaky\n")
    ctxtop("index", ".")
    hits = ctxtop("search", "test_refund_rounding", "--session", session, "--json").json["hits"]
    found = {hit["source"]: hit["whereabouts"] for hit in hits}
    assert (found["a.txt"], found["b.txt"]) == ("in the window", "on disk only")


@pytest.mark.parametrize(
    ("command", "output", "stored"),
    [
        ("cat .env|sort", "A=hunter2", False),
        (f"echo {'a ' * 900}\ncat config/prod.env.bak", "A=hunter2", False),
        ("grep -rn A= .", "./src/a.py:1:A=1\n./.env:3:A=hunter2", False),
        ("grep -r process.env src # secrets", "src/a.js:hunter2", True),
    ],
)
def test_what_counts_as_the_text_of_a_credential_file(ctxtop, tmp_path, command, output, stored):
    log = Claude()
    log.user("Look.")
    log.run(command, output)
    ctxtop("index", "--session", log.write(tmp_path / "t.jsonl"))
    assert (ctxtop("search", "hunter2").code == 0) == stored


def test_indexing_a_session_stores_each_result_once_and_no_credentials(ctxtop, session):
    report = ctxtop("index", "--session", session, "--json").json
    assert [item["source"]["label"].partition("/")[2] for item in report["indexed"]] == [
        "2 Bash cat access.log",
        "6 Bash pytest",
    ]
    assert [each["reason"] for each in report["skipped"]] == ["credential file"]
    assert ctxtop("search", "hunter2").code == 1
    again = ctxtop("index", "--session", session, "--json").json
    assert {item["outcome"] for item in again["indexed"]} == {"unchanged"}
    (hit,) = ctxtop("search", "checkout_failed", "--session", session, "--json").json["hits"]
    assert (hit["source"].startswith("session-"), hit["whereabouts"]) == (True, "left at call 5")
    assert str(session) in ctxtop("purge", "--all", "--yes").out


def test_a_question_without_spaces_is_searched_by_its_pieces(ctxtop, project, tmp_path):
    log = Claude(cwd=project)
    log.user("请修改购物车的总价计算。")
    log.reply("今天的天气很好。")
    path = log.write(tmp_path / "s.jsonl")
    (hit,) = ctxtop("search", "购物车的总价是怎么计算的", "--session", path, "--json").json["hits"]
    assert "总价计算" in hit["text"]
    assert not ctxtop("search", "数据库的连接是怎么配置的", "--session", path, "--json").json["hits"]
