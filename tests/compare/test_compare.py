import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.compare.figures import estimate_median, sign_test
from ctxtop.core.api.compare import compare
from ctxtop.core.base import jobs as workers
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.views.compare import Axis
from tests.advice.sessions import Cached
from tests.builders import Claude, compact, definition, prose

EXTRA = definition("mcp__shop__find", 2000)


def run(calls, tools=(), uses="Bash", at_once=1, prompt="Go.", **options):
    claude = Cached(0, **options)
    claude.shape(prose(1000), [definition("Bash"), *tools])
    claude.user(prompt)
    for _ in range(calls - 1):
        for use in claude.reply(tools=[(uses, {"command": "ls"})] * at_once):
            claude.result(use, prose(100))
    claude.reply("Done.")
    return claude


@pytest.fixture
def compared(ctxtop, tmp_path):
    def both(a, b, *flags):
        for arm, runs in (("a", a), ("b", b)):
            for name, claude in runs.items():
                claude.write(tmp_path / arm / f"{name}.jsonl")
        return ctxtop("compare", tmp_path / "a", tmp_path / "b", "--json", *flags).json

    return both


def test_idle_definitions_get_the_whole_difference(ctxtop, tmp_path):
    a, b = run(6), run(6, [EXTRA])
    report = ctxtop("compare", a.write(tmp_path / "a.jsonl"), b.write(tmp_path / "b.jsonl"), "--json").json
    assert report["definition_tokens_per_call"] == pytest.approx(a.tokens(compact(EXTRA)), rel=0.02)
    for split in (report["cost_split"], report["input_split"]):
        assert split["definitions"] == pytest.approx(split["total"], rel=0.02)
    assert (report["added_tools"], report["never_used_added_share"]) == (["mcp__shop__find"], 1)
    assert report["changes"]["cost"]["relative"]["low"] is None


def test_a_known_effect_is_recovered_through_noise(compared, ctxtop, tmp_path):
    chance = random.Random(1)
    sizes = {f"task{place}": chance.randint(6, 20) for place in range(40)}
    a = {task: run(size + chance.randint(-1, 1)) for task, size in sizes.items()}
    b = {task: run(size + 3 + chance.randint(-1, 1), [EXTRA]) for task, size in sizes.items()}
    report = compared(a, b)
    calls, split = report["changes"]["calls"]["absolute"], report["cost_split"]
    assert 0 < calls["low"] <= 3 <= calls["high"]
    assert report["changes"]["cost"]["relative"]["low"] > 0.2
    written, read = 40 * 6.25, sum(len(each.prompts) - 1 for each in b.values()) * 0.5
    assert split["definitions"] * 1e6 == pytest.approx(
        b["task0"].tokens(compact(EXTRA)) * (written + read), rel=0.02
    )
    assert split["extra_calls"] > 0
    assert split["definitions"] + split["extra_calls"] + split["rest"] == pytest.approx(split["total"])
    changes = [each["changes"]["cost"]["relative"]["median"] for each in report["quartiles"]]
    assert changes[0] > changes[3]
    drawn = ctxtop("compare", tmp_path / "a", tmp_path / "b").out
    assert all(mark in drawn for mark in ("more on the median task", "●", "█"))


def test_equal_arms_show_no_effect(compared, ctxtop, tmp_path):
    chance = random.Random(2)
    sizes = [chance.randint(4, 14) for _ in range(40)]  # Each arm has the same runs, on other tasks.
    arms = ({f"task{place}": run(size) for place, size in enumerate(each)} for each in (sizes, sizes[::-1]))
    report = compared(*arms)
    assert all(c["relative"]["low"] <= 0 <= c["relative"]["high"] for c in report["changes"].values())
    assert (report["cost_split"]["definitions"], report["never_used_added_share"]) == (0, None)
    assert "No clear change" in ctxtop("compare", tmp_path / "a", tmp_path / "b").out


def test_tool_mix_and_parallel_calls(compared):
    a = {task: run(3, at_once=2) for task in "wxyz"}
    b = {task: run(3, [EXTRA], uses="mcp__shop__find" if task == "w" else "Bash") for task in "wxyz"}
    report = compared(a, b)
    assert (report["parallel_share"], report["never_used_added_share"]) == ([1, 0], 0.75)
    assert [tuple(each.values()) for each in report["tool_mix"]] == [
        ("Bash", 16, 6, False),
        ("mcp__shop__find", 0, 2, True),
    ]


def test_unrecorded_definitions_show_in_the_first_call(compared):
    a, b = Cached(5000), Cached(12_000)
    for claude in (a, b):
        claude.user("Go.")
        claude.reply("Done.")
    assert compared({"x": a}, {"x": b})["input_split"]["definitions"] == 7000


def test_sub_agents_count_towards_their_run(compared):
    b = {"x": run(2, uses="Agent"), "x/subagents/agent-1": run(5, id="1")}
    report = compared({"x": run(2)}, b)
    assert (report["tasks"][0]["b"]["calls"], report["unpaired"]) == (7, [])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("{}", "{}"),
        ("{}/logs/1", "{}/logs/2"),
        ("set/{}/1", "set/{}/2"),
        ("{}__k3J/s", "{}__9xQ/s"),
        ("1{}", "2{}"),
    ],
)
def test_layouts(compared, a, b):
    arms = ({layout.format(t): run(n, prompt=t) for t, n in (("x", 2), ("y", 5))} for layout in (a, b))
    assert [(task["a"]["calls"], task["b"]["calls"]) for task in compared(*arms)["tasks"]] == [(2, 2), (5, 5)]


def test_unpaired_runs_are_listed(compared, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/broken.jsonl").write_text("")
    silent = Claude()
    silent.user("Hello?")
    report = compared(
        {"x": run(2), "broken": run(2), "silent": run(2)}, {"x": run(2), "extra": run(2), "silent": silent}
    )
    assert report["pairs"] == 1
    assert sorted((each["arm"], each["task"]) for each in report["unpaired"]) == [
        ("A", "broken"),
        ("A", "silent"),
        ("B", "broken"),
        ("B", "extra"),
        ("B", "silent"),
    ]


def test_an_unpriced_model_is_compared_in_tokens(compared):
    report = compared({"x": run(2, model="homemade")}, {"x": run(4, model="homemade")})
    assert ("cost" in report["changes"], report["cost_split"]) == (False, None)
    assert report["changes"]["calls"]["relative"]["median"] == 1


def test_passes(compared, tmp_path):
    (tmp_path / "results.csv").write_text("task,a,b\nx,1,1\ny,1,0\nz,0,\n")
    runs = {task: run(2) for task in "xyz"}
    passes = compared(runs, runs, "--results", tmp_path / "results.csv")["passes"]
    assert passes == {"pairs": 2, "passed_a": 2, "passed_b": 1, "only_a": 1, "only_b": 0, "p_value": 1}


def test_workers_give_the_same_result_with_progress_and_can_be_cancelled(compared, tmp_path, monkeypatch):
    compared(*({f"t{place}": run(place + more) for place in range(2, 12)} for more in (0, 1)))
    arguments = (tmp_path / "a", tmp_path / "b")
    alone, seen = compare(*arguments), []
    monkeypatch.setattr(workers, "_WORTH_WORKERS", -1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    with ThreadPoolExecutor(1) as thread:  # As the app calls it.
        assert thread.submit(compare, *arguments, progress=seen.append).result() == alone
    assert [each.done for each in seen if each.total] == list(range(1, 11))
    seen.clear()
    with pytest.raises(Cancelled):
        compare(*arguments, progress=seen.append, cancelled=lambda: any(each.total for each in seen))


def test_the_interval_matches_the_published_ranks():
    assert estimate_median(range(1, 6)).low is None
    for count, ranks in ((6, (1, 6)), (20, (6, 15)), (100, (40, 61))):
        estimate = estimate_median(range(1, count + 1))
        assert (estimate.low, estimate.high) == ranks
    assert sign_test(1, 9) == pytest.approx(22 / 1024)


def test_equal_arms_raise_a_false_alarm_at_most_one_time_in_twenty():
    chance = random.Random(3)
    trials = (
        [chance.lognormvariate(0, 1) / chance.lognormvariate(0, 1) - 1 for _ in range(30)] for _ in range(600)
    )
    assert sum(estimate_median(trial).is_clear for trial in trials) <= 36


@given(st.lists(st.floats(-1, 1e4), min_size=1, max_size=30), st.integers(8, 40))
def test_any_estimate_fits_its_axis(values, width):
    estimate = estimate_median(values)
    line = Axis([estimate], width).interval(estimate)
    assert (len(line), line.count("●")) == (width, 1)
