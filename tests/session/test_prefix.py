"""How the reconciler sizes a prefix that the agent does not record."""

import pytest

from ctxtop.core.model.records import Category
from ctxtop.core.model.tokens.counting import Basis
from tests.builders import Claude, prose, short_session
from tests.session.logs import closed


def test_a_smaller_fresh_window_shrinks_the_unrecorded_prefix(tmp_path):
    log = short_session(Claude(prefix=20_000))
    log.compact(prose(3000), 18_000)
    log.reply("On.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert (entry.composition[Category.UNRECORDED_PREFIX], entry.shortfall) == (
        pytest.approx(18_000, abs=400),
        0,
    )


@pytest.mark.parametrize(("change", "prefix"), [({"version": "2.1.71"}, 9000), ({}, 5000)])
def test_an_unrecorded_prefix_grows_only_when_the_agent_starts_again(tmp_path, change, prefix):
    log = short_session(Claude())
    log.user("Again.")
    log.prompt += 4000
    log.reply("Fine.", **change)
    sizes = log.load(tmp_path).ledger.entries[-1].composition
    assert sizes[Category.UNRECORDED_PREFIX] == pytest.approx(prefix, abs=30)


def test_a_file_that_starts_in_mid_session_keeps_a_prefix(tmp_path):
    log = short_session(Claude(prefix=110_000))
    log.records[0]["parentUuid"] = "in-another-file"
    log.compact(prose(500), 45_000)
    log.reply("On.")
    first, *_, after = log.load(tmp_path).ledger.entries
    assert first.composition[Category.UNRECORDED_PREFIX] == 30_000
    assert first.composition[Category.UNEXPLAINED] == pytest.approx(80_000, abs=5)
    assert after.composition[Category.UNRECORDED_PREFIX] == after.call.usage.cache_read
    assert after.composition[Category.UNEXPLAINED] == 0


def test_a_large_prefix_is_all_prefix_when_no_history_is_missing(tmp_path):
    entry = short_session(Claude(prefix=110_000)).load(tmp_path).ledger.entry(1)
    assert entry.prefix_tokens == pytest.approx(110_000, abs=5)


def test_the_providers_word_that_the_tools_changed_resizes_an_unrecorded_prefix(tmp_path):
    log = short_session(Claude())
    log.prompt += 4000
    log.reply("Fine.")
    log.records[-1]["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    assert log.load(tmp_path).ledger.entries[-1].prefix_tokens == pytest.approx(9000, abs=30)


def test_a_restart_leaves_a_recorded_prefix_alone(tmp_path):
    log = Claude(prefix=0)
    log.shape(prose(2000, 1), [])
    short_session(log).prompt += 4000
    log.reply("Fine.", version="2.1.71")
    sizes = log.load(tmp_path).ledger.entries[-1].composition
    assert (sizes[Category.UNRECORDED_PREFIX], sizes[Category.UNEXPLAINED]) == (
        0,
        pytest.approx(4000, abs=30),
    )


def test_a_gap_before_a_small_first_call_is_all_prefix(tmp_path):
    log = short_session(Claude(prefix=20_000))
    log.records[0]["parentUuid"] = "in-another-file"
    assert log.load(tmp_path).ledger.entry(1).prefix_tokens == pytest.approx(20_000, abs=5)


def test_a_new_tokenizer_leaves_nothing_measured_and_scales_an_unrecorded_prefix(tmp_path):
    log = short_session(Claude())
    log.model, log.prompt = "claude-opus-4-8", round(log.prompt * 1.6)
    log.reply("Fine.")
    session = log.load(tmp_path)
    assert session.ledger.basis(session.tool_runs()[0].results[0], log.model) is Basis.ESTIMATED
    assert session.ledger.entries[-1].prefix_tokens == pytest.approx(8000, rel=0.05)


def test_a_restart_with_a_cold_cache_still_resizes_the_prefix_but_not_for_noise(tmp_path):
    for extra, prefix in ((4000, 9000), (15, 5000)):
        log = short_session(Claude())
        log.user("Again.")
        log.prompt += extra
        log.reply("Fine.", version="2.1.71")
        log.records[-1]["message"]["usage"] = {"input_tokens": log.prompts[-1]}
        assert log.load(tmp_path).ledger.entries[-1].prefix_tokens == pytest.approx(prefix, abs=8)


def test_a_prefix_that_was_taken_to_have_left_is_back_in_a_fresh_window(tmp_path):
    log = Claude()
    log.user(prose(1000))
    log.reply("Read.")
    log.prompt = 900
    log.reply("Hm.")
    log.compact("So far.", 5000)
    assert closed(log, tmp_path).composition[Category.UNEXPLAINED] == 0
    assert log.load(tmp_path).ledger.entries[-1].prefix_tokens == pytest.approx(5000, abs=30)
