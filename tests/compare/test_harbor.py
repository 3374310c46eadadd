import json

import pytest

from tests.agents.test_atif import Atif
from tests.compare.test_compare import run


def trial(job, task, calls, reward=None, id="k3J9x"):
    folder = job / f"{task[:32]}__{id}"
    log = Atif(model="claude-sonnet-4-6")
    log.add("user", "The same words open every task.")
    for _ in range(calls):
        log.reply("Working.", "ok")
    log.save(folder / "agent/trajectory.json")
    log.save(folder / "agent/trajectory.summarization-1-summary.json")
    verdict = None if reward is None else {"rewards": {"reward": reward}}
    (folder / "result.json").write_text(json.dumps({"task_name": task, "verifier_result": verdict}))
    (job / "result.json").write_text('{"n_total_trials": 9}')
    return folder


@pytest.fixture
def compared(ctxtop, tmp_path):
    return lambda: ctxtop("compare", tmp_path / "a", tmp_path / "b", "--json").json


def calls(report):
    return [(task["task"][-1], task["a"]["calls"], task["b"]["calls"]) for task in report["tasks"]]


def test_trials_pair_by_their_whole_task_name_and_bring_their_results(compared, tmp_path):
    for end, (a, b), rewards in (("x", (2, 3), (1, 0)), ("y", (5, 4), (1.0, 1)), ("z", (1, 1), (0.5, None))):
        trial(tmp_path / "a", "long-" * 8 + end, a, rewards[0], id=f"a{end}")
        trial(tmp_path / "b", "long-" * 8 + end, b, rewards[1], id=f"b{end}")
    report = compared()
    assert (calls(report), report["unpaired"]) == ([("x", 2, 3), ("y", 5, 4), ("z", 1, 1)], [])
    assert report["passes"] == {
        "pairs": 2,
        "passed_a": 2,
        "passed_b": 1,
        "only_a": 1,
        "only_b": 0,
        "p_value": 1,
    }
    assert report["changes"]["cost"]["pairs"] == 3


def test_attempts_at_one_task_are_averaged(compared, ctxtop, tmp_path):
    for id, count, reward in (("1", 2, 1), ("2", 3, 0)):
        trial(tmp_path / "a", "x", count, reward, id)
        trial(tmp_path / "b", "x", count * 2, 1, id)
    trial(tmp_path / "b", "x", 9, 1, "3")
    report = compared()
    assert (calls(report), report["passes"]["passed_a"], report["passes"]["only_b"]) == (
        [("x", 2.5, 5)],
        0.5,
        1,
    )
    assert [(each["arm"], each["why"]) for each in report["unpaired"]] == [
        ("B", "the other arm has fewer attempts")
    ]
    assert "0.5 of 1" in ctxtop("compare", tmp_path / "a", tmp_path / "b").out


def test_the_agents_own_transcript_is_used_once_and_a_trial_without_any_is_listed(compared, tmp_path):
    for arm in "ab":
        run(4).write(trial(tmp_path / arm, "x", 4) / "agent/sessions/projects/-app/s.jsonl")
    (trial(tmp_path / "a", "y", 1) / "agent/trajectory.json").unlink()
    report = compared()
    assert (calls(report), report["tool_mix"][0]["name"]) == ([("x", 4, 4)], "Bash")
    assert [each["why"] for each in report["unpaired"]] == ["the trial has no transcript"]
