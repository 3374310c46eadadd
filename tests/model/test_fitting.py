import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.model.fitting import (
    Estimate,
    absorb,
    enlarge,
    estimate_for,
    fit_reply,
    mark_measured,
    share_out,
)
from ctxtop.core.model.records import ASSISTANT, THINKING, TOOL_CALLS, TOOL_RESULTS, Block
from ctxtop.core.model.tokens.families import CLAUDE_3, GPT, Shape


def estimate(tokens, error=25, category=TOOL_RESULTS, **block):
    return Estimate(Block(category, "", **block), tokens, error, opaque=category is THINKING)


@given(st.integers(0, 10**7), st.lists(st.integers(0, 10**6), min_size=1))
def test_shares_are_exact_and_proportional(amount, weights):
    shares = share_out(amount, weights)
    assert sum(shares) == amount
    for share, weight in zip(shares, weights, strict=True):
        assert not any(weights) or abs(share - amount * weight / sum(weights)) <= 1


def test_no_weights_means_equal_shares():
    assert share_out(10, [0, 0]) == [5, 5]


def test_a_count_holds_only_for_its_own_tokenizer_and_framing_is_added():
    block = Block(TOOL_RESULTS, "", shape=Shape(400, 500, 900), counted=1000)
    assert estimate_for(block, GPT).tokens == 1000 + GPT.result_framing + 1
    assert estimate_for(block, CLAUDE_3).tokens < 200
    assert estimate_for(Block(TOOL_CALLS, "", usual_tokens=300), GPT).tokens == 300 + GPT.call_framing + 1
    assert estimate_for(Block(ASSISTANT, "", is_presumed=True), GPT).tokens == 0


@pytest.mark.parametrize(
    ("gap", "sizes", "rest"), [(50, [1040, 18], 0), (200, [1100, 33], 75), (-200, [900, 1], -93)]
)
def test_a_gap_moves_each_count_within_its_error_and_removes_none(gap, sizes, rest):
    estimates = [estimate(1000, 100), estimate(8)]
    assert (absorb(estimates, gap), [each.tokens for each in estimates]) == (rest, sizes)


def test_what_a_bounded_block_cannot_take_goes_to_the_others():
    estimates = [estimate(10, most_tokens=30), estimate(10, most_tokens=500)]
    assert (enlarge(estimates, 1000), [each.tokens for each in estimates]) == (490, [30, 500])
    estimates = [estimate(10, most_tokens=30), estimate(10)]
    assert (enlarge(estimates, 1000), [each.tokens for each in estimates]) == (0, [30, 990])


@pytest.mark.parametrize(("output", "sizes"), [(1000, [900, 100]), (180, [90, 90]), (20, [100, 100])])
def test_thinking_takes_what_a_reply_has_over_and_shares_what_it_lacks(output, sizes):
    reply = [estimate(100, category=THINKING), estimate(100, category=ASSISTANT)]
    fit_reply(reply, output)
    assert [each.tokens for each in reply] == sizes
    assert reply[0].opaque == (output == 20)


def test_a_reply_is_surer_than_its_thinking():
    reply = [estimate(100, category=THINKING), estimate(1000, category=ASSISTANT)]
    fit_reply(reply, 2000)
    assert [each.error for each in reply] == [104, 24]


@pytest.mark.parametrize(("sizes", "measured"), [([5, 95], [0, 1]), ([95, 5], [1, 0]), ([80, 20], [0, 0])])
def test_only_a_block_that_is_nearly_all_of_its_step_is_measured(sizes, measured):
    estimates, reply = list(map(estimate, sizes)), estimate(500)
    reply.in_reply = True
    mark_measured([reply, *estimates])
    assert [each.measured for each in estimates] == measured
