import json
import os
import re
import subprocess
import sys
import time

import pytest

from ctxtop.core.agents.discovery import finding, shortlist
from ctxtop.core.agents.settings.stated_windows import record_window
from ctxtop.core.analysis.usage.readings import kept_readings
from ctxtop.core.api.session import open_session
from ctxtop.core.api.status import status, status_line
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.status import measuring, saved_status
from ctxtop.core.model.listing import Location
from ctxtop.core.session import resuming
from ctxtop.core.session.overrides import Override
from ctxtop.core.session.session import load_session
from tests.advice.sessions import grow, grow_to
from tests.builders import Claude, Codex, Pi, prose, short_session

SHARED = ("prompt_tokens", "window_tokens", "compacts_at_tokens", "calls_left", "calls_left_range", "verdict")


def told(path, window=200_000, **more):
    given = {"transcript_path": str(path), "context_window": {"context_window_size": window}, **more}
    return json.dumps(given).encode()


def assert_agrees(ctxtop, path):
    line, advice, report = (
        ctxtop(command, path, "--json").json for command in ("status", "advise", "report")
    )
    assert [line[key] for key in SHARED] == [advice[key] for key in SHARED]
    assert line["compactions"] == len(report["compactions"])
    # Reading on spares the tokenizer's load, so a step's tokens may be split a little differently.
    assert line["just_compacted"] or line["composition"] == pytest.approx(
        report["calls"][-1]["composition"], abs=0.005 * line["prompt_tokens"]
    )


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
def test_it_agrees_with_report_and_advise_however_the_file_grows(ctxtop, tmp_path, kind):
    builder = short_session(kind())
    path = builder.write(tmp_path / "s.jsonl")
    written = path.stat().st_size
    for place in range(5):
        builder.run("ls", prose(300 * place, place), text="Looking.", thinking=50)
    rest = grow(builder, 2).bytes()[written:]
    for start in range(0, len(rest), 4000):  # Mostly in the middle of a line.
        with path.open("ab") as file:
            file.write(rest[start : start + 4000])
        assert_agrees(ctxtop, path)


def test_compactions_rewinds_switches_and_rewrites(ctxtop, tmp_path):
    claude, path = grow(Claude(), 3), tmp_path / "s.jsonl"
    fork = claude.head, claude.prompt
    assert_agrees(ctxtop, grow(claude, 40).write(path))
    claude.head, claude.prompt = fork
    assert_agrees(ctxtop, grow(claude, 1).write(path))
    claude.compact(prose(500), 5000, trigger="manual")
    assert_agrees(ctxtop, claude.write(path))
    assert status(path, format="tokens").line.startswith("~")
    assert_agrees(ctxtop, grow(claude, 1).write(path))
    assert status(path).line.endswith(" · 1 compaction")
    claude.model = "claude-opus-5"
    assert_agrees(ctxtop, grow(claude, 1).write(path))
    assert_agrees(ctxtop, grow(Claude(9000), 40).write(path))


def test_changed_settings_are_noticed(tmp_path, home, monkeypatch):
    path = grow(Claude(model="claude-opus-4-5"), 2).write(tmp_path / "s.jsonl")
    assert status(path).compacts_at_tokens == 167_000
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"autoCompactWindow": 150000}')
    assert status(path).compacts_at_tokens == 117_000
    monkeypatch.setenv("DISABLE_AUTO_COMPACT", "1")
    assert status(path).compacts_at_tokens == 200_000


def test_the_agents_word_on_its_window_reaches_advise_too(ctxtop, tmp_path):
    path = grow(Claude(), 2).write(tmp_path / "s.jsonl")
    model = {"id": "us.anthropic.claude-opus-4-6-v1[1m]"}
    assert "/1M 1%" in status(agent_input=told(path, 1_000_000, model=model)).line
    assert ctxtop("advise", path, "--json").json["window_tokens"] == 1_000_000


def test_a_new_models_window_is_shown_at_once_and_not_given_to_the_old_one(tmp_path):
    path = grow(Claude(model="claude-opus-4-5"), 2).write(tmp_path / "s.jsonl")
    assert status(agent_input=told(path, 1_000_000, model={"id": "claude-opus-5"})).window_tokens == 1_000_000
    assert status(path).window_tokens == 200_000


def test_two_possible_sizes_are_named_and_raise_no_alarm(tmp_path):
    claude = grow_to(Claude(150_000), 165_000)
    for record in claude.records:
        record["version"] = "2.1.126"
    line = status(claude.write(tmp_path / "s.jsonl"), format="window,calls_left").line
    assert line == "1M? · window is 1M or 200K"


@pytest.mark.parametrize("flags", [(), ("--window", "272k")])
def test_fill_can_pass_the_window(ctxtop, tmp_path, flags):
    path = grow(Pi(360_990, model="gpt-5.6-sol"), 1, 10).write(tmp_path / "s.jsonl")
    line = ctxtop("status", path, *flags).out
    assert line.startswith("361K/272K 133%") and "past the trigger" in line


def test_a_fresh_fork_shows_the_window_that_it_inherits(tmp_path):
    parent = grow(Claude(), 3)
    for record in parent.records:
        record |= {"forkedFrom": {"sessionId": parent.id, "messageUuid": record["uuid"]}, "sessionId": "fork"}
    forked = status(parent.write(tmp_path / "fork.jsonl"))
    assert parent.prompts[-1] <= forked.prompt_tokens < parent.prompts[-1] + 100


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("model, quota", "Opus␛ · 5h 92% (resets in 30 min), 7d 41%"),
        ("cache cost", "cache 2m left · $1.23"),
        ("{percent} full | {effort.level}", "3% full | high"),
        ("{window} · vim: {vim.mode} · {input.version}", "200K · 2.1"),
        ("rate_limits.seven_day.used_percentage,compactions", "41.23"),
    ],
)
def test_formats(tmp_path, format, expected):
    path, now = grow(Claude(), 1).write(tmp_path / "s.jsonl"), time.time()
    quotas = {
        "five_hour": {"used_percentage": 92, "resets_at": now + 1830},
        "seven_day": {"used_percentage": 41.234},
    }
    more = {
        "rate_limits": quotas,
        "prompt_cache": {"expires_at": now + 170},
        "cost": {"total_cost_usd": 1.234},
    }
    given = told(path, model={"display_name": "Opus\x1b"}, effort={"level": "high"}, version="2.1", **more)
    assert status(agent_input=given, format=format).line == expected


@pytest.mark.parametrize("format", ["fill,qouta", "{qouta}", "%s!", ""])
def test_a_bad_format_lists_the_fields(tmp_path, format):
    with pytest.raises(CtxtopError, match="quota"):
        status(agent_input=told(tmp_path / "absent.jsonl"), format=format)


@pytest.mark.parametrize("given", [b"{", b"[1]", b"\xff"])
def test_bad_input_is_named(given):
    with pytest.raises(CtxtopError, match="Standard input"):
        status(agent_input=given)


def test_a_session_that_has_not_started(tmp_path):
    given = told(tmp_path / "absent.jsonl", rate_limits={"five_hour": {"used_percentage": 3}})
    assert status(agent_input=given).line == "no calls yet"
    assert status(agent_input=given, format="fill,verdict,quota").line == "no calls yet · 5h 3%"


@pytest.fixture
def full(tmp_path):
    """A session at a break, where compacting is plainly worth it."""
    claude = grow_to(Claude(model="claude-opus-4-5"), 160_000)
    claude.reply("Done.")
    return claude.write(tmp_path / "full.jsonl")


def printed(path, *flags, **variables):
    command = [sys.executable, "-m", "ctxtop", "status", *flags]
    given = b"" if flags else told(path)
    return subprocess.check_output(command, input=given, env=os.environ | variables).decode().rstrip("\n")


def test_the_verdict_leads_and_has_colour_only_where_that_is_drawn(full, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert re.match(r"\x1b\[1;3[13]mCompact now: [^·]+\x1b\[0m · 16", printed(full))
    assert printed(full, NO_COLOR="1").startswith("Compact now: ")
    assert printed(full, str(full)).startswith("Compact now: ")
    assert status(agent_input=told(full)).line.startswith("Compact now: ")


def test_carrying_on_is_not_said(tmp_path):
    path = grow(Claude(), 2).write(tmp_path / "s.jsonl")
    assert printed(path).startswith("6.5K/200K") and "Carry" not in printed(path)
    assert status(path).verdict == "carry_on"


def test_fields_are_dropped_from_the_end_to_fit(full):
    line = status_line(agent_input=told(full))
    whole = line.text()
    for columns in range(15, len(whole) + 10):
        fitted = line.text(columns)
        assert len(fitted) <= columns - 4 and whole.startswith(fitted)
    assert line.text(len(whole) + 4) == whole
    assert status_line(full, format="fill,largest,verdict").text(30).endswith("% · Compact now")
    assert printed(full, COLUMNS="60", NO_COLOR="1") == line.text(60) != whole


def test_quota_readings_are_kept_for_usage_even_before_the_first_call(tmp_path):
    quotas = {
        "five_hour": {"used_percentage": 61, "resets_at": 2e9},
        "seven_day": {"used_percentage": 38},
        "spend_limit": {"used_percentage": 5},
    }
    status(agent_input=told(tmp_path / "absent.jsonl", rate_limits=quotas))
    kept = [reading[1:4] for reading in kept_readings()["claude-code"]]
    assert kept == [(300, 61, 2e9), (10_080, 38, None)]


def test_among_many_sessions_the_newest_is_found_again_from_a_shortlist(home, project, monkeypatch):
    monkeypatch.setattr(shortlist, "FEW_SESSIONS", 1)
    monkeypatch.setattr(shortlist, "_CLOCK_SLACK_SECONDS", 0)
    searches = []
    search = finding._files
    monkeypatch.setattr(finding, "_files", lambda *given: searches.append(given) or search(*given))

    def write(name, tokens, seconds_ahead):
        claude = grow(Claude(tokens, cwd=project), 1)
        for record in claude.records:
            record["sessionId"] = name
        path = claude.write(home / f".claude/projects/shop/{name}.jsonl")
        moment = time.time() + seconds_ahead
        os.utime(path, (moment, moment))
        return path

    def size():
        return round(status(project=project).prompt_tokens, -4)

    write("old", 10_000, -200)
    write("new", 20_000, -100)
    assert (size(), size(), len(searches)) == (20_000, 20_000, 1)
    write("old", 30_000, 5)
    assert (size(), len(searches)) == (30_000, 1)
    added = write("added", 40_000, 10)
    os.utime(added.parent, (time.time() + 10,) * 2)  # The system's own stamp may lag behind the clock.
    assert (size(), len(searches)) == (40_000, 2)


def modules_of_status(path, *flags):
    code = "import sys; from ctxtop.cli.main import main; main(); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code, "status", *flags], input=told(path))
    line, modules = printed.decode().splitlines()
    assert "/200K" in line
    return set(modules.split())


def test_later_runs_import_nothing_heavy(tmp_path):
    claude, path = grow(Claude(), 2), tmp_path / "s.jsonl"
    modules_of_status(claude.write(path))
    heavy = {"rich", "genai_prices", "tiktoken", "dataclasses", "shutil"}
    assert modules_of_status(grow(claude, 1).write(path)) & {*heavy, "argparse"} == set()
    assert modules_of_status(path, "--format", "fill") & {*heavy, "msgspec", "inspect"} == set()


def test_an_unchanged_session_still_follows_the_clock_and_the_agent(tmp_path, monkeypatch, resumes):
    claude = grow_to(Claude(model="claude-opus-5"), 150_000)
    path, start = claude.write(tmp_path / "s.jsonl"), claude.clock.timestamp() + 260

    def line(seconds, **more):
        monkeypatch.setattr(time, "time", lambda: start + seconds)
        given = told(path, 1_000_000, **more)
        found = status(agent_input=given, format="cache,verdict,reason")
        assert found == status(load_session(Location(path)), agent_input=given, format="cache,verdict,reason")
        return found.line

    assert line(0).startswith("cache 40s left")
    assert line(30).startswith("cache 10s left")
    assert line(45).startswith("cache cold")
    assert line(50, prompt_cache={"expires_at": start + 200}).startswith("cache 2m left")
    assert len(resumes) == 1
    line(61)
    assert len(resumes) == 2


def test_an_unchanged_session_still_follows_overrides_and_stated_windows(tmp_path, home):
    path = grow(Claude(), 2).write(tmp_path / "s.jsonl")
    assert status(path).window_tokens == 200_000
    record_window(str(path), "claude-opus-4-6", 1_000_000)
    assert status(path).window_tokens == 1_000_000
    listed = status(path, format="cost").line
    (home / "ctxtop/models.toml").write_text('["*"]\nwindow = 300_000\ninput = 0\noutput = 0\ncache_read = 0')
    assert status(path, format="window,cost").line.startswith("300K · $")
    assert listed != status(path, format="cost").line == status(open_session(path), format="cost").line
    assert status(path, given=Override(window=250_000)).window_tokens == 250_000


def test_the_persons_window_wins_over_that_of_a_model_just_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXTOP_WINDOW", "300k")
    path = grow(Claude(model="claude-opus-4-5"), 2).write(tmp_path / "s.jsonl")
    assert status(agent_input=told(path, 1_000_000, model={"id": "claude-opus-5"})).window_tokens == 300_000


@pytest.fixture
def resumes(monkeypatch):
    places = []
    monkeypatch.setattr(
        measuring, "resume_session", lambda *given: places.append(given) or resuming.resume_session(*given)
    )
    return places


@pytest.fixture
def whole_reads(monkeypatch):
    reads = []
    monkeypatch.setattr(resuming, "load_session", lambda place: reads.append(place) or load_session(place))
    return reads


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
def test_growth_is_followed_and_priced_without_reading_the_session_again(tmp_path, whole_reads, kind):
    builder, path = grow(kind(), 140, 20), tmp_path / "s.jsonl"
    builder.write(path)
    for calls in (0, 1, 0, 7):
        if calls:
            grow(builder, calls).write(path)
        fields = "fill,largest,calls_left,verdict,cost"
        assert status(path, format=fields).line == status(load_session(Location(path)), format=fields).line
    assert "$" in status(path, format="cost").line
    assert len(whole_reads) == 1


def test_a_slow_session_that_cannot_be_resumed_is_read_once_for_each_change(
    tmp_path, whole_reads, monkeypatch
):
    monkeypatch.setattr(saved_status, "_SLOW_SECONDS", -1)
    monkeypatch.setattr(resuming, "save_session", lambda session: b"")
    claude, path = grow(Claude(), 3), tmp_path / "s.jsonl"
    assert status(claude.write(path)) == status(path)
    assert status(grow(claude, 1).write(path)).prompt_tokens == claude.prompts[-1]
    assert len(whole_reads) == 2


def test_what_is_kept_holds_no_text_and_may_be_damaged(tmp_path, home):
    path = short_session(Claude()).write(tmp_path / "s.jsonl")
    first = status(path)
    kept = home / "ctxtop/cache.db"
    whole = kept.read_bytes()
    assert not any(word in whole for word in (b"checkout", b"access.log", b"refund"))
    for damage in (b"", b"[1]", whole[:99], whole[:-9], whole.replace(b"claude", b"Claude")):
        kept.write_bytes(damage)
        assert status(path) == first
