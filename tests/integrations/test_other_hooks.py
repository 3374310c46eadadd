"""The hook in Codex and Pi, on the events that each sends, with neither agent installed."""

import json
import shutil
import subprocess

import pytest

from ctxtop.core.api.install import install
from ctxtop.core.integrations.mcp.callers import caller_of_request
from ctxtop.core.integrations.mcp.tools import Tools
from tests.builders import Codex, Pi

RULE = "Never touch the migrations folder."
SEARCH = "mcp__ctxtop__search"
PI_TOOLS = ["read", "bash", SEARCH]


def worked(builder):
    builder.user(f"Fix the cart. {RULE}")
    builder.run("cat notes.txt", "The zebra ships on Friday.")
    builder.reply("Noted.")
    return builder


def search(project, agent, query, meta=(), **extra):
    arguments = {"query": query, **extra}
    caller = caller_of_request(agent, dict(meta), arguments, str(project))
    return Tools(project).call("search", arguments, caller).text


@pytest.fixture
def codex(home, project, hook):
    """Compacts a session of Codex to a summary, and returns the hook's answer to a `SessionStart`."""

    def run(summary, source="compact"):
        session = worked(Codex(cwd=str(project), id="one"))
        session.add("compacted", message=summary, replacement_history=[session.message("user", summary)])
        path = home / ".codex/sessions/2026/01/02/rollout-2026-01-02T10-00-00-one.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(session.bytes())
        return hook(agent="codex", hook_event_name="SessionStart", source=source, transcript_path=str(path))

    return run


def test_codex_is_told_what_its_summary_lacks_and_that_it_can_search(codex, project):
    install(agents=["codex"])
    answer = json.loads(codex("Did some work."))["hookSpecificOutput"]
    assert answer["hookEventName"] == "SessionStart"
    assert RULE.rstrip(".") in answer["additionalContext"]
    assert "search tool of the ctxtop MCP server" in answer["additionalContext"]
    assert "ships on Friday" in search(project, "codex", "zebra", {"threadId": "one"})
    assert "ships on Friday" not in search(project, "codex", "zebra", {"threadId": "two"})


def test_codex_hears_of_no_tool_that_it_lacks_and_nothing_at_an_ordinary_start(codex):
    assert "searched" not in codex("Did some work.")
    assert codex("Did some work.", source="startup") == ""
    assert "migrations" not in codex(f"Did some work. {RULE}")


@pytest.fixture
def pi(hook):
    def run(kind, tools=PI_TOOLS, **fields):
        return hook(agent="pi", kind=kind, tools=tools, **fields)

    return run


@pytest.mark.parametrize(
    ("tool", "asked"),
    [("read", {"path": "access.log"}), ("bash", {"command": "cat access.log"}), ("mcp__db__rows", {"n": 1})],
)
def test_pi_gets_a_record_and_only_that_session_finds_the_text(pi, project, log, tool, asked):
    record = pi("tool_result", tool=tool, input=asked, text=log.read_text())
    assert SEARCH in record
    assert "/item/500 " not in record
    for session, is_found in (("one", True), ("two", False)):
        pi("own_tool_call", session_id=session, tool_use_id="ticket")
        assert ("order 88421" in search(project, "pi", "checkout_failed", _ticket="ticket")) == is_found


def test_what_pi_cut_short_is_stored_whole(pi, project, log, tmp_path):
    whole = tmp_path / "output.log"
    whole.write_text("zebra at the start\n" + log.read_text())
    details = {"fullOutputPath": str(whole)}
    assert pi("tool_result", tool="bash", input={"command": "make"}, text=log.read_text(), details=details)
    pi("own_tool_call", tool_use_id="ticket")
    assert "zebra at the start" in search(project, "pi", "zebra", _ticket="ticket")


def test_pi_keeps_part_of_a_file_another_tools_result_and_what_it_could_not_search(pi, log):
    text = log.read_text()
    assert pi("tool_result", tool="read", input={"path": "access.log", "offset": 2}, text=text) == ""
    assert pi("tool_result", tool="grep", input={"pattern": "GET"}, text=text) == ""
    assert pi("tool_result", ["read"], tool="read", input={"path": "access.log"}, text=text) == ""


def test_pi_is_told_what_its_summary_lacks(pi, project, tmp_path):
    session = worked(Pi(cwd=str(project)))
    session.add("compaction", summary="Did some work.")
    session.records[-1]["firstKeptEntryId"] = session.head
    path = tmp_path / "session.jsonl"
    path.write_bytes(session.bytes())
    note = pi("after_compaction", transcript_path=str(path))
    assert RULE.rstrip(".") in note
    assert SEARCH in note


# Pi's side of the extension's interface: it reads a log, then calls `search`.
PI_STAND_IN = """
import { readFileSync } from "node:fs";
import extension from "./extension.mjs";

const on = {};
extension({
  on: (name, handler) => (on[name] = handler),
  getActiveTools: () => JSON.parse(process.argv[2]),
  registerCommand() {},
  registerShortcut() {},
});
const ctx = { cwd: process.cwd(), sessionManager: { getSessionId: () => "one", getSessionFile: () => "" } };
const read = { toolName: "read", toolCallId: "a" };
await on.tool_call({ ...read, input: { path: "access.log" } }, ctx);
const content = [{ type: "text", text: readFileSync("access.log", "utf8") }];
const { message } = await on.message_end({ message: { ...read, role: "toolResult", content } }, ctx);
const input = {};
await on.tool_call({ toolName: "mcp__ctxtop__search", toolCallId: "b", input }, ctx);
console.log(JSON.stringify([message.content[0].text, input]));
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not on PATH")
def test_pis_extension_carries_the_events_to_the_hook(home, project, log, tmp_path):
    install(agents=["pi"])
    shutil.copy(home / ".pi/agent/extensions/ctxtop.js", tmp_path / "extension.mjs")
    (tmp_path / "pi.mjs").write_text(PI_STAND_IN)
    command = ["node", tmp_path / "pi.mjs", json.dumps(PI_TOOLS)]
    record, arguments = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert record.startswith("Stored as")
    assert "order 88421" in search(project, "pi", "checkout_failed", **arguments)
