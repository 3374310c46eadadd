import pytest

from ctxtop.core.api.install import savings
from ctxtop.core.integrations.hook import compaction
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import parse_time
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.session.session import load_session
from tests.builders import Claude, definition, prose


@pytest.fixture
def session(project):
    session = Claude(cwd=project)
    session.shape(prose(50), [definition("mcp__ctxtop__search"), definition("Bash")])
    session.user("Find the failed checkout. Never touch the migrations folder.")
    return session


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.jsonl"


@pytest.fixture
def reads(session, read, path):
    """The model reads a file, through the hook."""

    def run(file):
        (use,) = session.reply(tools=[("Read", {"file_path": str(file)})])
        session.result(use, read(file, tool_use_id=use[0], transcript_path=str(path)) or file.read_text())

    return run


@pytest.fixture
def saving(session, path):
    return lambda: savings(load_session(Location(session.write(path))))


def test_a_source_counts_once_however_often_it_was_stored(session, reads, saving, log, call):
    reads(log)
    for _ in range(2):
        (use,) = session.reply(tools=[("mcp__ctxtop__index", {"path": "access.log"})])
        session.result(use, call("index", path="access.log"))
    session.reply("Done")
    (source,) = saving().sources
    tokens = estimate_tokens(log.read_text(), session.model)
    assert (source.label, source.times_indexed) == ("access.log", 3)
    assert (source.amount.tokens, source.amount.carried) == (tokens, tokens * 3)


def test_slices_and_definitions_are_subtracted(session, reads, saving, log, call):
    reads(log)
    (use,) = session.reply(tools=[("mcp__ctxtop__search", {"query": "checkout_failed"})])
    found = call("search", query="checkout_failed")
    session.result(use, found)
    session.run("ls", prose(3000))
    session.reply("Done")
    result = saving()
    assert session.tokens(found) < result.returned.tokens < 600
    assert result.definitions.carried == result.definitions.tokens * 4 > 0
    assert (
        result.net.carried == result.kept_out.carried - result.returned.carried - result.definitions.carried
    )
    assert result.lookup_calls == 1


def test_reading_the_file_anyway_undoes_the_saving(session, reads, saving, log):
    reads(log)
    reads(log)
    session.reply("Done")
    result = saving()
    assert result.returned.tokens == pytest.approx(result.kept_out.tokens, rel=0.15)


def test_repeating_a_command_undoes_the_saving(session, shell, saving, log, path):
    for _ in range(2):
        (use,) = session.reply(tools=[("Bash", {"command": "make"})])
        output = log.read_text()
        session.result(use, shell("make", output, tool_use_id=use[0], transcript_path=str(path)) or output)
    session.reply("Done")
    result = saving()
    assert result.returned.tokens > 0.85 * result.kept_out.tokens > 0


def test_a_huge_file_counts_as_one_read_and_only_until_a_compaction(session, saving, log, ctxtop):
    log.write_text(log.read_text() * 20)
    session.run("ctxtop index access.log", ctxtop("index", "access.log").out)
    session.reply("Done")
    session.compact("Looked at a log", 6000)
    session.reply("Still here")
    assert (saving().kept_out.tokens, saving().kept_out.carried) == (25_000, 25_000)


def test_the_brief_and_the_note_are_costs(session, saving, hook, path, monkeypatch):
    session.reply("Done")
    event = {"transcript_path": str(session.write(path))}
    now = parse_time(session.records[-1]["timestamp"]).timestamp() + 0.001
    monkeypatch.setattr(compaction.time, "time", lambda: now)
    brief = hook(hook_event_name="PreCompact", **event)
    hook(hook_event_name="SessionStart", source="compact", **event)
    session.compact("Did things", 6000)
    session.reply("One")
    session.reply("Two")
    result = saving()
    assert result.briefs.tokens == result.briefs.carried == estimate_tokens(brief, session.model)
    assert result.compaction_notes.carried == result.compaction_notes.tokens * 2 > 0
    assert (
        -result.net.tokens
        == result.definitions.tokens + result.briefs.tokens + result.compaction_notes.tokens
    )


def test_unused_tools_are_a_net_cost(session, ctxtop, path):
    session.run("cat notes", "Stored as a.log: 68 KB, 700 lines | sha256 615ffb47")
    session.reply("Done")
    result = ctxtop("savings", session.write(path), "--json").json
    assert result["net"]["carried"] == -result["definitions"]["carried"] < 0
    assert "Net saving" in ctxtop("savings", path).out
