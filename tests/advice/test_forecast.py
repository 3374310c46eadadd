import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.advice.pace import calls_left
from ctxtop.core.analysis.advice.situation import forecast_at, size_after
from ctxtop.core.api.top import outlook
from ctxtop.core.session.overrides import NO_OVERRIDES
from tests.advice.sessions import grow, grow_to, read
from tests.builders import Claude, prose


def test_small_files_come_back_after_a_compaction_and_large_ones_do_not(tmp_path):
    def after(words):
        claude = grow_to(Claude(), 60_000)
        for place in range(6):
            read(claude, f"{place}.py", words, place)
        claude.reply("Seen.")
        return size_after(claude.load(tmp_path), len(claude.prompts)), claude.tokens(prose(words))

    (small, each), (large, _) = after(2000), after(6000)
    assert large == pytest.approx(5000 + 4000 + 1000, abs=100)  # The prefix, a summary and reminders.
    assert small - large == pytest.approx(5 * each, rel=0.05)


def test_forecasts_use_nothing_from_later_calls(tmp_path):
    claude = grow(Claude(), 12)
    early = claude.load(tmp_path / "early")
    grow_to(claude, 230_000, 9000)
    claude.compact(prose(900), 5000)
    late = grow(claude, 3).load(tmp_path / "late")
    for number in range(1, 13):
        assert forecast_at(early, number, NO_OVERRIDES) == forecast_at(late, number, NO_OVERRIDES)
        assert outlook(early, number).situation == outlook(late, number).situation


@pytest.mark.parametrize("words", [300, 2000, 9000])
def test_even_growth_gets_a_narrow_range_that_holds(tmp_path, words):
    claude = grow_to(Claude(), 167_000, words)
    session, last = claude.load(tmp_path), len(claude.prompts)
    for number in range(10, last - 3):
        left = forecast_at(session, number, NO_OVERRIDES).calls_left
        assert left.low <= last - number <= left.high
    left = forecast_at(session, last // 2 + 2, NO_OVERRIDES).calls_left
    assert left.high <= 2 * left.low + 2


@given(st.integers(0, 10**6), st.lists(st.integers(-50_000, 200_000), max_size=60), st.integers(0, 10**5))
def test_a_range_is_in_order(headroom, growths, doubtful):
    left = calls_left(headroom, growths, doubtful)
    assert 0 <= left.low <= left.likely <= left.high
    assert (left.high == 0) == (headroom == 0)
