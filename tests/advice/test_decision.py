import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from ctxtop.core.analysis.advice.advice import cost_curves, return_costs
from ctxtop.core.analysis.advice.decision import Situation, Verdict, decide
from ctxtop.core.views.verdict import cache_countdown, figures, headline, reason, short_reason

# Prices are in input tokens: 0.1 to read, 2 to write for an hour, 5 for output.
LARGE = Situation(
    tokens=300_000,
    after_tokens=50_000,
    kept_tokens=30_000,
    fresh_tokens=31_000,
    reread_tokens=10_000,
    read_price=0.1,
    write_price=2,
    calls=100,
    cache_expires_at=1000,
)
REREADING = 2 * 10_000 + 0.1 * 50_000
SAVING = 0.1 * 240_000 - 0.3 * (0.1 * 60_000 + 5 * 300)

SITUATIONS = st.builds(
    lambda **fields: Situation(**fields),
    tokens=st.integers(1, 1_000_000),
    after_tokens=st.integers(0, 200_000),
    kept_tokens=st.integers(0, 60_000),
    write_price=st.sampled_from([1, 1.25, 2]),
    miss_share=st.floats(0, 0.5),
    calls=st.integers(1, 5000),
    headroom_tokens=st.none() | st.integers(0, 900_000),
    growth_tokens=st.integers(0, 20_000),
    task_tokens=st.integers(0, 200_000),
    moment=st.sampled_from(["working", "waiting", "failing", "committed"]),
    cache_expires_at=st.none() | st.just(1000),
)


def test_the_costs_by_hand():
    warm, cold = decide(LARGE, 999), decide(LARGE, 1000)
    assert warm.saving_per_call == pytest.approx(SAVING)
    assert warm.cost == pytest.approx(0.1 * 300_000 + 5 * 4000 + 1.9 * 20_000 + REREADING)
    assert cold.cost == pytest.approx(300_000 + 5 * 4000 + 1.9 * 50_000 + REREADING - 1.9 * 300_000)
    assert (warm.pays_after_calls, cold.pays_after_calls, warm.expected_calls) == (6, 1, 25)
    assert astuple(return_costs(LARGE, is_cold=False)) == pytest.approx(
        (1.9 * 300_000, 50_000 + 1.9 * 50_000 + REREADING, 1.9 * 31_000 + 20_000 + 3100)
    )


@pytest.mark.parametrize(
    ("changes", "verdict", "cause"),
    [
        ({}, "compact_now", "saving"),
        ({"moment": "working"}, "compact_at_next_break", "saving"),
        ({"moment": "failing"}, "compact_at_next_break", "saving"),
        ({"tokens": 140_000}, "compact_now", "saving"),
        ({"tokens": 140_000, "calls": 20}, "carry_on", "too_few_calls"),
        ({"tokens": 140_000, "calls": 20, "miss_share": 0.1}, "compact_now", "saving"),
        ({"tokens": 140_000, "calls": 20, "tier_after": 0.5}, "compact_now", "saving"),
        ({"tokens": 140_000, "headroom_tokens": 35_000}, "carry_on", "trigger_first"),
        ({"tokens": 140_000, "headroom_tokens": 35_000, "task_tokens": 80_000}, "compact_now", "trigger"),
        ({"tokens": 140_000, "headroom_tokens": 25_000}, "compact_now", "trigger"),
        ({"tokens": 140_000, "headroom_tokens": 3500, "growth_tokens": 100}, "compact_now", "trigger"),
        ({"tokens": 140_000, "headroom_tokens": 60_000, "growth_tokens": 3000}, "compact_now", "trigger"),
        (
            {"tokens": 70_000, "headroom_tokens": 90_000, "growth_tokens": 40_000},
            "carry_on",
            "little_to_free",
        ),
        ({"tokens": 55_000, "headroom_tokens": 0}, "carry_on", "little_to_free"),
        ({"tokens": 85_000, "miss_share": 0.5}, "carry_on", "little_to_free"),
        ({"tokens": 122_000, "calls": 5000, "summary_tokens": 20_000}, "carry_on", "too_few_calls"),
    ],
)
def test_each_rule(changes, verdict, cause):
    decision = decide(LARGE._replace(**changes))
    assert (decision.verdict, decision.cause) == (verdict, cause)


@given(SITUATIONS, st.sampled_from([None, 0, 2000]))
def test_the_verdict_agrees_with_the_figures_shown_beside_it(situation, now):
    decision = decide(situation, now)
    if decision.cause == "saving":
        assert decision.pays_after_calls <= decision.expected_calls
    if decision.cause in ("too_few_calls", "trigger_first"):
        assert decision.pays_after_calls >= decision.expected_calls
    if pays := decision.pays_after_calls:
        carry_on, compact = astuple(cost_curves(decision, min(pays, 500)))
        assert pays > 500 or compact[-1] <= carry_on[-1] + 1e-6
    assert len(short_reason(decision)) <= 40
    assert reason(decision, now).endswith(".")
    assert "→" in figures(decision)


@given(SITUATIONS, st.integers(0, 500_000))
def test_away_from_the_trigger_a_larger_prompt_never_lowers_the_verdict(situation, more):
    smaller = situation._replace(headroom_tokens=None)
    if decide(smaller).verdict is not Verdict.CARRY_ON:
        assert decide(smaller.with_tokens(smaller.tokens + more)).verdict is decide(smaller).verdict


def test_the_headline_gives_the_reason_and_the_share_of_a_whole_call():
    decision = decide(LARGE._replace(moment="tests_passed"))
    assert decision.saving_share == pytest.approx(SAVING / (0.1 * 300_000 + 2 * 1000 + 5 * 500))
    assert headline(decision) == "Good moment to compact: tests passed. 300K → 50K, each call 63% cheaper."
    assert headline(decision, 50) == "Tests passed: each call 63% cheaper."
    assert headline(decide(LARGE._replace(tokens=60_000))) == ""


def test_an_alarm_needs_a_saving_that_matters():
    nearly_full = LARGE._replace(tokens=75_000, headroom_tokens=0)
    assert (decide(nearly_full).verdict, decide(nearly_full).urgency) == ("compact_now", 1)
    assert decide(LARGE).urgency == 2


@given(SITUATIONS, st.integers(0, 50_000))
def test_once_the_next_task_does_not_fit_less_room_never_takes_the_warning_back(situation, more):
    if decide(situation).cause == "trigger":
        assert decide(situation.with_tokens(situation.tokens + more)).cause == "trigger"


@pytest.mark.parametrize("growth", [500, 1000, 15_000])
def test_a_large_window_is_not_told_to_carry_on_again_as_it_fills(growth):
    start = LARGE._replace(read_price=0.05, headroom_tokens=67_000, growth_tokens=growth)
    verdicts = {decide(start.with_tokens(tokens)).verdict for tokens in range(220_000, 367_000, 1000)}
    assert verdicts == {Verdict.COMPACT_NOW}


def test_the_countdown_rounds_down():
    assert [cache_countdown(at, 100) for at in (None, 100, 159.5, 279, 3700, 86_500)] == [
        "",
        "cold",
        "59s left",
        "2m left",
        "60m left",
        "up to 24h",
    ]
