import pytest

from ctxtop.core.api.session import NotKept
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category
from ctxtop.core.session.resuming import resume_session
from tests.agents.following import assert_resumes
from tests.builders import Claude
from tests.session.logs import every_agent, long_session


@every_agent
def test_a_growing_session_resumes(tmp_path, agent):
    assert assert_resumes(tmp_path / "log.jsonl", long_session(agent(), 40).bytes(), step=3) > 0.9


@every_agent
def test_resuming_keeps_no_text_and_reads_only_the_tail(tmp_path, agent):
    log = long_session(agent(), 200)
    location = Location(log.write(tmp_path / "log.jsonl"))
    _, saved = resume_session(location, None)
    assert b"zebra" not in saved
    log.reply("Done.")
    log.write(location.path)
    session, _ = resume_session(location, saved)
    assert (len(session.ledger.entries), session.ledger.entries[-1].prompt_tokens) == (201, log.prompts[-1])
    assert len(session.reader.calls) < 30
    assert [run.tool.command for run in session.tool_runs(200)] == ["grep zebra 199.log"]
    assert Category.TOOL_RESULTS in {block.category for block in session.ledger.entry(190).entered}
    with pytest.raises(NotKept):
        _ = session.ledger.entry(30).prompt_tokens


def test_figures_that_do_not_fit_the_file_cost_a_whole_read(tmp_path):
    location = Location(long_session(Claude(), 30).write(tmp_path / "log.jsonl"))
    _, saved = resume_session(location, None)
    other = long_session(Claude(prefix=9000, id="another"), 35)
    other.write(location.path)
    for stale in (saved, saved[:50], b"\x00"):
        session, _ = resume_session(location, stale)
        assert [entry.prompt_tokens for entry in session.ledger.entries] == other.prompts
