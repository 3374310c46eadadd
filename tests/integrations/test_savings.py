import shutil

import pytest

from ctxtop.core.integrations.mcp.tools import Tools
from ctxtop.core.integrations.savings import net_savings
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.store.store import Store
from tests.builders import Claude, definition, prose


@pytest.fixture
def session(project):
    session = Claude(cwd=project)
    session.shape(prose(50), [definition("mcp__ctxtop__search"), definition("Bash")])
    session.user("Find the failed checkout")
    return session


@pytest.fixture
def kept_out(session, read):
    def run(path):
        (use,) = session.reply(tools=[("Read", {"file_path": str(path)})])
        session.result(use, read(path)["permissionDecisionReason"], is_error=True)

    return run


@pytest.fixture
def saving(session, project, tmp_path):
    return lambda: net_savings(session.load(tmp_path), Store.of(project))


def test_a_source_counts_once_however_often_it_was_indexed(session, kept_out, saving, log, project):
    kept_out(log)
    kept_out(log)
    kept_out(shutil.copy(log, project / "copy.log"))
    (use,) = session.reply(tools=[("mcp__ctxtop__index", {"path": "access.log"})])
    session.result(use, Tools(project).index("access.log").text)
    session.reply("Done")
    (source,) = saving().sources
    tokens = estimate_tokens(log.read_text(), session.model)
    assert (source.label, source.times_indexed) == ("access.log", 4)
    assert (source.amount.tokens, source.amount.carried) == (tokens, tokens * 4)


def test_slices_and_definitions_are_subtracted(session, kept_out, saving, log, project):
    kept_out(log)
    (use,) = session.reply(tools=[("mcp__ctxtop__search", {"query": "checkout_failed"})])
    found = Tools(project).search("checkout_failed").text
    session.result(use, found)
    session.run("ls", prose(3000))
    session.reply("Done")
    result = saving()
    assert session.tokens(found) < result.returned.tokens < 500
    assert result.definitions.carried == result.definitions.tokens * 4 > 0
    assert (
        result.net.carried == result.kept_out.carried - result.returned.carried - result.definitions.carried
    )
    assert result.lookup_calls == 1


def test_reading_the_file_anyway_undoes_the_saving(session, kept_out, saving, log):
    kept_out(log)
    (use,) = session.reply(tools=[("Read", {"file_path": str(log), "offset": 1, "limit": 700})])
    session.result(use, log.read_text())
    session.reply("Done")
    assert saving().net.tokens < 0


def test_a_huge_file_counts_as_one_read_and_only_until_a_compaction(session, kept_out, saving, log, ctxtop):
    log.write_text(log.read_text() * 20)
    kept_out(log)
    session.reply("Done")
    session.compact("Looked at a log", 6000)
    session.reply("Still here")
    assert (saving().kept_out.tokens, saving().kept_out.carried) == (25_000, 25_000)
    ctxtop("purge", "--all", "--yes")
    assert saving().kept_out.tokens == 25_000


def test_unused_tools_are_a_net_cost(session, ctxtop, tmp_path):
    session.run("cat notes", "Stored as a.log: 68 KB, 700 lines | sha256 615ffb47")
    session.reply("Done")
    path = session.write(tmp_path / "s.jsonl")
    result = ctxtop("savings", path, "--json").json
    assert result["net"]["carried"] == -result["definitions"]["carried"] < 0
    assert "Net saving" in ctxtop("savings", path).out
