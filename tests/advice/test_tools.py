import json
import shlex
import sys
from pathlib import Path

import pytest

from ctxtop.core.analysis.tools.servers import ask_server
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.tokens import counting as o200k
from tests.advice.sessions import Cached, grow
from tests.builders import Claude, compact, definition, prose

FIND = definition("mcp__shop__find", 1000)
LISTED = {"name": "find", "description": prose(200), "inputSchema": {"type": "object"}, "title": prose(50)}
SENT = o200k.count(compact({"name": "find", "description": prose(200), "input_schema": {"type": "object"}}))


def shopper(uses):
    claude = Cached(0)
    claude.shape("Be brief.", [definition("Bash"), FIND])
    names = ["mcp__mail__send"]
    claude.add("attachment", attachment={"type": "deferred_tools_delta", "addedNames": names})
    claude.user("Go.")
    for use in claude.reply("Looking.", tools=[("mcp__shop__find", {"query": "x"})] * uses):
        claude.result(use, prose(500))
    return grow(claude, 9, 50)


def by_name(report, part="tools"):
    return {each["name"]: each for each in report[part]}


def test_rent_of_one_session(ctxtop, tmp_path):
    claude = shopper(2)
    report = ctxtop("tools", claude.write(tmp_path / "s.jsonl"), "--json").json
    find, send = by_name(report)["mcp__shop__find"], by_name(report)["mcp__mail__send"]
    size = find["definition_tokens"]
    assert size == pytest.approx(claude.tokens(compact(FIND)), rel=0.2)
    assert (find["server"], find["deferred"], find["calls"], find["rent_tokens"]) == (
        "shop",
        False,
        2,
        10 * size,
    )
    assert find["result_tokens"] == pytest.approx(2 * claude.tokens(prose(500)), rel=0.1)
    assert find["rent_usd"] * 1e6 == pytest.approx(size * (6.25 + 9 * 0.5))
    assert find["break_even_tokens"] == round(10 * size / 2 / 9)  # Each result was carried by nine calls.
    assert (send["deferred"], send["calls"]) == (True, 0)
    assert 0 < send["definition_tokens"] < 15
    assert by_name(report, "servers")["shop"]["rent_tokens"] == find["rent_tokens"]


def test_an_unrecorded_definition_has_no_size(ctxtop, tmp_path):
    claude = Claude()
    claude.user("Go.")
    claude.run("ls", "a b")
    report = ctxtop("tools", claude.write(tmp_path / "s.jsonl"), "--json").json
    assert [(t["name"], t["definition_tokens"], t["calls"]) for t in report["tools"]] == [("Bash", None, 1)]
    assert report["unrecorded_tokens"] == pytest.approx(5000, abs=20)


def test_the_share_of_sessions_that_never_called_a_tool(ctxtop, tmp_path):
    for place, uses in enumerate((0, 0, 0, 3)):
        path = shopper(uses).write(tmp_path / f"runs/{place}.jsonl")
        path.write_text(path.read_text().replace('"msg_', f'"msg_of_run_{place}_'))  # They are no copies.
    grow(Claude(), 1).write(tmp_path / "runs/without.jsonl")
    report = ctxtop("tools", tmp_path / "runs", "--json").json
    shop = by_name(report, "servers")["shop"]
    assert (report["sessions"], shop["sessions_offered"], shop["never_called_share"]) == (5, 4, 0.75)
    assert "75%" in ctxtop("tools", tmp_path / "runs").out


@pytest.mark.parametrize(
    "data",
    [
        json.dumps([LISTED]).encode(),
        json.dumps({"tools": [LISTED]}, indent=2).encode("utf-16"),
        json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": [LISTED]}}).encode("utf-8-sig"),
        f'ready\r\n{{"result": {{}}}}\r\ndata: {json.dumps({"result": {"tools": [LISTED]}})}\r\n'.encode(),
    ],
)
def test_a_saved_reply_counts_only_what_is_sent(ctxtop, tmp_path, data):
    path = tmp_path / "shop.json"
    path.write_bytes(data)
    for words in (("--list", path), (path,)):
        (tool,) = ctxtop("tools", *words, "--json").json["tools"]
        assert (tool["name"], tool["server"], tool["definition_tokens"]) == ("find", "shop", SENT)


def test_a_saved_reply_priced_over_a_session(ctxtop, tmp_path):
    (tmp_path / "shop.json").write_text(json.dumps([LISTED]))
    session = shopper(1).write(tmp_path / "s.jsonl")
    report = ctxtop("tools", session, "--list", tmp_path / "shop.json", "--json").json
    assert report["rent_usd"] * 1e6 == pytest.approx(report["definition_tokens"] * (6.25 + 9 * 0.5))


def test_a_list_of_servers_starts_none(ctxtop, tmp_path):
    config = {"mcpServers": {"shop": {"command": "touch", "args": [str(tmp_path / "started")]}}}
    (tmp_path / ".mcp.json").write_text(json.dumps(config))
    assert ctxtop("tools", "--list", tmp_path / ".mcp.json").code == 2
    assert not (tmp_path / "started").exists()


def test_a_named_server_is_asked_for_every_page(ctxtop):
    command = shlex.join([sys.executable, str(Path(__file__).with_name("server.py"))])
    report = ctxtop("tools", "--server", command, "--json").json
    assert (report["server"], sorted(by_name(report))) == ("shop", ["find", "refund"])


def test_a_list_that_never_ends_is_not_called_a_silence():
    with pytest.raises(CtxtopError, match="more than 200 pages"):
        ask_server([sys.executable, str(Path(__file__).with_name("server.py")), "endless"])


def test_a_server_that_fails_or_is_silent():
    silent = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    with pytest.raises(CtxtopError, match="no key set"):
        ask_server([sys.executable, "-c", "raise SystemExit('no key set')"])
    with pytest.raises(CtxtopError, match="no answer"):
        ask_server(silent, patience_seconds=0.1)


def test_what_costs_most_comes_first_and_used_tools_are_not_called_unused(ctxtop, tmp_path):
    claude = Cached()
    claude.add("attachment", attachment={"type": "deferred_tools_delta", "addedNames": ["WebFetch"]})
    claude.user("Go.")
    claude.run("make", prose(5000))
    path = grow(claude, 9, 50).write(tmp_path / "s.jsonl")
    first = ctxtop("tools", path, "--json").json["tools"][0]
    assert first["name"] == "Bash"
    assert first["cost_usd"] * 1e6 == pytest.approx(first["use_tokens"] / 9 * (6.25 + 8 * 0.5))
    out = ctxtop("tools", path).out
    assert "Bash costs most" in out.splitlines()[1]
    assert "never" not in out.lower()


def test_an_unused_server_comes_with_the_way_to_turn_it_off(ctxtop, tmp_path):
    out = ctxtop("tools", shopper(0).write(tmp_path / "s.jsonl")).out
    setting = out.partition("To turn off shop, merge into ")[2].splitlines()[1]
    assert "shop" in json.dumps(json.loads(setting))
