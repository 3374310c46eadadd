import json
import shutil
import subprocess
import sys

import pytest

from ctxtop.core.model.tokens import o200k
from ctxtop.core.search.store.store import Store
from tests.builders import Claude


def stored(project):
    return [source.label for source in Store.of(project).sources()]


def copy(log, name):
    path = log.parent / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(log, path)


def test_a_large_read_becomes_a_short_record_and_search_finds_the_line(read, log, ctxtop):
    answer = read(log)
    assert answer["permissionDecision"] == "deny"
    assert "access.log" in answer["permissionDecisionReason"]
    assert "ctxtop search" in answer["permissionDecisionReason"]
    assert o200k.count(answer["permissionDecisionReason"]) < 150
    assert "order 88421" in ctxtop("search", "checkout_failed").out


def test_the_record_names_the_mcp_tool_once_that_is_installed(read, log, ctxtop):
    ctxtop("install", "--yes")
    assert "mcp__ctxtop__search" in read(log)["permissionDecisionReason"]


@pytest.mark.parametrize("codec", ["utf-16", "utf-8-sig", "cp1252"])
def test_text_is_kept_out_however_it_was_saved(read, log, codec):
    log.write_bytes(("café\n" + log.read_text()).replace("\n", "\r\n").encode(codec))
    assert read(log)["permissionDecision"] == "deny"


@pytest.mark.parametrize("part", [{"offset": 0}, {"offset": 10}, {"limit": 2000}, {"allow_large": True}])
def test_ranged_reads_pass(read, log, project, part):
    assert read(log, **part) is None
    assert stored(project) == []


@pytest.mark.parametrize(
    "name", ["cart.py", "Cart.TSX", "Makefile", "shot.png", "a.ipynb", "README.md", ".env", "x/.ssh/config"]
)
def test_source_images_and_credentials_pass(read, log, project, name):
    assert read(copy(log, name)) is None
    assert stored(project) == []


@pytest.mark.parametrize(
    "content",
    [
        b"small\n",
        bytes(range(256)) * 400,
        b"#!/bin/sh\n" + b"echo hello\n" * 5000,
        b"-----BEGIN RSA PRIVATE KEY-----\n" + b"A" * 64 * 500,
    ],
    ids=["small", "binary", "script", "key"],
)
def test_content_that_passes(read, project, content):
    (project / "data").write_bytes(content)
    assert read(project / "data") is None
    assert stored(project) == []


@pytest.mark.parametrize("kind", ["deny", "ask"])
@pytest.mark.parametrize(
    "rule",
    [
        *("Read", "Read(*.log)", "Read(./a.log)", "Read(A.LOG)", "Read(private)", "Read(private/**)"),
        *("Read(/x/private/**)", "Read(./x/**/*.log)", "Read(/{project}/x/**)", "Read(//**/a.log)"),
        *(
            "Read(/x/private/)",
            "Read(x//private/a.log)",
            "Read(//{project}/x/**)",
            "Read(../shop/x/private/a.log)",
        ),
    ],
)
def test_a_file_under_a_rule_is_never_stored(read, log, project, permit, kind, rule):
    permit(**{kind: [rule.format(project=project)]})
    assert read(copy(log, "x/private/a.log")) is None
    assert stored(project) == []


@pytest.mark.parametrize(
    "rule", ["Read(/a.log)", "Read(*.csv)", "Edit(*.log)", "Read(~/x/**)", "Bash(cat *)"]
)
def test_other_rules_do_not_stop_the_hook(read, log, permit, rule):
    permit(deny=[rule])
    assert read(copy(log, "x/private/a.log"))["permissionDecision"] == "deny"


def test_rules_count_from_every_settings_file(read, log, project, home, permit, monkeypatch):
    monkeypatch.setenv("HOME", str(project.parent))
    permit(project.parent / ".claude/settings.json", deny=["Read(~/shop/one.log)"])
    permit(project / ".claude/settings.local.json", deny=["Read(two.log)"])
    assert [bool(read(copy(log, name))) for name in ("one.log", "two.log", "3.log")] == [False, False, True]


def test_links_and_files_outside_are_left_to_the_agent(read, log, project, permit):
    outside = copy(log, "../elsewhere/a.log")
    (project / "link.log").symlink_to(log)
    assert read(outside) is None
    assert read(project / "link.log") is None
    permit(additionalDirectories=["../elsewhere"])
    assert read(outside)["permissionDecision"] == "deny"


def test_only_search_and_get_are_approved(send):
    answers = [
        send(hook_event_name="PreToolUse", tool_name=name, tool_input={})
        for name in ("mcp__ctxtop__search", "mcp__ctxtop__get", "mcp__ctxtop__index", "Bash")
    ]
    assert [answer and answer["permissionDecision"] for answer in answers] == ["allow", "allow", None, None]


@pytest.mark.parametrize(
    "raw", [b"", b"{", b"\xff\xfe", b"{}", b'{"hook_event_name":"PreCompact","transcript_path":"/none"}']
)
def test_bad_events_let_the_agent_go_on(send, raw):
    assert send(raw) is None


def test_faults_let_the_agent_go_on(read, log, project, permit):
    permit()
    (project / ".claude/settings.json").write_text('{"permissions": {"deny": ["Read(*.log)"],}')
    assert read(log) is None
    assert stored(project) == []
    permit()
    Store.of(project).path.parent.mkdir(parents=True)
    Store.of(project).path.write_bytes(b"not a database" * 100)
    assert read(log) is None


def test_results_are_stored_before_a_compaction_but_private_ones_are_not(send, project, permit, tmp_path):
    permit(deny=["Read(payroll.csv)"])
    (project / "payroll.csv").touch()
    session = Claude(cwd=project)
    session.user("Look around")
    session.run("head -3 payroll.csv", "walrus")
    session.run("cat .env", "quokka")
    session.run("ctxtop search heron", "heron")
    session.run("make test", "zebra")
    send(hook_event_name="PreCompact", transcript_path=str(session.write(tmp_path / "s.jsonl")))
    found = [word for word in ("walrus", "quokka", "heron", "zebra") if Store.of(project).search(word).hits]
    assert found == ["zebra"]


def test_a_passing_read_imports_next_to_nothing(log):
    code = (
        "import sys; before = set(sys.modules); from ctxtop.cli.main import main; main(['hook']);"
        "print(*set(sys.modules) - before)"
    )
    event = {"hook_event_name": "PreToolUse", "tool_name": "Read"}
    event["tool_input"] = {"file_path": str(log), "limit": 5}
    done = subprocess.run(
        [sys.executable, "-c", code], input=json.dumps(event), capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    assert "ctxtop.core.integrations.hook.hook" in loaded
    assert not loaded & {"argparse", "typing", "pathlib", "dataclasses", "sqlite3", "msgspec"}
