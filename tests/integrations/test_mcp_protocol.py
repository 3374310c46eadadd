"""What the SDK's client never sends: both openings on one pipe, bad lines, and a cancellation."""

import io
import json
import subprocess
import sys
import threading
import time

import pytest

from ctxtop.core.integrations.mcp.protocol import Connection

STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
OPENING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "copilot-cli"}}


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def exchange(*lines, **handlers):
    output = io.BytesIO()
    Connection({"name": "test"}, handlers, output).serve(io.BytesIO(b"\n".join(lines)))
    return [json.loads(line) for line in output.getvalue().splitlines()]


def run_command(*lines, options=()):
    command = [sys.executable, *options, "-m", "ctxtop", "mcp"]
    return subprocess.run(command, input=b"\n".join(lines), capture_output=True, check=True)


def test_initialize_may_follow_discover_on_one_pipe(project):
    done = run_command(
        request(0, "server/discover", _meta=STATELESS),
        request(1, "initialize", **OPENING),
        request(2, "tools/call", name="search", arguments={"query": "half \ud800 a pair"}),
    )
    discovered, opened, searched = (json.loads(line)["result"] for line in done.stdout.splitlines())
    assert discovered["supportedVersions"] == ["2026-07-28"]
    assert opened["protocolVersion"] == "2025-06-18"
    assert "No match" in searched["content"][0]["text"]
    assert "resultType" not in searched


def test_the_handshake_imports_neither_the_store_nor_the_agents(project):
    imported = run_command(request(1, "initialize", **OPENING), options=["-X", "importtime"]).stderr
    assert b"mcp.protocol" in imported
    assert not [name for name in (b"sqlite3", b"agents.registry", b"pydantic") if name in imported]


def test_naming_the_client_does_not_import_the_store():
    code = "import sys, ctxtop.core.integrations.mcp.callers; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"mcp.callers" in imported
    assert b"core.search" not in imported


def test_an_unknown_revision_is_told_which_are_known():
    future = STATELESS | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    refused, opened = exchange(
        request(1, "server/discover", _meta=future), request(2, "initialize", protocolVersion="2099-01-01")
    )
    assert refused["error"]["data"] == {"supported": ["2026-07-28"], "requested": "2099-01-01"}
    assert opened["result"]["protocolVersion"] == "2025-11-25"


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"{", -32700),
        (b"\xff\xfe", -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'{"jsonrpc": "2.0", "id": [], "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": []}', -32600),
        (request(1, "ping", text="a" * 9_000_000), -32600),
        (request(1, "prompts/list"), -32601),
    ],
    ids=range(8),
)
def test_a_bad_line_gets_an_error_and_the_next_is_answered(line, code):
    refused, answered = exchange(line, b"", request("next", "ping"))
    assert refused["error"]["code"] == code
    assert answered == {"jsonrpc": "2.0", "id": "next", "result": {}}


def test_a_long_request_holds_up_no_other_and_stops_unanswered_when_cancelled():
    stopped = threading.Event()

    def slow(request):
        while not request.cancelled():
            time.sleep(0.001)
        stopped.set()
        return {}

    cancel = b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}'
    answers = exchange(request(1, "slow"), request(2, "ping"), cancel, slow=slow)
    assert [answer["id"] for answer in answers] == [2]
    assert stopped.is_set()
