"""The limits of the reconciler's rules, on calls that are made by hand and so need no reader."""

import pytest

from ctxtop.core.model.fitting import estimate_for
from ctxtop.core.model.records import (
    ASSISTANT,
    THINKING,
    TOOL_RESULTS,
    USER,
    Block,
    Call,
    Category,
    Prefix,
    Step,
    Usage,
)
from ctxtop.core.model.tokens.families import family_of, shape_of
from ctxtop.core.session.reconciler import Reconciler
from tests.builders import prose

UNEXPLAINED, UNRECORDED = Category.UNEXPLAINED, Category.UNRECORDED_PREFIX
OLD_CLAUDE, NEW_CLAUDE = "claude-opus-4-6", "claude-opus-4-8"


def text(category, words, **fields):
    return Block(category, "Text", shape_of(prose(words)), **fields)


class Calls:
    def __init__(self, model=OLD_CLAUDE, complete=True):
        self.model, self.prefix = model, Prefix(complete=complete)
        self.reconciler, self.step, self.prompt = Reconciler(), Step(None, []), 0
        self.window = self.reconciler.window

    def size(self, block):
        return estimate_for(block, family_of(self.model)).tokens

    def make(self, *blocks, change=0, drops=(), reply=(), usage=None, **fields):
        """A call whose prompt has grown by the estimates of `blocks`, and by `change`."""
        self.step = self.step.next(drops)
        self.step.blocks += blocks
        self.prompt += sum(map(self.size, blocks)) + change
        usage = Usage(self.prompt, **(usage or {}))
        call = Call(self.model, "", usage, self.prefix, self.step, list(reply), **fields)
        entry = self.reconciler.settle(call, 1)
        assert sum(entry.composition.values()) == usage.prompt
        return entry

    def start_afresh(self):
        self.step, self.prompt = Step(None, []), 0


def test_a_result_that_is_dropped_on_record_is_no_shortfall_and_no_thinking():
    calls, first, second = Calls(), text(TOOL_RESULTS, 500), text(TOOL_RESULTS, 500)
    calls.make(first, second)
    entry = calls.make(drops=(second,), change=-calls.size(second))
    assert (list(entry.left), entry.shortfall, entry.dropped_thinking) == ([second], 0, 0)


def test_falls_come_out_of_a_result_with_no_text_before_any_other():
    calls, hidden = Calls(), text(TOOL_RESULTS, 1, opaque=True)
    calls.make(text(TOOL_RESULTS, 900))
    calls.make(hidden, text(TOOL_RESULTS, 900), change=2000)
    for _ in range(2):
        entry = calls.make(change=-700)
        assert (list(entry.resized), entry.shortfall) == ([hidden], 0)
    assert calls.make(text(TOOL_RESULTS, 900), change=-50).resized == {}


@pytest.mark.parametrize(("fall", "shortfall"), [(20, 0), (30, 30)])
def test_a_fall_of_mere_framing_is_not_flagged(fall, shortfall):
    calls = Calls()
    calls.make(text(TOOL_RESULTS, 900))
    assert calls.make(change=-fall).shortfall == shortfall


def test_a_surplus_goes_to_a_recorded_block_up_to_its_bound_and_then_to_a_presumed_one():
    calls, bounded = Calls(), text(Category.SUMMARY, 1, opaque=True, most_tokens=500)
    presumed = Block(Category.INSTRUCTIONS, "Usually sent", is_presumed=True)
    entry = calls.make(presumed, bounded, change=800 - calls.size(bounded))
    assert (entry.entered, calls.window.measured) == ({presumed: 300, bounded: 500}, set())


def test_output_that_is_never_sent_back_is_no_part_of_the_reply():
    calls, thinking = Calls(), Block(THINKING, "Hidden", opaque=True)
    calls.make(text(USER, 10), reply=[thinking], usage={"output": 1000, "discarded": 400})
    assert calls.make(thinking, text(TOOL_RESULTS, 9000), change=599).entered[thinking] == 600


@pytest.mark.parametrize(("tokens", "fall", "stays"), [(20, 15, True), (3000, 2850, False)])
def test_a_replys_thinking_leaves_only_by_a_clear_fall_of_about_its_size(tokens, fall, stays):
    calls, (earlier, thinking) = Calls(), (Block(THINKING, "Hidden", opaque=True) for _ in range(2))
    calls.make(text(USER, 10))
    if not stays:
        calls.make(earlier, change=9000)
    calls.make(reply=[thinking], usage={"output": tokens})
    entry = calls.make(thinking, text(USER, 10), change=tokens - 1 - fall)
    assert (thinking in entry.entered, entry.shortfall) == (stays, 0)


def test_a_prompt_that_the_reader_counted_stands_without_usage():
    calls = Calls()
    entry = calls.make(text(USER, 900), change=60, usage={"reported": False}, own_count=1)
    assert entry.prompt_tokens == calls.prompt


def test_usage_corrects_what_was_only_counted_once_and_brings_back_nothing_that_left():
    calls, gone, kept = Calls(complete=False), text(TOOL_RESULTS, 500), text(TOOL_RESULTS, 500)
    calls.make(gone, kept, usage={"reported": False})
    calls.prefix = Prefix(complete=True)
    entry = calls.make(drops=(gone,), change=5000)
    assert [block.category for block in calls.window.sizes] == [TOOL_RESULTS, UNEXPLAINED]
    assert entry.composition[TOOL_RESULTS] == calls.size(kept)
    assert calls.make(text(USER, 10), change=10).resized == {}


def test_only_the_prefix_takes_what_counting_missed():
    calls, gone = Calls(complete=False), text(TOOL_RESULTS, 500)
    calls.make(gone, text(USER, 10), usage={"reported": False})
    calls.make(drops=(gone,), change=5000)
    assert calls.reconciler.textless == []


def test_a_restart_gives_the_prefix_no_more_than_any_prefix_has():
    calls = Calls(complete=False)
    calls.make(text(USER, 10), change=50_000)
    sizes = calls.make(change=25_000, resumed=True).composition
    assert (sizes[UNRECORDED], sizes[UNEXPLAINED]) == (60_000, 15_000)


@pytest.mark.parametrize(("fresh", "prefix", "shortfall"), [(14_000, 10_000, 0), (2000, 2000, 3000)])
def test_a_fresh_window_never_grows_a_measured_prefix_and_explains_half_a_fall(fresh, prefix, shortfall):
    calls = Calls(complete=False)
    calls.make(change=10_000)
    calls.start_afresh()
    entry = calls.make(change=fresh, usage={"cache_read": fresh})
    assert (entry.composition[UNRECORDED], entry.shortfall) == (prefix, shortfall)


def test_a_prefix_that_has_left_stays_out_until_a_fresh_window():
    calls, result = Calls(complete=False), text(ASSISTANT, 10)
    calls.make(text(USER, 900), result, change=5000)
    calls.make(change=-5000)
    assert calls.reconciler.unrecorded not in calls.reconciler.next_window(
        calls.step, calls.prefix, calls.model
    )
    assert calls.make(drops=(result,), change=4000).composition[UNRECORDED] == 0


def test_the_next_window_keeps_what_two_prefixes_share_and_lists_nothing_unsized():
    calls, (shared, old, new) = Calls(), (text(Category.SYSTEM, 100) for _ in range(3))
    calls.prefix = Prefix((shared, old), complete=True)
    calls.make(change=2 * calls.size(shared) + 20)
    tip = Step(calls.step, [Block(Category.INSTRUCTIONS, "Usually sent", is_presumed=True)], 9)
    window = calls.reconciler.next_window(tip, Prefix((shared, new)), calls.model)
    assert list(window.items()) == [(new, calls.size(new)), (shared, calls.size(shared) + 10)]


@pytest.mark.parametrize(("category", "change"), [(USER, 200), (TOOL_RESULTS, -700)])
def test_only_results_of_about_the_expected_size_teach_a_tokenizer(category, change):
    calls = Calls("other-1")
    calls.make(text(category, 1000), change=change)
    assert calls.reconciler.factor == 1


@pytest.mark.parametrize(("before", "after"), [(OLD_CLAUDE, NEW_CLAUDE), (NEW_CLAUDE, OLD_CLAUDE)])
def test_a_new_tokenizer_leaves_a_blank_block_about_as_it_was(before, after):
    calls, blank = Calls(before), Block(TOOL_RESULTS, "Blank", shape_of(" "))
    size = calls.make(blank).entered[blank]
    calls.model = after
    calls.make(change=5000)
    assert size <= calls.window.sizes[blank] <= size + 1


@pytest.mark.parametrize(("share", "is_explained"), [(0.15, True), (0.6, False)])
def test_sizes_for_a_new_tokenizer_move_only_within_its_error(share, is_explained):
    calls, result = Calls(), text(TOOL_RESULTS, 5000)
    calls.make(result)
    calls.model = NEW_CLAUDE
    entry = calls.make(change=round(calls.size(result) * (1 + share)) - calls.prompt)
    assert (entry.composition[UNEXPLAINED] == 0) == is_explained


def test_a_block_that_left_before_a_new_tokenizer_is_sized_anew_when_it_comes_back():
    calls, result = Calls(), text(TOOL_RESULTS, 5000)
    calls.make(result)
    calls.start_afresh()
    calls.make(text(USER, 10))
    calls.start_afresh()
    calls.model = NEW_CLAUDE
    assert calls.make(result).entered == {result: calls.size(result)}


def test_an_unrecorded_prefix_takes_a_first_calls_surplus_before_other_opaque_blocks():
    calls = Calls(complete=False)
    assert calls.make(text(Category.IMAGES, 1, opaque=True), change=9000).composition[UNRECORDED] == 9000


def test_history_that_goes_missing_in_mid_session_is_no_prefix():
    calls = Calls(complete=False)
    calls.make(change=5000)
    sizes = calls.make(change=90_000, after_gap=True).composition
    assert (sizes[UNRECORDED], sizes[UNEXPLAINED]) == (5000, 90_000)
