from ctxtop.core.model.fitting import Estimate
from ctxtop.core.model.records import TOOL_RESULTS, Block
from ctxtop.core.session.window import Window


def test_a_block_that_shrinks_is_no_longer_measured_and_one_that_then_leaves_has_only_left():
    window, block = Window(), Block(TOOL_RESULTS, "result")
    window.admit([Estimate(block, 100, 0, measured=True)])
    window.start_call()
    window.resize(block, 60)
    assert (window.resized, window.measured, window.total) == ({block: 60}, set(), 60)
    assert window.shrink([block], 500) == 60
    assert (window.resized, list(window.left), window.total) == ({}, [block], 0)
