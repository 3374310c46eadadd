import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ctxtop as package
from ctxtop.core.analysis.usage import readings
from ctxtop.core.api.usage import By, meters, prompt_points
from ctxtop.core.views.usage import meter_words
from tests.advice.sessions import Cached
from tests.builders import Codex, prose

RESET = datetime(2026, 9, 1, 5, tzinfo=UTC).timestamp()
ELSEWHERE = "Elsewhere: no local call explains it"


def call(codex, used, resets_at=RESET, minutes=300, name="primary"):
    """One call, after which the meter shows `used`."""
    (use,) = codex.reply(tools=[("exec_command", {"cmd": "make"})])
    window = {"used_percent": used, "window_minutes": minutes, "resets_at": resets_at}
    codex.records[-1]["payload"]["rate_limits"] = {name: window}
    codex.result(use, prose(20))


def metered(levels, **options):
    codex = Codex(**options)
    codex.user("Build it.")
    for used in levels:
        call(codex, used)
    return codex


def filed(home, codex):
    return codex.write(home / f".codex/sessions/2026/09/01/rollout-2026-09-01T00-00-00-{codex.id}.jsonl")


def points(quota):
    return {group.label: group.points for group in quota.groups}


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 100), min_size=1, max_size=12), st.sampled_from(By))
def test_the_rows_add_up_to_the_meters_movement(tmp_path, levels, by):
    (quota,) = package.usage(metered(levels).load(tmp_path), by=by).quota
    assert quota.moved_points == max(levels) - levels[0]
    assert sum(group.points for group in quota.groups) == pytest.approx(quota.moved_points)
    assert all(group.points >= 0 for group in quota.groups)


def test_a_prompt_takes_what_the_meter_moved_while_it_ran(tmp_path):
    codex = metered([10, 11, 12])
    codex.user("Now test it.")
    for used in range(13, 19):
        call(codex, used)
    assert prompt_points(codex.load(tmp_path)) == (300, pytest.approx({1: 2, 2: 6}))


def test_a_jump_that_the_calls_cannot_explain_has_its_own_row(tmp_path):
    codex = metered([10, 11, 12, 13, 14])
    codex.clock += timedelta(hours=1)
    call(codex, 45)
    (quota,) = package.usage(codex.load(tmp_path)).quota
    assert (quota.moved_points, points(quota)[ELSEWHERE]) == (35, pytest.approx(30, abs=0.2))


def test_a_meter_that_is_refreshed_only_between_turns_is_still_ours(tmp_path):
    (quota,) = package.usage(metered([3] * 8 + [9] * 8 + [16]).load(tmp_path)).quota
    assert (quota.moved_points, ELSEWHERE in points(quota)) == (13, False)


def test_a_reset_is_no_movement_and_a_window_is_known_by_its_length(tmp_path):
    codex = metered([90, 95])
    call(codex, 1, RESET + 18_000, name="secondary")
    call(codex, 3, RESET + 18_007, name="secondary")
    call(codex, 50, RESET, minutes=10_080)
    quotas = package.usage(codex.load(tmp_path)).quota
    assert [(quota.window_minutes, quota.moved_points, quota.windows) for quota in quotas] == [
        (300, 7, 2),
        (10_080, 0, 1),
    ]


def test_sessions_that_run_together_share_the_movement(home):
    one = metered([10, 12, 14, 16], id="a" * 8)
    other = metered([10, 11, 13, 15], id="b" * 8, prefix=5001)
    path = filed(home, one)
    filed(home, other)
    (quota,) = package.usage(path, by="session").quota
    assert quota.moved_points == 6
    assert list(points(quota).values()) == pytest.approx([3, 3], abs=0.01)
    assert quota.groups[-1].label == "Other sessions on this machine"


def test_claude_codes_readings_are_kept_shared_out_and_shown(ctxtop, home, project):
    claude = Cached(cwd=project)
    claude.clock = datetime.now(UTC) - timedelta(minutes=1)
    resets_at = time.time() + 3600
    claude.user("Build it.")
    for used in (23.5, 25, 27.5):
        claude.run("make", prose(500))
        readings.keep_reading("claude-code", 300, used, resets_at, claude.clock.timestamp())
        readings.keep_reading("claude-code", 10_080, 41, resets_at, claude.clock.timestamp())
    readings.keep_reading("claude-code", 300, 20, resets_at)  # From a session that has been idle.
    path = claude.write(home / ".claude/projects/p" / f"{claude.id}.jsonl")
    for words in ((), (path,)):
        hours, week = ctxtop("usage", *words, "--json").json["quota"]
        assert (hours["agent"], hours["moved_points"], week["moved_points"]) == ("claude-code", 4, 0)
        assert sum(group["points"] for group in hours["groups"]) == pytest.approx(4)
        assert ELSEWHERE not in [group["label"] for group in hours["groups"]]
    assert meter_words(meters(package.open_session(path))) == "5 hours 28% · week 41%"


def test_a_window_that_has_ended_is_not_shown_as_the_meter(tmp_path):
    codex = metered([100])
    call(codex, 64, time.time() + 3600, minutes=10_080)
    assert meter_words(meters(codex.load(tmp_path)), short=True) == "7d 64%"


@pytest.mark.parametrize("damage", [{"resets_at": RESET * 1000}, {"resets_at": 1e300}, {"used": 1e300}])
def test_a_reading_that_no_meter_could_show_is_left_out(ctxtop, home, damage):
    codex = metered([10, 12, 15])
    call(codex, **{"used": 16} | damage)
    done = ctxtop("usage", filed(home, codex))
    assert (done.code, "last seen at 15%" in " ".join(done.out.split())) == (0, True)
