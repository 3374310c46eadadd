import pytest

from ctxtop.core.base.errors import NothingFound
from ctxtop.core.model.listing import Location
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.search import OwnTranscript
from tests.builders import Claude


@pytest.fixture
def log():
    log = Claude()
    start = log.user("Look.")
    log.run("cat wrong.log", "abandonedword")
    log.head = start
    log.run("cat access.log", "before\n1 ERROR checkout_failed\n2 after\n3 later")
    log.reply("Seen.", thinking=20)
    log.records[-2]["message"]["content"][0]["thinking"] = "privateword"
    log.compact("We looked.", 5000)
    log.run("ls", "presentword")
    return log


def test_only_what_left_the_live_branch_is_found(log, tmp_path):
    own = OwnTranscript(Location(log.write(tmp_path / "s.jsonl")))
    (hit,) = own.search(Query("checkout_failed"), 3)
    assert hit.title == "Bash cat access.log" and str(tmp_path) not in repr(hit)
    assert own.read(hit.address).data.decode().strip() == hit.text
    assert own.read(hit.source).data.startswith(b"before")
    for word in ("abandonedword", "privateword", "presentword"):
        assert own.search(Query(word), 3) == []


def test_it_follows_the_file(log, tmp_path):
    own = OwnTranscript(Location(log.write(tmp_path / "s.jsonl")))
    assert not own.search(Query("presentword"), 3)
    log.reply("Listed.")
    log.compact("Again.", 5000)
    log.write(tmp_path / "s.jsonl")
    assert own.search(Query("presentword"), 3)


def test_a_skipped_block_and_another_transcript_cannot_be_read(log, tmp_path):
    path = log.write(tmp_path / "s.jsonl")
    own = OwnTranscript(Location(path))
    (hit,) = own.search(Query("checkout_failed"), 3)
    assert own.search(Query("checkout_failed"), 3, skip=lambda block: bool(block.tool)) == []
    with pytest.raises(NothingFound):
        own.read(hit.address, skip=lambda block: bool(block.tool))
    with pytest.raises(NothingFound):
        own.read(hit.address.replace("transcript", str(path)))


def test_context_adds_whole_lines(log, tmp_path):
    own = OwnTranscript(Location(log.write(tmp_path / "s.jsonl")))
    assert own.search(Query("checkout_failed"), 1, context=2)[0].text.endswith("3 later")
