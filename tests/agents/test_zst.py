import gzip

import pytest
import zstandard

from ctxtop.core.agents.reading import opening
from ctxtop.core.model.records import Category
from tests.agents.following import everything, load, prompts, texts
from tests.builders import Codex, prose, short_session


@pytest.fixture
def folder(home):
    (folder := home / ".codex/sessions/2027/01/02").mkdir(parents=True)
    return folder


@pytest.mark.parametrize("compress", [zstandard.compress, gzip.compress])
def test_compressed_reads_as_plain_does(tmp_path, compress):
    data = short_session(Codex()).bytes()
    plain = everything(load(tmp_path / "rollout", data))
    frames = compress(data[:500]) + compress(data[500:])
    session = load(tmp_path / "rollout", frames)
    assert everything(session) == plain
    assert texts(session, 3, Category.TOOL_RESULTS)[0] == prose(2000, 1)
    assert session.reader.progress == 1


def test_listed_once_and_the_plain_file_wins(ctxtop, project, folder):
    log = short_session(Codex(cwd=str(project)))
    packed = folder / f"rollout-1-{log.id}.jsonl.zst"
    packed.write_bytes(zstandard.compress(log.bytes()))
    (listed,) = ctxtop("sessions", "--json").json["sessions"]
    assert (listed["path"], listed["prompt_tokens"]) == (str(packed), log.prompts[-1])
    assert len(ctxtop("report", log.id[:8], "--json").json["calls"]) == len(log.prompts)
    log.write(packed.with_suffix(""))
    assert [each["path"] for each in ctxtop("sessions", "--json").json["sessions"]] == [str(packed)[:-4]]


def test_fork_inherits_from_a_compressed_parent(folder):
    parent = short_session(Codex(id="parent"))
    (folder / "rollout-1-parent.jsonl.zst").write_bytes(zstandard.compress(parent.bytes()))
    base = {"thread_id": "parent", "end_byte_offset": len(parent.bytes())}
    fork = Codex(id="fork", meta={"history_base": base})
    fork.prompt = parent.prompt
    fork.user("Go on.")
    fork.reply("Done.")
    session = load(folder / "rollout-2-fork.jsonl", fork.bytes())
    assert session.caveats() == []
    assert prose(2000, 1) in texts(session, 1, Category.TOOL_RESULTS)


@pytest.mark.parametrize("tail", [b"", b"\xff" * 40])
def test_cut_or_damaged_end_costs_only_the_end(tmp_path, tail):
    log = short_session(Codex())
    rest = zstandard.compress(prose(900).encode())[:-60] + tail
    session = load(tmp_path / "r.zst", zstandard.compress(log.bytes() + b'{"type":"resp') + rest)
    assert (prompts(session), session.caveats()) == (log.prompts, ["1 damaged record skipped"])


def test_unreadable_archives_are_refused(ctxtop, tmp_path, monkeypatch):
    path = tmp_path / "r.jsonl.zst"
    path.write_bytes(zstandard.compress(short_session(Codex()).bytes())[:30])
    assert "cut short or damaged" in ctxtop("report", path).err
    monkeypatch.setattr(opening, "MAX_UNPACKED_BYTES", 1000)
    path.write_bytes(zstandard.compress(bytes(5000)))
    result = ctxtop("report", path)
    assert (result.code, "unpacks to over" in result.err) == (2, True)


@pytest.mark.parametrize("compress", [bytes, zstandard.compress, gzip.compress])
@pytest.mark.parametrize("place", [0, 3, 1000])
def test_a_line_past_the_limit_is_refused(ctxtop, tmp_path, monkeypatch, compress, place):
    monkeypatch.setattr(opening, "MAX_LINE_BYTES", 1 << 20)
    rows = short_session(Codex()).bytes().splitlines(keepends=True)
    rows.insert(place, b'{"x":"' + b"y" * (1 << 20) + b'"}\n')
    path = tmp_path / "r.jsonl"
    path.write_bytes(compress(b"".join(rows)))
    result = ctxtop("report", path)
    assert (result.code, "has a line of over 1 MB" in result.err) == (2, True)


def test_a_large_archive_is_read_from_disk(tmp_path, monkeypatch):
    data = short_session(Codex()).bytes()
    plain = everything(load(tmp_path / "rollout", data))
    monkeypatch.setattr(opening, "_UNPACKED_BYTES_IN_MEMORY", 100)
    assert everything(load(tmp_path / "rollout", zstandard.compress(data))) == plain
