"""Why a search missed, by trying it again on a real repository."""

import json
import os
import shlex
import subprocess
from datetime import UTC, datetime

import pytest

from ctxtop.core.analysis.searches import explaining
from ctxtop.core.analysis.searches.project import ripgrep
from ctxtop.core.api.audit import search_log
from tests.searches.conftest import WRITTEN, Searcher, git, write_files

LATER = datetime(2026, 10, 1, tzinfo=UTC)

# A Grep's arguments or a shell command, the reason, whether it is flagged, and what it missed.
MISSES = [
    ({"pattern": "walrus", "glob": '"*.md"'}, "bad_filter", True, "docs/guide.md:1"),
    ({"pattern": "walrus", "glob": '"*.py", "*.md"'}, "bad_filter", True, "docs/guide.md:1"),
    ({"pattern": "refund", "glob": "pay/*.py"}, "bad_filter", True, "src/pay/refund.py:1"),
    ({"pattern": "refund", "glob": "**/!(test).py"}, "bad_filter", True, "src/pay/refund.py:1"),
    ({"pattern": "refund", "type": "pyy"}, "bad_filter", True, "src/pay/refund.py:1"),
    ("grep -r refund --include='*.{py,md}' .", "bad_filter", True, "src/pay/refund.py:1"),
    ("find . -name 'pay/*.py'", "bad_filter", True, "src/pay/refund.py"),
    ({"pattern": r"walrus\|zebra"}, "syntax", True, "docs/guide.md:1"),
    ({"pattern": 'def refund"'}, "syntax", True, "src/pay/refund.py:1"),
    ({"pattern": "rows[0]"}, "syntax", True, "src/cart.py:4"),
    ({"pattern": "refund(order"}, "syntax", True, "src/pay/refund.py:1"),
    ("grep -r 'walrus|zebra' .", "syntax", True, "docs/guide.md:1"),
    ("rg -F 'walrus|zebra'", "syntax", True, "docs/guide.md:1"),
    ("grep -r '[0-9]{5}' app", "syntax", True, "app/[id]/page.tsx:1"),
    ({"pattern": "heron", "glob": "app/[id]/*.tsx"}, "bad_filter", True, "app/[id]/page.tsx:1"),
    ("cd src; grep -r walrus docs 2>/dev/null; true", "path", True, "docs/guide.md:1"),
    ({"pattern": "refund", "glob": r"src\pay\*.py"}, "bad_filter", True, "src/pay/refund.py:1"),
    (r"rg Pelican .\.config\*.yml", "case", False, ".config/ci.yml:1"),
    ("cd build; grep -r walrus .", "path", False, "docs/guide.md:1"),
    ("rg --files | rg '^src/Pay'", "case", False, "src/pay/refund.py"),
    ("git ls-files docs | grep refund", "path", False, "src/pay/refund.py"),
    ("Get-ChildItem -Recurse -Filter *.py | Select-String walrus", "filter", False, "docs/guide.md:1"),
    ({"pattern": "cartTotal"}, "case", False, "src/cart.py:1"),
    ("find . -name Cart.py", "case", False, "src/cart.py"),
    ("cd src && grep -n cartTotal *.py", "case", False, "src/cart.py:1"),
    ("rg NARWHAL dist", "case", False, "dist/bundle.js:1"),
    ({"pattern": "walrus", "glob": "*.py"}, "filter", False, "docs/guide.md:1"),
    ("rg -tpy walrus", "filter", False, "docs/guide.md:1"),
    ("grep -r walrus . | grep -v docs", "filter", False, "docs/guide.md:1"),
    ({"pattern": "walrus", "path": "src"}, "path", False, "docs/guide.md:1"),
    ("git grep walrus -- src", "path", False, "docs/guide.md:1"),
    ("find . -maxdepth 2 -name 'refund*'", "path", False, "src/pay/refund.py"),
    ("find docs -type d -name pay", "path", False, "src/pay/"),
    ({"pattern": "narwhal"}, "ignored", False, "dist/bundle.js:1"),
    ("rg --files -g 'bundle.*'", "ignored", False, "dist/bundle.js"),
    ("rg pelican", "hidden", False, ".config/ci.yml:1"),
    ({"pattern": "def price.*currency"}, "multiline", False, "src/cart.py:2"),
    ({"pattern": r"items,\s+currency"}, "multiline", False, "src/cart.py:2"),
    ({"pattern": r"CartTotal:\n +def"}, "multiline", True, "src/cart.py:1"),
    ({"pattern": "ocelot"}, "encoding", False, "data/wide.txt:2"),
    ({"pattern": "café"}, "encoding", False, "data/latin.txt:1"),
    ("grep -r marmot .", "encoding", False, "data/marked.txt:1"),
]


def output_of(command, folder):
    output = None
    for part in command.split(" | "):
        _, *words = shlex.split(part)
        source = {"stdin": subprocess.DEVNULL} if output is None else {"input": output}
        done = subprocess.run([ripgrep(), *words], cwd=folder, capture_output=True, text=True, **source)
        output = done.stdout
    return output


def place(search):
    match = search["match"]
    return f"{match['path']}:{match['line']}" if match["line"] else match["path"]


@pytest.mark.parametrize(("asked", "reason", "flagged", "missed"), MISSES)
def test_each_reason_is_named_and_the_search_offered_finds_the_line(
    repository, agent, audit, asked, reason, flagged, missed
):
    (search,) = audit(agent.bash(asked) if isinstance(asked, str) else agent.grep(**asked))
    assert (search["result"], search["reason"], search["flagged"]) == ("empty", reason, flagged)
    assert place(search) == missed
    assert (search["match"]["text"] or missed) in output_of(search["retry"], repository)
    assert search["retry"] in search["tell_agent"]


@pytest.mark.parametrize(
    "command",
    ["rg zebra", r"rg 'a \|\| b'", "grep -r 'a || b' .", "rg 'class.*currency'", "find . -name '*.rs'"],
)
def test_a_sound_search_for_what_is_not_there(repository, agent, audit, command):
    agent.bash(command).reply("It is not used anywhere.")
    (search,) = audit(agent)
    assert (search["reason"], search["flagged"], search["match"]) == ("absent", False, None)


@pytest.mark.parametrize("pattern", ['shop/cart"', r'\.jsonl"', r'price\("', '"walrus"'])
def test_a_quote_that_a_pattern_may_well_mean(agent, audit, pattern):
    assert not audit(agent.grep(pattern), "--no-rerun")[0]["flagged"]


def test_a_fault_in_a_pattern_that_hid_nothing_is_named_but_not_flagged(repository, agent, audit):
    (search,) = audit(agent.grep(r"zebra\|quokka"))
    assert (search["reason"], search["flagged"]) == ("syntax", False)
    assert audit(agent, "--no-rerun")[0]["flagged"]


def test_a_cut_reply_names_the_first_line_that_it_left_out(repository, agent, audit):
    (search,) = audit(agent.bash("rg entry data | head -2", "entry number 1.\nentry number 2."))
    assert (search["reason"], search["flagged"], place(search)) == ("cut", False, "data/many.txt:3")
    assert "entry number 30." in output_of(search["retry"], repository)


def test_an_error_has_a_reason_and_no_flag(repository, agent, audit):
    agent.grep("walrus", "<tool_use_error>Path does not exist: doc</tool_use_error>", path="doc", failed=True)
    agent.bash("rg 'refund(order'", "Exit code 2\nrg: regex parse error:\nerror: unclosed group", failed=True)
    assert [(s["result"], s["reason"], s["flagged"], place(s)) for s in audit(agent)] == [
        ("error", "path", False, "docs/guide.md:1"),
        ("error", "syntax", False, "src/pay/refund.py:1"),
    ]


@pytest.mark.parametrize(
    ("said", "flagged"),
    [
        ("There is no cartTotal, so I will add one.", True),
        ("Good. Now the tests.", True),
        ("Let me try again.", False),
    ],
)
def test_a_miss_is_flagged_if_the_model_takes_it_for_absence(repository, agent, audit, said, flagged):
    agent.grep("cartTotal").reply(said)
    (search,) = audit(agent)
    assert (search["flagged"], search["said_next"]) == (flagged, said)


def test_a_check_that_a_rename_left_no_old_spelling_is_not_flagged(repository, agent, audit):
    agent.tool("Edit", "Done", file_path="src/cart.py", old_string="cartTotal", new_string="CartTotal")
    agent.grep("cartTotal").reply("Good, no uses are left.")
    (search,) = audit(agent)
    assert (search["reason"], search["flagged"]) == ("case", False)


def test_a_sub_agents_searches_are_listed_with_its_parents(repository, agent, ctxtop, tmp_path):
    path = agent.grep("zebra").write(tmp_path / f"{agent.id}.jsonl")
    Searcher(repository).grep("walrus", glob='"*.md"').write(tmp_path / agent.id / "subagents/agent-a1.jsonl")
    result = ctxtop("audit", path, "--json")
    (subagent,) = result.json["subagents"]
    assert [place(search) for search in subagent["searches"]] == ["docs/guide.md:1"]
    assert (result.code, result.json["flagged"], len(result.json["searches"])) == (1, 1, 1)
    assert "It missed docs/guide.md:1" in ctxtop("audit", path).out


# Files that have changed since.


def test_text_that_came_later(repository, agent, audit):
    agent.grep("zebra")
    (repository / "src/zoo.py").write_text("zebra = 1\n")
    (search,) = audit(agent)
    assert (search["reason"], place(search), search["tell_agent"]) == ("changed", "src/zoo.py:1", "")


def test_the_commit_of_that_time_is_used(repository, agent, audit):
    agent.grep("cartTotal").grep("ZEBRA")
    (repository / "src/cart.py").write_text("zebra = 1\n")
    git(repository, "commit", "-am", "Rewrite", when=LATER)
    then, never = audit(agent)
    assert (then["reason"], then["match"]["text"]) == ("case", "class CartTotal:")
    assert (len(then["match"]["commit"]), then["match"]["has_changed"]) == (40, True)
    assert never["reason"] == "absent"
    assert "have changed since" in never["notes"][0]


def test_a_check_that_an_edit_removed_a_word_is_no_miss(repository, agent, audit):
    agent.grep("walrus")
    (repository / "docs/guide.md").write_text("Nothing ships.\n")
    assert audit(agent)[0]["reason"] == "absent"


def test_a_checkout_in_another_place(repository, audit):
    agent = Searcher("D:\\work\\shop\\src")
    agent.tool("Read", "class CartTotal:", file_path="D:\\work\\shop\\src\\cart.py")
    agent.bash("cd /d/work/shop/src && rg walrus")
    (search,) = audit(agent, "--project", repository)
    assert (search["reason"], place(search)) == ("path", "docs/guide.md:1")


@pytest.mark.parametrize(("files_read", "reason"), [(1, "unknown"), (3, "case")])
def test_the_present_project_serves_if_it_has_the_sessions_files(repository, audit, files_read, reason):
    agent = Searcher("/gone/shop")
    for name in ["docs/guide.md", "src/cart.py", "src/pay/refund.py"][:files_read]:
        agent.tool("Read", "text", file_path=f"/gone/shop/{name}")
    assert audit(agent.grep("cartTotal"))[0]["reason"] == reason


# What the transcript alone shows.


def test_a_project_that_is_gone(repository, ctxtop, tmp_path):
    agent = Searcher("/gone/shop")
    agent.grep("cartTotal").grep("walrus").grep("pinata", glob='.env"').bash("ls", "a\n" * 500)
    agent.tool("Read", "1\tclass CartTotal:", file_path="/gone/shop/src/cart.py")
    path = agent.write(tmp_path / "session.jsonl")
    report = ctxtop("audit", path, "--json").json
    assert [search["reason"] for search in report["searches"]] == ["case", "unknown", "bad_filter"]
    growth = agent.prompts[4] - agent.prompts[0]
    assert report["searches"][0]["found_later"] == {
        "call": 5,
        "path": "src/cart.py",
        "calls": 4,
        "tokens": growth,
    }
    assert "/gone/shop is gone" in ctxtop("audit", path).out
    assert "The agent found it at call 5, in src/cart.py" in ctxtop("audit", path, "--call", 1).out


def test_what_the_agent_wrote_itself_is_not_found_later(agent, audit):
    agent.grep("zebra").tool("Write", "Done", file_path="zoo.py", content="zebra = 1")
    agent.tool("Read", "zebra = 1", file_path="zoo.py")
    assert audit(agent, "--no-rerun")[0]["found_later"] is None


def test_a_stray_quote_is_flagged_beside_a_glob_that_works(agent, audit):
    (search,) = audit(agent.grep("total", "a.py:total", glob='*.py *.md"'))
    assert (search["result"], search["reason"], search["flagged"]) == ("hits", None, True)


# Limits.


def test_nothing_of_a_command_is_run(repository, agent, audit):
    for command in ("rg --pre touch zebra", "rg $(touch ran)", "rg zebra; touch ran", "rg -e --pre=touch"):
        agent.bash(command)
    agent.grep("--pre=touch", glob="--pre=touch")
    before = {path: path.stat().st_mtime for path in repository.rglob("*")}
    assert [search["reason"] for search in audit(agent)] == [
        "unknown",
        "unknown",
        "absent",
        "absent",
        "absent",
    ]
    assert {path: path.stat().st_mtime for path in repository.rglob("*")} == before


def test_no_program_that_gits_settings_name_is_run(repository, agent, audit):
    (repository / ".gitattributes").write_text("* filter=mark\n")
    # Git reads a file through its filter if the index is no newer than the file.
    os.utime(repository / ".git/index", (WRITTEN.timestamp(), WRITTEN.timestamp()))
    git(repository, "config", "filter.mark.clean", "touch ran; cat")
    git(repository, "config", "filter.mark.required", "true")
    (repository / "docs/guide.md").write_text("Rewritten.\n")
    (search,) = audit(agent.grep("WALRUS"))
    assert search["match"]["commit"]
    assert not (repository / "ran").exists()


def test_a_repositorys_own_git_is_not_run(repository, agent, audit, monkeypatch):
    (repository / "git").write_text("#!/bin/sh\n: > ran\n")
    (repository / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f".{os.pathsep}{os.environ['PATH']}")
    audit(agent.grep("zebra"))
    assert not (repository / "ran").exists()


def test_nothing_outside_the_project_is_read(repository, agent, audit, tmp_path):
    write_files(tmp_path, {"other/zoo.txt": b"Zebra\n"})
    (repository / "link").symlink_to(tmp_path / "other")
    for path in ("../other", str(tmp_path / "other"), "link", "l*/zoo.txt", "."):
        agent.grep("zebra", path=path)
    assert [search["match"] for search in audit(agent)] == [None] * 5


def test_a_folder_without_git_is_searched_only_for_the_persons_own_session(ctxtop, home, tmp_path):
    write_files(tmp_path, {"notes/zoo.txt": b"Zebra\n"})
    agent = Searcher(tmp_path / "notes").grep("zebra")
    paths = [agent.write(home / ".claude/projects/notes/a.jsonl"), agent.write(tmp_path / "a.jsonl")]
    reasons = [ctxtop("audit", path, "--json").json["searches"][0]["reason"] for path in paths]
    assert reasons == ["case", "unknown"]


def test_the_transcript_is_not_its_own_match(repository, agent, ctxtop):
    path = agent.grep("zebra").write(repository / "session.jsonl")
    assert ctxtop("audit", path, "--json").json["searches"][0]["reason"] == "absent"


def test_the_limit_of_time(repository, agent, ctxtop, tmp_path):
    path = agent.grep("cartTotal").write(tmp_path / "session.jsonl")
    report = ctxtop("audit", path, "--json", "--seconds", "1e-9").json
    assert report["searches"][0]["reason"] == "unknown"
    assert "1 search was not tried again" in report["notes"][0]
    assert ctxtop("audit", path, "--seconds", "0").code == 2


def test_without_ripgrep(repository, agent, ctxtop, tmp_path, monkeypatch):
    monkeypatch.setattr(explaining, "ripgrep", lambda: None)
    assert "ripgrep was not found" in ctxtop("audit", agent.grep("a").write(tmp_path / "s.jsonl")).out


def test_an_agents_shell_is_shown_nothing_that_it_may_not_read(repository, agent, ctxtop, home, monkeypatch):
    secret = "ghp_" + "x7Kq2mZ9" * 4 + "Ab3d"
    settings = json.dumps({"permissions": {"deny": ["Read(./docs/**)"]}}).encode()
    files = {
        ".claude/settings.json": settings,
        ".env": b"LEMUR=1\n",
        "src/ci.py": f'TOKEN = "{secret}"'.encode(),
    }
    write_files(repository, files)
    for pattern in ("WALRUS", "narwhal", "lemur", "cartTotal", "token"):
        agent.grep(pattern)
    agent.grep("NARWHAL", path="dist").bash("grep -r var dist | head -1", "other")
    agent.bash("find . -name Docs")
    (repository / "src/cart.py").write_text("Rewritten.\n")
    path = agent.write(home / f".claude/projects/shop/{agent.id}.jsonl")
    assert all(search["match"] for search in ctxtop("audit", path, "--json").json["searches"])
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", agent.id)
    result = ctxtop("audit", "--json")
    assert [place(search) for search in result.json["searches"] if search["match"]] == ["src/ci.py:1"]
    assert secret not in result.out


def test_an_agents_shell_is_shown_no_line_of_a_private_key(repository, agent, ctxtop, home, monkeypatch):
    line = "QWERTYabcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQLemur"
    key = f"key: |\n  -----BEGIN PRIVATE KEY-----\n  {line[::-1]}\n  {line}\n  -----END PRIVATE KEY-----\n"
    write_files(repository, {"deploy.yml": key.encode()})
    agent.grep("lemur").write(home / f".claude/projects/shop/{agent.id}.jsonl")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", agent.id)
    result = ctxtop("audit", "--json")
    assert (place(result.json["searches"][0]), line in result.out) == ("deploy.yml:4", False)


def test_a_growing_session_tries_each_search_once(repository, agent, tmp_path, monkeypatch):
    session = agent.grep("cartTotal").load(tmp_path)
    log = search_log(session)
    assert [(search.reason, search.flagged) for search in log.catch_up()] == [("case", False)]
    monkeypatch.setattr(subprocess, "run", None)
    agent.reply("There is no cartTotal.")
    for _ in range(20):
        agent.grep("total", "a:total").write(session.location.path)
        while session.advance():
            pass
        searches = log.catch_up()
    assert [search.flagged for search in searches] == [True] + [False] * 20
