import json
import subprocess
import sys

import pytest

from ctxtop.core.analysis.advice.forecast import forecast_now
from ctxtop.core.integrations.status import settle
from ctxtop.core.integrations.status.line import status_of
from ctxtop.core.model.records import Location
from ctxtop.core.session.session import load_session
from tests.advice.sessions import grow
from tests.builders import Claude, Codex, Pi, prose, short_session

SHARED = ("prompt_tokens", "window_tokens", "compacts_at_tokens", "calls_left", "calls_left_range")
HEAVY = "{'msgspec', 'rich', 'textual', 'genai_prices', 'tiktoken', 'dataclasses'}"


@pytest.fixture
def full_reads(monkeypatch):
    reads = []
    monkeypatch.setattr(settle, "load_session", lambda place: reads.append(place) or load_session(place))
    return reads


def as_status_line(path, window):
    """Runs the command as Claude Code does, and says on stderr which heavy modules it imported."""
    code = (
        "import sys; from ctxtop.cli.main import main; main(['status']);"
        f"print(sorted({HEAVY} & set(sys.modules)), file=sys.stderr)"
    )
    told = json.dumps({"transcript_path": str(path), "context_window": {"context_window_size": window}})
    return subprocess.run([sys.executable, "-c", code], input=told, capture_output=True, text=True)


def assert_agrees(path):
    status, session = status_of(str(path)), load_session(Location(path))
    forecast, composition = forecast_now(session), session.ledger.entries[-1].composition
    assert status[:4] == (forecast.prompt_tokens, *forecast.limits[:2], forecast.calls_left)
    assert forecast.just_compacted or status.largest_category == max(composition, key=composition.get)


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
def test_it_agrees_with_advise(ctxtop, tmp_path, kind):
    builder = short_session(kind())
    for _ in range(3):
        path = grow(builder, 2).write(tmp_path / "s.jsonl")
        status, advice = (ctxtop(command, path, "--json").json for command in ("status", "advise"))
        assert [status[key] for key in SHARED] == [advice[key] for key in SHARED]


def test_growth_is_followed_without_reading_the_session_again(tmp_path, full_reads):
    claude, path = Claude(), tmp_path / "s.jsonl"
    claude.user("Go.")
    claude.run("make", prose(20_000))
    claude.reply("Done.")
    written = claude.write(path).stat().st_size
    assert_agrees(path)
    for place in range(8):
        claude.run("ls", prose(300 * place, place), text="Looking.", thinking=50)
    rest = claude.bytes()[written:]
    for start in range(0, len(rest), 1500):  # Mostly in the middle of a line.
        with path.open("ab") as file:
            file.write(rest[start : start + 1500])
        assert_agrees(path)
    assert len(full_reads) == 1


def test_compactions_rewinds_switches_and_rewrites(tmp_path):
    claude, path = grow(Claude(), 3), tmp_path / "s.jsonl"
    fork = claude.head, claude.prompt
    assert_agrees(grow(claude, 20).write(path))
    claude.head, claude.prompt = fork
    assert_agrees(grow(claude, 1).write(path))
    claude.compact(prose(500), 5000, trigger="manual")
    assert_agrees(claude.write(path))
    assert_agrees(grow(claude, 1).write(path))
    claude.model = "claude-opus-5"
    assert_agrees(grow(claude, 1).write(path))
    assert_agrees(grow(Claude(9000), 40).write(path))


def test_changed_settings_are_noticed(tmp_path, home, monkeypatch):
    path = str(grow(Claude(), 2).write(tmp_path / "s.jsonl"))
    assert status_of(path).compacts_at_tokens == 167_000
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"autoCompactWindow": 150000}')
    assert status_of(path).compacts_at_tokens == 117_000
    monkeypatch.setenv("DISABLE_AUTO_COMPACT", "1")
    assert "full in" in str(status_of(path))


def test_the_status_line_gives_the_window_to_advise_too(ctxtop, tmp_path):
    claude = grow(Claude(), 2)
    path = claude.write(tmp_path / "s.jsonl")
    assert "/1M 1% · unrecorded prefix" in as_status_line(path, 1_000_000).stdout
    assert ctxtop("advise", path, "--json").json["window_tokens"] == 1_000_000
    grow(claude, 1).write(path)
    assert as_status_line(path, 1_000_000).stderr == "[]\n"


def test_a_session_that_has_not_started(tmp_path):
    assert as_status_line(tmp_path / "absent.jsonl", 200_000).stdout == "no calls yet\n"


def test_notes_hold_no_text_and_may_be_damaged(tmp_path, home):
    path = short_session(Claude()).write(tmp_path / "s.jsonl")
    first = status_of(str(path))
    (note,) = (home / "ctxtop/status").iterdir()
    assert not any(word in note.read_text() for word in ("checkout", "access.log", "refund"))
    for damage in ("", "[1]", '{"version": 0}'):
        note.write_text(damage)
        assert status_of(str(path)) == first
