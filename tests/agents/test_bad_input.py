import os
import re

import pytest

from ctxtop.core.agents.reading import jsonl as lines
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Category
from ctxtop.core.session.session import load_session
from tests.agents.following import prompts
from tests.builders import Claude, Codex, Pi, prose, short_session


@pytest.fixture(params=[Claude, Codex, Pi])
def log(request):
    return short_session(request.param())


def load(tmp_path, data):
    path = tmp_path / "session.jsonl"
    path.write_bytes(data)
    return load_session(Location(path))


def results(session):
    blocks = session.ledger.window(3)
    return [session.reader.text(block) for block in blocks if block.category is Category.TOOL_RESULTS]


HARMLESS = {
    "byte order mark": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
    "no last newline": lambda data: data[:-1],
    "half a last line": lambda data: data + data[:40],
    "records run together": lambda data: data.replace(b"\n", b"", 4),
    "counts as text": lambda data: re.sub(rb'("(?:input|input_tokens)":)(\d+)', rb'\1"\2"', data),
    "counts with a point": lambda data: re.sub(rb'("(?:input|input_tokens)":\d+)', rb"\1.0", data),
    "zeros left by a crash": lambda data: data.replace(b"\n", b"\n\0\0\0"),
}


@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_harmless_changes_cost_nothing(tmp_path, log, change):
    session = load(tmp_path, change(log.bytes()))
    assert (prompts(session), session.caveats()) == (log.prompts, [])
    assert results(session) == [prose(2000, 1), prose(40, 2)]


@pytest.mark.parametrize(
    "damage", [b'{"type":"user","message":{"a":{"b":1},"c":"cut', b"\xff\xfe", b"[1]", b"[" * 100_000]
)
@pytest.mark.parametrize("end", [b"\n", b""])
def test_damage_costs_only_itself(tmp_path, log, damage, end):
    rows = log.bytes().splitlines(keepends=True)
    session = load(tmp_path, b"".join([*rows[:-1], damage + end, rows[-1]]))
    assert (prompts(session), session.caveats()) == (log.prompts, ["1 damaged record skipped"])


def test_lone_surrogate_and_bad_bytes_become_marks(tmp_path, log):
    text = prose(40, 2).encode()
    session = load(tmp_path, log.bytes().replace(text, b"a\\ud83d b\xff " + text))
    assert results(session)[1].startswith("a\ufffd b\ufffd ")


def test_unknown_records_are_counted(tmp_path, log):
    session = load(tmp_path, log.bytes() + b'{"type":"hologram"}\n' * 2)
    assert session.caveats() == ["2 unknown records skipped (hologram)"]


def test_a_huge_bad_line_is_not_worth_mending(monkeypatch):
    monkeypatch.setattr(lines, "MAX_SALVAGED_BYTES", 10)
    assert lines.salvage(b"{}{}") == ([b"{}", b"{}"], False)
    assert lines.salvage(b"{}" * 6) == ([], True)


@pytest.mark.parametrize("how", ["truncated", "rewritten", "renamed over"])
def test_a_changed_file_reloads(tmp_path, log, how):
    session = load(tmp_path, log.bytes())
    other = Pi(prefix=777)
    other.user(prose(1 if how == "truncated" else 9000))
    other.reply("New.")
    if how == "renamed over":
        os.replace(other.write(tmp_path / "new"), session.location.path)
    else:
        other.write(session.location.path)
    while session.advance():
        pass
    assert prompts(session) == other.prompts


def test_text_of_a_changed_file_is_refused(tmp_path, log):
    session = load(tmp_path, log.bytes())
    session.location.path.write_text("{}")
    with pytest.raises(CtxtopError, match="has changed"):
        results(session)
