import random
import shlex
from datetime import date, timedelta

import pytest

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.history import ranking
from ctxtop.core.search.history.search import HistoryFilter, search_history
from ctxtop.core.search.matcher import Query
from tests.builders import Claude, Codex, prose
from tests.search.history.test_search import find, put


def id_of(age):
    return f"{age:08}-0000-4000-8000-000000000000"


@pytest.fixture
def write(project, home):
    """Writes a session that is older the higher its `age` is."""

    def write(age, prompt="Carry on.", reply="Done.", output="", title=""):
        log = Claude(cwd=project, id=id_of(age))
        log.user(f"{prompt} (take {age})")
        if output:
            log.run("make", f"{output}\n(take {age})")
        log.reply(f"{reply} (take {age})")
        if title:
            log.records.append({"type": "custom-title", "customTitle": title, "sessionId": log.id})
        return put(log, home / f".claude/projects/shop/{log.id}.jsonl", age)

    return write


def ages(query, limit=10, **only):
    history = search_history(Query(query), None, limit, only=HistoryFilter(**only))
    return [int(session.hits[0].session[:8]) for session in history.sessions]


def test_a_prompt_comes_before_a_newer_reply_and_both_before_newer_tool_output(write):
    for age in range(25):
        write(age, output="opening the ngrok tunnel")
    write(25, reply="The ngrok tunnel is up.")
    write(26, prompt="Open a tunnel with ngrok.")
    assert ages("ngrok tunnel", 3) == [26, 25, 0]


def test_the_words_may_be_spread_over_a_conversation_and_some_may_be_misremembered(write):
    write(0, prompt="Fix the invoice layout.")
    write(1, prompt="The webhook never arrives.", reply="I opened an NgrokTunnel.")
    (found,) = find("tunnel for invoice webhooks").sessions
    assert (found.hits[0].session, found.hits[0].role, found.lacks) == (id_of(1), "user", ("invoice",))


def test_a_title_finds_its_session(write):
    write(0, reply=f"{prose(300)} It is the billing rewrite.")
    write(1, prompt="Begin with the models.", title="Billing rewrite")
    best = find("billing rewrite").hits[0]
    assert (best.session, best.match) == (id_of(1), "name")
    assert best.text.startswith("Begin with the models.")


def test_a_pasted_error_is_not_crowded_out_by_talk_that_has_its_words(write):
    for age in range(12):
        write(age, prompt="Push these refs.", reply="One test failed.")
    write(12, output="error: failed to push some refs to origin")
    assert ages("failed to push some refs", 2) == [0, 12]


def test_a_word_that_only_a_tool_printed_outweighs_common_talk(write):
    for age in range(12):
        write(age, prompt="Which port has postgres?")
    write(12, output="postgres: connect ECONNREFUSED on port 5432")
    assert ages("ECONNREFUSED postgres port", 2) == [12, 0]


def test_words_without_spaces_are_found_in_prompts_first(write):
    write(0, output="支付回调超时")
    write(1, prompt="请检查支付回调为什么失败")
    assert ages("支付回调") == [1, 0]
    assert ages("支付回调失败了") == [1]


@pytest.mark.parametrize("seed", range(4))
def test_neither_the_limit_nor_the_cache_changes_a_rank(write, seed):
    chance = random.Random(seed)
    words = ["ngrok", "tunnel", "webhook", "invoice", "stripe", "retry", "queue", "\n" + prose(600) + "\n"]
    for age in range(24):
        write(age, *(" ".join(chance.choices(words, k=size)) for size in (1, 2, 6)))
    query = " ".join(chance.sample(words[:-1], seed + 1))
    every = [hit.address for hit in find(query, limit=200).hits]
    assert len(every) > 5
    for limit in (1, 2, 5, 13, 30):
        some = find(query, limit=limit)
        assert [hit.address for hit in some.hits] == every[:limit]
        assert some.more == (len(every) > limit)


def test_a_session_is_counted_once_and_again_when_it_changes(write, monkeypatch):
    write(0, output="ngrok")
    write(1, output="ngrok")
    assert ages("ngrok") == [0, 1]
    with monkeypatch.context() as patch:
        patch.delattr(ranking, "load_session")
        assert ages("ngrok") == [0, 1]
    write(1, prompt="Start ngrok.")
    assert ages("ngrok") == [1, 0]


@pytest.mark.parametrize(("speaker", "age"), [("tool", 0), ("assistant", 1), ("user", 2)])
def test_a_speaker_filter_leaves_the_others_out(write, speaker, age):
    write(0, output="ngrok")
    write(1, reply="ngrok")
    write(2, prompt="ngrok")
    assert ages("ngrok", speaker=speaker) == [age]


def test_dates_go_by_when_the_words_were_written(project, home):
    log = Claude(cwd=project, id=id_of(0))
    for day, word in ((10, "ngrok"), (20, "stripe")):
        start = len(log.records)
        log.user(f"Start {word}.")
        log.reply("Done.")
        for record in log.records[start:]:
            record["timestamp"] = f"2026-03-{day}T12:00:00Z"
    put(log, home / f".claude/projects/shop/{log.id}.jsonl")
    day = find("ngrok").hits[0].time.astimezone().date()
    assert ages("ngrok", since=day, until=day) == ages("stripe", since=day + timedelta(1)) == [0]
    assert ages("ngrok", since=day + timedelta(1)) == ages("stripe", until=day) == []


def test_the_command_filters_by_agent_and_says_how_to_resume(ctxtop, write, project, home, tmp_path):
    write(0, prompt="Start ngrok.")
    folder = tmp_path / "it's elsewhere"
    folder.mkdir()
    log = Codex(cwd=folder, id=id_of(1))
    log.user("Stop ngrok.")
    log.reply("Done.")
    put(log, home / f".codex/sessions/2026/01/01/rollout-2026-01-01T10-00-00-{log.id}.jsonl")
    (hit,) = ctxtop("search", "ngrok", "--all", "--agent", "codex", "--json").json["hits"]
    assert shlex.split(hit["resume"]) == ["cd", str(folder), "&&", "codex", "resume", id_of(1)]
    assert f"Resume: claude --resume {id_of(0)}" in ctxtop("search", "ngrok", "--sessions").out
    assert "with --agent codex" in ctxtop("search", "ngrok", "--sessions", "--agent", "codex").err


def test_the_headline_is_a_total_only_when_it_is_one(ctxtop, write):
    for age in range(3):
        write(age, prompt="Start ngrok.")
    write(3)
    assert "the best 1 session, and more match" in ctxtop("search", "ngrok", "--all", "--limit", "1").out
    assert "found in 3 sessions (searched 4 " in ctxtop("search", "ngrok", "--all", "--limit", "3").out


@pytest.mark.parametrize(
    "only", [{"agent": "emacs"}, {"speaker": "me"}, {"since": date(2026, 2, 1), "until": date(2026, 1, 1)}]
)
def test_a_filter_that_can_match_nothing_is_refused(only):
    with pytest.raises(CtxtopError):
        HistoryFilter(**only)


def test_a_filter_needs_sessions(ctxtop):
    assert "go with --sessions" in ctxtop("search", "ngrok", "--speaker", "user").err
