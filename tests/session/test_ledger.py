import pytest

from ctxtop.core.api.session import open_session
from ctxtop.core.session import session as sessions
from tests.builders import Claude, prose, short_session
from tests.session.logs import long_session


def test_stays_and_the_biggest_step(tmp_path):
    log = short_session(Claude())
    log.compact("Short.", 5000)
    log.run("ls", prose(300))
    session = log.load(tmp_path)
    ledger = session.ledger
    big = ledger.biggest_step.biggest_arrival
    assert (ledger.biggest_step.number, big.label) == (2, "Bash cat access.log")
    assert ledger.lifetimes()[big][:2] == (2, 4)
    arrived, gone = ledger.coming(session.reader.tip, session.model)
    assert ([block.label for block in arrived], gone) == (["Bash ls", "Bash ls"], [])


def test_a_long_unbroken_session_is_freed_without_recursion(tmp_path):
    log = Claude()
    for _ in range(3000):
        log.user("a")
        log.reply("b")
    ledger = log.load(tmp_path).ledger
    assert len(ledger.window(1500)) == 3000


@pytest.mark.parametrize("goes_back", [False, True])
def test_figures_alone_equal_a_whole_read(tmp_path, monkeypatch, goes_back):
    monkeypatch.setattr(sessions, "_CALLS_BETWEEN_FREEING", 10)
    monkeypatch.setattr("ctxtop.core.agents.reading.jsonl._BATCH_BYTES", 5000)
    monkeypatch.setattr("ctxtop.core.agents.claude_code.reader._RECORDS_REMEMBERED", 10)
    log = long_session(Claude(), 30)
    log.compact(prose(100), 5000)
    long_session(log, 30)
    if goes_back:
        log.head, log.prompt = log.records[2]["uuid"], log.prompts[1]
        log.reply("Back.")
    path = log.write(tmp_path / "log.jsonl")
    light, whole = open_session(path, blocks=False).ledger, open_session(path).ledger
    assert [entry.composition for entry in light.entries] == [entry.composition for entry in whole.entries]
    assert bool(light.entry(2).entered) == goes_back
