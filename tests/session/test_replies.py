"""How the reconciler sizes a reply, and when it takes thinking to have left."""

import pytest

from ctxtop.core.model.records import Category
from ctxtop.core.model.tokens.counting import Basis
from tests.builders import Claude, Codex, prose
from tests.session.logs import closed, set_output


def test_output_sizes_a_reply_and_hidden_thinking_gets_the_rest(tmp_path):
    log = Claude()
    log.user("Look.")
    log.run("ls", prose(500), text=prose(100), thinking=900)
    log.reply("Done.")
    ledger = log.load(tmp_path).ledger
    sizes = ledger.entry(2).composition
    assert sizes[Category.THINKING] == pytest.approx(900, rel=0.05)
    assert sizes[Category.TOOL_RESULTS] == pytest.approx(12 + log.tokens(prose(500)), rel=0.05)


def test_a_reply_of_one_block_is_measured_by_its_output(tmp_path):
    log = Claude()
    log.user("Explain.")
    log.reply(prose(800))
    log.user(prose(800, 1))
    log.reply("Fine.")
    session = log.load(tmp_path)
    (reply,) = session.ledger.entry(1).call.reply
    assert session.ledger.window(2)[reply] == pytest.approx(log.tokens(prose(800)), abs=10)
    assert session.ledger.basis(reply, log.model) is Basis.MEASURED


@pytest.mark.parametrize("share", [0.01, 0.5, 3])
def test_an_output_that_cannot_be_the_replys_size_is_not_used(tmp_path, share):
    log = Claude()
    log.user("Explain.")
    log.reply(prose(900))
    set_output(log, round(log.tokens(prose(900)) * share))
    entry = closed(log, tmp_path)
    assert entry.composition[Category.ASSISTANT] == pytest.approx(log.tokens(prose(900)), rel=0.03)
    assert (entry.composition[Category.UNEXPLAINED], entry.shortfall) == (0, 0)


@pytest.mark.parametrize(("text", "signature", "most"), [("Now the files.", "", 28), ("", "c2ln" * 100, 201)])
def test_thinking_takes_no_more_than_its_record_allows(tmp_path, text, signature, most):
    log = Claude()
    log.user("Look.")
    log.run("ls", prose(50), thinking=19_000)
    set_output(log, 1)
    log.records[1]["message"]["content"][0].update(thinking=text, signature=signature)
    log.reply("Done.")
    sizes = log.load(tmp_path).ledger.entry(2).composition
    assert sizes[Category.THINKING] == most
    assert sizes[Category.UNEXPLAINED] == pytest.approx(19_000 - most, abs=30)


@pytest.mark.parametrize(("lost", "kept"), [(3000, 2000), (5000, 0)])
def test_thinking_that_is_not_sent_back_in_mid_turn_leaves(tmp_path, lost, kept):
    log = Codex()
    log.user("Look.")
    log.run("ls", prose(6000), thinking=2000)
    log.run("pwd", prose(20), thinking=3000)
    log.prompt -= lost
    log.reply("Done.")
    *_, before, entry = log.load(tmp_path).ledger.entries
    assert (entry.composition[Category.THINKING], entry.shortfall) == (pytest.approx(kept, rel=0.06), 0)
    assert entry.composition[Category.TOOL_RESULTS] > before.composition[Category.TOOL_RESULTS]
    assert entry.dropped_thinking == pytest.approx(2000 - kept, rel=0.06)


def test_a_fall_of_another_size_leaves_thinking_alone(tmp_path):
    log = Claude()
    log.user("Look.")
    log.run("ls", prose(6000), thinking=2000)
    log.run("pwd", prose(20), thinking=3000)
    log.prompt -= 4000
    log.reply("Done.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert entry.shortfall == pytest.approx(4000, abs=30)
    assert entry.composition[Category.THINKING] == pytest.approx(5000, rel=0.03)


@pytest.mark.parametrize(
    ("model", "thinking", "change", "stays"),
    [
        ("claude-opus-4-6", 2000, -800, True),
        ("claude-opus-4-6", 2000, -1200, False),
        ("claude-opus-4-6", 20, 0, True),
        ("claude-sonnet-4-5", 20, 0, False),
        ("claude-sonnet-4-5", 2000, -800, False),
        ("claude-sonnet-4-5", 2000, 800, False),
    ],
)
def test_at_a_prompt_the_models_habit_decides_doubtful_thinking(tmp_path, model, thinking, change, stays):
    log = Claude(model=model)
    log.user("Look.")
    log.run("ls", prose(3000), thinking=thinking)
    log.reply("Done.")
    log.prompt += change
    assert bool(closed(log, tmp_path).composition[Category.THINKING]) == stays


def test_dropped_thinking_is_counted_afresh_after_a_compaction(tmp_path):
    log = Claude(model="claude-sonnet-4-5")
    log.user("Look.")
    log.run("ls", "a", thinking=2000)
    log.reply("Done.")
    log.prompt -= 2000
    assert closed(log, tmp_path).dropped_thinking == pytest.approx(2000, abs=30)
    log.compact("So far.", 5000)
    assert closed(log, tmp_path).dropped_thinking == 0


def test_a_step_adds_up_whatever_is_left_over_once_thinking_has_gone(tmp_path):
    for extra in range(0, 300, 20):
        log = Codex()
        log.user("Look.")
        log.reply("Done.", thinking=2000)
        log.prompt += extra - 2000
        entry = closed(log, tmp_path)
        assert sum(entry.composition.values()) == entry.prompt_tokens
