from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.model.records import USER, Block, Step
from ctxtop.core.session.window import changes_between

picks = st.integers(0, 1000)


@given(st.lists(st.tuples(picks, st.sampled_from(["add", "drop", "compact"]), picks), max_size=12))
def test_changes_lead_from_any_steps_window_to_any_others(moves):
    steps = [Step(None, [Block(USER, "first")])]
    for place, move, which in moves:
        parent = steps[place % len(steps)]
        window = parent.window()
        some = window[which % (len(window) + 1) :]
        if move == "compact":
            step = Step(None, some or parent.blocks.copy())
        else:
            step = parent.next(tuple(some[:1]) if move == "drop" else ())
        step.blocks.append(Block(USER, move))
        steps.append(step)
    for start in [None, *steps]:
        before = set(start.window() if start else ())
        for end in steps:
            changes = changes_between(start, end)
            assert before.isdisjoint(changes.entering)
            assert (before - set(changes.leaving)) | set(changes.entering) == set(end.window())
    assert changes_between(None, steps[0]).restarted
