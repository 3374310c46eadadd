import pytest

from ctxtop.core.model.records import Category
from ctxtop.core.model.tokens.counting import Basis
from tests.builders import Claude, Codex, labels, prose, short_session


def test_a_lone_result_is_measured_and_parallel_ones_are_estimated(tmp_path):
    log = Claude()
    log.user("Look.")
    log.run("cat a", prose(2000))
    for use in log.reply(tools=[("Bash", {"command": name}) for name in ("b", "c")]):
        log.result(use, prose(700))
    log.reply("Done.")
    ledger = log.load(tmp_path).ledger
    lone, *parallel = (block for block in ledger.window(3) if block.category is Category.TOOL_RESULTS)
    assert ledger.window(3)[lone] == pytest.approx(12 + log.tokens(prose(2000)), abs=2)
    assert ledger.basis(lone, log.model) is Basis.MEASURED
    assert {ledger.basis(block, log.model) for block in parallel} == {Basis.ESTIMATED}


def test_growth_beyond_the_counters_error_is_unexplained_until_it_leaves(tmp_path):
    log = short_session(Codex())
    log.run("ls", prose(1000))
    log.prompt += 4000
    log.reply("Hm.")
    log.prompt -= 4000
    log.user("Again.")
    log.reply("Fine.")
    *_, spike, after = log.load(tmp_path).ledger.entries
    assert spike.composition[Category.UNEXPLAINED] == pytest.approx(4000, abs=60)
    assert (after.composition[Category.UNEXPLAINED], after.shortfall) == (0, 0)


def test_an_unrecorded_fall_is_flagged_and_taken_from_the_oldest_results(tmp_path):
    log = short_session(Claude())
    log.prompt -= 1500
    log.user("Again.")
    log.reply("Fine.")
    session = log.load(tmp_path)
    entry = session.ledger.entries[-1]
    assert entry.shortfall == pytest.approx(1500, abs=30)
    assert [block.label for block in entry.resized] == ["Bash cat access.log"]
    assert "Again." in labels(session, 4)
    assert session.reader.compactions == []


def test_a_new_tokenizer_resizes_the_whole_window(tmp_path):
    log = short_session(Claude())
    ratio = Claude(model="claude-opus-4-8").tokens(prose(2000, 1)) / log.tokens(prose(2000, 1))
    log.model, log.prompt = "claude-opus-4-8", round(log.prompt * ratio)
    log.user("Again.")
    log.reply("Fine.")
    *_, before, after = log.load(tmp_path).ledger.entries
    results = Category.TOOL_RESULTS
    assert ratio > 1.2
    assert after.composition[results] == pytest.approx(before.composition[results] * ratio, rel=0.02)
    assert (after.composition[Category.UNEXPLAINED], after.left) == (0, {})


def test_an_unknown_tokenizer_is_learnt_from_the_session(tmp_path):
    log = Claude(model="other-1")
    log.tokens = lambda text: round(1.6 * Claude(model="other-1").tokens(text))
    log.user("Look.")
    for seed in range(5):
        log.run("cat a", prose(1000, seed))
    entries = log.load(tmp_path).ledger.entries
    assert entries[1].composition[Category.UNEXPLAINED] == entries[-1].composition[Category.UNEXPLAINED]


def test_stays_and_the_biggest_step(tmp_path):
    log = short_session(Claude())
    log.compact("Short.", 5000)
    log.run("ls", prose(300))
    session = log.load(tmp_path)
    ledger = session.ledger
    big = ledger.biggest_step.biggest_arrival
    assert (ledger.biggest_step.number, big.label) == (2, "Bash cat access.log")
    assert ledger.lifetimes()[big][:2] == (2, 4)
    arrived, gone = ledger.coming(session.reader.tip, session.model)
    assert ([block.label for block in arrived], gone) == (["Bash ls", "Bash ls"], [])


def test_a_long_unbroken_session_is_freed_without_recursion(tmp_path):
    log = Claude()
    for _ in range(3000):
        log.user("a")
        log.reply("b")
    ledger = log.load(tmp_path).ledger
    assert len(ledger.window(1500)) == 3000
