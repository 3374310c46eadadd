import json

import pytest

from ctxtop.core.analysis.why.searches import run_output
from tests.context_mode.handmade import make_store, store_path
from tests.context_mode.real import access_log
from tests.why.transcript import Recording, codex_transcript

LINE = "ERROR checkout_failed payment_timeout order 88421"


def hit(query, text):
    return f"## {query}\n\n--- [current-session | 2027-01-02 09:00 | {query}.log] ---\n### Untitled\n\n{text}"


@pytest.fixture
def session(tmp_path):
    return Recording(tmp_path / "session.jsonl")


@pytest.fixture
def audit(ctxtop):
    def run(path):
        result = ctxtop("audit", path, "--json")
        assert result.code == bool(result.json["flagged"])
        return result.json

    return run


def flags(report):
    return [(search["query"], search["flagged"]) for search in report["searches"]]


@pytest.mark.parametrize(
    "name",
    [
        "mcp__plugin_context-mode_context-mode__ctx_search",
        "mcp__plugin_context-mode_context-mode__search",
        "mcp__context-mode__ctx_search",
        "mcp__context_mode__ctx_search",
        "context_mode_ctx_search",
        "ctx_search",
    ],
)
def test_an_echoed_query_is_no_hit_under_any_name(audit, session, name):
    session.tool("Bash", {"command": "cat access.log"}, LINE)
    session.tool("mcp__docs__search", {"query": "checkout_failed"}, "nothing")
    session.tool(name, {"queries": ["checkout_failed"]}, hit("checkout_failed", "GET /"))
    (search,) = audit(session.path)["searches"]
    assert (search["call"], search["flagged"], search["has_word"]) == (3, True, False)
    assert search["held_by"] == "the result of Bash cat access.log (call 1)"


def test_codex_names_the_server_apart(audit, home, project, tmp_path):
    make_store(store_path(home, project, ".codex"), {"log": [LINE]})
    reply = hit("checkout_failed", "GET /")
    arguments = {"queries": ["checkout_failed"]}
    path = codex_transcript(
        tmp_path / "r.jsonl", "ctx_search", arguments, reply, namespace="mcp__context_mode__"
    )
    assert audit(path)["searches"][0]["held_by"] == "the context-mode (Codex) store"


def test_each_query_is_judged_by_its_own_part_of_the_reply(audit, session, home, project):
    make_store(store_path(home, project), {"log": [access_log()]})
    parts = {"88421": LINE, "HTTP checkout_failed": "GET / HTTP/1.1", "deadlock": "## 88421\nnothing"}
    reply = "\n\n---\n\n".join(hit(query, text) for query, text in parts.items())
    session.tool("ctx_search", {"queries": json.dumps(list(parts))}, reply)
    assert flags(audit(session.path)) == [
        ("88421", False),
        ("HTTP checkout_failed", True),
        ("deadlock", False),
    ]


def test_only_earlier_results_count(audit, session):
    for _ in range(2):
        session.tool("ctx_search", {"queries": ["walrus"]}, "## walrus\nNo results found.")
    session.tool("Bash", {"command": "cat zoo"}, "a walrus")
    assert flags(audit(session.path)) == [("walrus", False)] * 2


def test_searches_from_the_shell_and_of_ctxtop(audit, ctxtop, session, project):
    (project / "access.log").write_text(access_log())
    ctxtop("index", "access.log")
    for words in (["checkout_failed"], ["checkout_failed", "--json"], ["order", "walrus"], ["walrus"]):
        command = f"cd api && .venv/bin/ctxtop search {' '.join(words)} --limit 2 2>&1 | head"
        session.tool("Bash", {"command": command}, ctxtop("search", *words).out)
    session.tool("mcp__ctxtop__search", {"query": "88421"}, 'No match for "88421".')
    session.tool("Bash", {"command": "context-mode search 'order 88421'"}, "No matches for: order 88421")
    session.tool("Bash", {"command": "echo ctxtop search it's"}, "")
    report = audit(session.path)
    assert [
        (each["engine"], each["query"], each["has_word"], each["flagged"]) for each in report["searches"]
    ] == [
        ("ctxtop", "checkout_failed", True, False),
        ("ctxtop", "checkout_failed", True, False),
        ("ctxtop", "order walrus", True, False),
        ("ctxtop", "walrus", False, False),
        ("ctxtop", "88421", False, True),
        ("context-mode", "order 88421", False, True),
    ]


@pytest.mark.parametrize(
    "command",
    [
        "ctxtop search walrus 2>errors.txt",
        "bash -lc 'uv run ctxtop search walrus'",
        "python -m ctxtop run --find walrus -- make test",
        "npx -y context-mode@1.0.169 search walrus",
        "cat > notes.md <<EOF\nctxtop search narwhal\nIt's done\nEOF\nctxtop search walrus",
    ],
)
def test_a_shell_line_is_read_as_the_shell_reads_it(audit, session, command):
    session.tool("Bash", {"command": command}, "")
    assert [each["query"] for each in audit(session.path)["searches"]] == ["walrus"]


@pytest.mark.parametrize(
    "arguments", [{}, {"queries": 5}, {"queries": [None, " "]}, {"queries": {"a": 1}}, []]
)
def test_arguments_that_make_no_search(audit, session, arguments):
    assert audit(session.tool("ctx_search", arguments, "MCP error -32602").path)["searches"] == []


def test_real_replies(audit, ctxtop, session, program, project):
    (project / "access.log").write_text(access_log())
    shell = {"language": "shell", "intent": "checkout_failed"}
    with program.server() as server:
        session.real(server, "ctx_execute", code="echo checkout_failed | wc -c", **shell)
        session.real(server, "ctx_execute", code="cat access.log # checkout_failed", **shell)
        session.real(server, "ctx_search", queries=["checkout_failed", "deadlock"])
        commands = [{"label": "checkout_failed", "command": "cat access.log"}]
        session.real(
            server, "ctx_batch_execute", commands=commands, queries=["HTTP 88421", "payment_timeout"]
        )
        session.real(
            server,
            "ctx_execute_file",
            path="access.log",
            code='echo "$FILE_CONTENT"',
            language="shell",
            intent="88421",
        )
    report = audit(session.path)
    assert flags(report) == [
        ("checkout_failed", True),
        ("checkout_failed", False),
        ("deadlock", False),
        ("HTTP 88421", True),
        ("payment_timeout", False),
        ("88421", True),
    ]
    assert [run["shrank"] for run in report["runs"]] == [False, True, True, True]
    assert "3 of 4 context-mode runs shrank anything" in ctxtop("audit", session.path).out


@pytest.mark.parametrize("opening", ["", "path=notes.md\n", "⚠ Update context-mode.\n\npath=notes.md\n"])
def test_only_the_code_that_a_run_repeats_is_left_out_of_its_output(opening):
    output = "Usage:\n```sh\nmake\n```\nDone."
    assert run_output(f"{opening}```shell\ncat notes.md\n```\n\n{output}") == output
    no_code = opening + "path=a\n\n" * 5000
    assert run_output(no_code) == no_code
