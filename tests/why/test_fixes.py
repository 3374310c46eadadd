"""What `why` may claim of ctxtop's own index, and that the fixes it offers work."""

import random
import re
import shlex

import pytest

from ctxtop.core.search.store.writer import DISPOSABLE_VERSIONS
from tests.context_mode.handmade import make_store
from tests.why.transcript import Recording

WORDS = "load loaded loading retry retries cache cached max_tokens maxTokens walrus seal the".split()  # noqa: SIM905


@pytest.fixture
def why(ctxtop):
    return lambda *words: ctxtop("why", "--json", *words).json


def write_notes(ctxtop, project, chance):
    for number in range(14):
        lines = (" ".join(chance.choices(WORDS[number % 4 :: 2], k=3)) for _ in range(6))
        (project / f"{chance.choice(WORDS)}-{number}.txt").write_text("\n".join(lines) + f" only{number}\n")
    ctxtop("index", project)


def test_a_question_is_not_called_answered(ctxtop, why, project):
    for number in range(6):
        (project / f"{number}.md").write_text(f"Set the proxy timeout to {number} seconds.\n")
    ctxtop("index", project)
    for question in ("proxy timeout", "how do I lengthen the proxy timeout"):
        answer = why(question)
        assert (answer["reason"], answer["action"], "--word" in answer["fix"]) == (
            "answer_unknown",
            None,
            True,
        )
        (route,) = answer["routes"]
        assert len({hit["source"] for hit in route["hits"] + route["ranked_next"]}) == 6
    text = ctxtop("why", "how do I lengthen the proxy timeout").out
    assert text.startswith("? answer not known") and "stored nowhere: “lengthen”" in text
    assert why("proxy timeout", "--word", "seconds")["reason"] == "found"


@pytest.mark.parametrize("seed", range(3))
def test_a_fix_that_is_offered_returns_the_word(ctxtop, why, project, seed):
    chance = random.Random(seed)
    write_notes(ctxtop, project, chance)
    tried = 0
    for file in sorted(project.glob("*.txt"))[:8]:
        word = chance.choice(file.read_text().split())
        answer = why(" ".join(chance.sample(WORDS, 2)), "--word", word, "--file", file)
        if answer["stage"] == "found":
            continue
        tried += 1
        if answer["action"]:
            words = ["search", answer["action"]["query"]]
        else:
            words = shlex.split(re.search("`(.*)`", answer["fix"])[1])[1:]
        assert file.name in [hit["source"] for hit in ctxtop(*words, "--json").json["hits"]]
    assert tried


def test_context_mode_is_not_told_to_search_again_in_vain(why, tmp_path):
    store = make_store(tmp_path / "a.db", {"zoo": ["walrus"] * 4 + ["filler " * 200 + "seal"]})
    fixes = {
        route: why("walrus", "--word", "seal", "--store", store, "--route", route) for route in ("cli", "mcp")
    }
    assert (fixes["cli"]["action"], fixes["mcp"]["action"]["query"]) == (None, "seal")


@pytest.mark.parametrize("seed", range(3))
def test_no_step_fails_on_the_way_to_found(ctxtop, why, project, seed):
    write_notes(ctxtop, project, random.Random(seed))
    (project / "penguin.txt").write_text("translate it\n")
    ctxtop("index", project)
    for word in ("translated", "penguin", "loads", "retrying", "max-tokens", "caches"):
        answer = why(word)
        assert answer["stage"] == "found"
        assert all(step["passed"] for step in answer["routes"][0]["steps"]), word
    assert why("translated", "--file", "penguin.txt")["routes"][0]["steps"][0]["name"] == "file"


def test_a_version_that_was_evicted_is_named(ctxtop, why, project):
    notes = project / "notes.md"
    notes.write_text("a start\n")
    ctxtop("index", notes)
    for text in ["a walrus\n", *(f"{'x' * turn} seals\n" for turn in range(DISPOSABLE_VERSIONS + 1))]:
        assert "evicted" not in why("penguin")["cause"]
        notes.write_text(text)
        ctxtop("search", "anything")
    for scope in ([], ["--file", notes]):
        assert "evicted since, with 1 old version of notes.md" in why("walrus", *scope)["cause"]


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("chekout_faild", "checkout_failed"),
        ("cehckout_fialed", "checkout_failed"),
        ("checkoutfailed", "checkout_failed"),
        ("parseHtpRequst", "parsehttprequest"),
        ("config.max_retrys", "config.max_retries"),
        ("sael_upp", "seal_pup"),
        ("walrsu", "walrus"),
        ("order_88422", None),
        ("seel", None),
        ("chkot_faild", None),
    ],
)
def test_a_slip_gets_a_suggestion(ctxtop, why, project, indexed, typed, meant):
    (project / "a.txt").write_text(
        "checkout_failed parseHttpRequest(config.max_retries) walrus seal seal_pup order_88421\n"
    )
    if indexed:
        ctxtop("index", project)
    answer = why(typed)
    assert (answer["action"] and answer["action"]["query"]) == meant
    assert answer["reason"] == "typo" if meant else answer["stage"] == "absent"


def test_a_regex_is_recommended_only_if_it_matches(ctxtop, why, project):
    (project / "a.txt").write_text("walrus\n")
    ctxtop("index", project)
    assert ("which matches" in why(r"wal\w+")["fix"], "nothing either" in why(r"sea\w+")["fix"]) == (
        True,
        True,
    )


def test_a_file_that_cannot_be_indexed_is_not_offered(why, project):
    (project / "a.bin").write_bytes(bytes(range(256)) * 9 + b" walrus ")
    answer = why("walrus")
    assert ("a.bin" in answer["cause"], answer["action"]) == (True, None)


def test_an_agent_learns_that_private_sources_exist_and_not_their_names(ctxtop, home, project, monkeypatch):
    (project / "salaries.md").write_text("a walrus\n")
    ctxtop("index", "salaries.md")
    Recording(home / ".claude/projects" / re.sub(r"\W|_", "-", str(project)) / "own.jsonl", project)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "own")
    for words in (["search", "walrus"], ["why", "walrus"], ["why", "walrus", "--json"], ["why", "a penguin"]):
        result = ctxtop(*words)
        said = result.out + result.err
        assert "1 private source" in said and "salaries" not in said and "is empty" not in said
    assert ctxtop("why", "walrus").out == ctxtop("why", "seal").out.replace("seal", "walrus")
