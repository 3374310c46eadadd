"""Which calls are searches, and how each ended."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.searching import requests_of, shell_reply, tool_reply
from ctxtop.core.analysis.searches.commands import search_in
from ctxtop.core.analysis.searches.finding import searches_of
from ctxtop.core.analysis.searches.loosening import Scope, command_for, near_trials
from ctxtop.core.analysis.searches.patterns import expression, fault_in
from ctxtop.core.model.shell import pipelines
from ctxtop.core.model.tools import ToolUse
from tests.agents.test_codex import command as ran
from tests.agents.test_codex import run_script
from tests.builders import Codex, Pi


def request_in(command):
    return search_in(pipelines(command)[0], "/shop")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            "rg -n -A 3 -g'*.go' --glob=!vendor total src",
            {"patterns": ("total",), "globs": ("*.go", "!vendor")},
        ),
        ("rg -e a -e b -tpy src docs", {"patterns": ("a", "b"), "types": ("py",), "paths": ("src", "docs")}),
        ("rg -S total", {"ignores_case": True}),
        ("rg -S Total", {"ignores_case": False}),
        ("rg -uu -- --flag", {"patterns": ("--flag",), "sees_hidden": True, "sees_ignored": True}),
        ("rg --files -g '*.py' | sort | sed -n '1,80p'", {"by_name": True, "limit": 80}),
        (
            'grep -rniA2 "a\\\\.b" --include=*.{ts,tsx} .',
            {"patterns": ("a\\.b",), "globs": ("*.ts", "*.tsx")},
        ),
        ("egrep -r total . | grep -v test | head", {"piped_through": "grep -v test", "limit": 10}),
        ("cat a.log | grep -c total", {"paths": ("a.log",), "shows": "counts"}),
        ("git -C api grep -n total -- '*.go'", {"folder": "/shop/api", "globs": ("*.go",)}),
        ("git grep total origin/main -- src", {"obstacle": "it searches another revision"}),
        (
            "find src -name '*.py' | xargs grep -l total",
            {"paths": ("src",), "globs": ("*.py",), "by_name": False},
        ),
        ("find . -name '*.py' -exec grep total {} +", {"patterns": ("total",), "globs": ("*.py",)}),
        (
            r"find . -maxdepth 2 \( -name a -o -iname b \)",
            {"globs": ("a", "b"), "max_depth": 2, "obstacle": ""},
        ),
        ("find . -name .git -prune -o -name a -print", {"globs": ("!.git", "a"), "obstacle": ""}),
        ("rg -i -s total", {"ignores_case": False}),
        ("rg --files src | rg -i cart", {"by_name": True, "patterns": ("cart",), "paths": ("src",)}),
        ("git ls-files -z '*.md' | xargs -0 grep total", {"by_name": False, "globs": ("*.md",)}),
        ("find . -name '*.py' -exec rg total {} +", {"patterns": ("total",), "globs": ("*.py",)}),
        (
            "gci src -r -Include *.py, *.ts -ErrorAction Stop | sls 'a, b','c'",
            {"paths": ("src",), "globs": ("*.py", "*.ts"), "patterns": ("a, b", "c"), "max_depth": None},
        ),
        ("find . -mmin -5", {"obstacle": "it has the test -mmin"}),
        ("fd -H -e py cart src", {"patterns": ("cart",), "globs": ("*.py",), "sees_hidden": True}),
        (
            "Select-String -Path a.md,b.md -Pattern 'x+' -SimpleMatch",
            {"paths": ("a.md", "b.md"), "syntax": "fixed"},
        ),
        ('grep -r "$NAME" .', {"obstacle": "it has a shell variable"}),
        ("grep -r '$NAME' .", {"patterns": ("$NAME",), "obstacle": ""}),
        ('grep -r "\\$NAME" .', {"patterns": ("$NAME",), "obstacle": ""}),
    ],
)
def test_what_a_command_asks_for(command, expected):
    request = request_in(command)
    assert {name: getattr(request, name) for name in expected} == expected


@pytest.mark.parametrize(
    "command",
    [
        "make | grep FAIL",
        "git log --grep fix",
        "git commit -m grep",
        "echo rg a",
        "echo '$(rg a)'",
        "git ls-files | wc -l",
        "rg --version",
        "find . -delete",
    ],
)
def test_commands_that_search_no_files(command):
    assert request_in(command) is None


@pytest.mark.parametrize(
    ("command", "meaning"),
    [
        (r"grep 'a\|b(c)+' f", r"a|b\(c\)\+"),
        (r"grep '\(a\)\{2\}x{2}' f", r"(a){2}x\{2\}"),
        (r"grep '*a^b$c$' f", r"\*a\^b\$c$"),
        (r"grep -E '\<a{2}|{[\]' f", r"\ba{2}|\{[\\]"),
        ("grep -F 'a.b' f", r"a\.b"),
    ],
)
def test_greps_patterns_in_ripgreps_syntax(command, meaning):
    assert expression(request_in(command)) == meaning


@pytest.mark.parametrize(
    ("command", "reply", "results"),
    [
        ("grep -rn total src", "(Bash completed with no output)", ["empty"]),
        ("rg -g x total", "Exit code 2\nNo files were searched, which means a filter", ["empty"]),
        ("rg total | head -2", "a:total\nb:total", ["cut"]),
        ("rg total | head -3", "a:total\nb:total", ["hits"]),
        ("grep -r total . | wc -l", "       0", ["empty"]),
        ("grep -c total a b", "a:0\nb:10", ["hits"]),
        ("grep total a || echo clean", "clean", ["empty"]),
        ("rg total gone", "Exit code 2\nrg: gone: No such file or directory (os error 2)", ["error"]),
        ("rg total gone src", "rg: gone: No such file or directory (os error 2)\nsrc/a:total", ["hits"]),
        ("rg 'a('", "rg: regex parse error:\n    (?:a()\n    ^\nerror: unclosed group", ["error"]),
        ("rg a; echo ---; rg b; echo ---; rg c", "---\nf:b\n---", ["empty", "hits", "empty"]),
        ("git status; grep walrus f; grep total f", "On branch main\nthe total", ["empty", "hits"]),
        ("rg total src; rg total docs", "docs/a.md:total", ["empty", "hits"]),
        ("grep -c a f && echo next && grep b f", "0", ["empty", "error"]),
        ("grep a f || rg b", "Exit code 1\n(eval):1: parse error near `('", ["error", "error"]),
        ("rg a /", "Command running in background with ID: b1.", ["error"]),
        ("make; grep cart cover.out", "ok\nshop/cart.go:36.1 1", ["hits"]),
        ("grep walrus f && grep total f", "Exit code 1", ["empty", "error"]),
        ("rg total || rg walrus", "a.py:total", ["hits", "error"]),
        ("grep -q total f && echo yes || echo no", "no", ["empty"]),
        ("if grep -q total f; then echo yes; fi", "yes", ["hits"]),
        ("grep -q total f || echo gone; rg walrus | head -1", "gone\na:walrus", ["empty", "cut"]),
        ("cd gone && rg total", "bash: line 1: cd: gone: No such file or directory", ["error"]),
    ],
)
def test_how_a_search_in_a_shell_ended(agent, tmp_path, command, reply, results):
    assert [search.result for search in searches_of(agent.bash(command, reply).load(tmp_path))] == results


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("(cd src && rg a); (cd docs && rg b); rg c", ["src", "docs", "."]),
        ("cd src; bash -c 'cd pay; rg a'; rg b", ["src/pay", "src"]),
        ("cd src; cd pay; cd -; rg a", ["src"]),
        ("pushd src; rg a; popd; rg b", ["src", "."]),
        ('cd src; echo "$(cd pay; rg a | wc -l)"; rg b', ["src/pay", "src"]),
    ],
)
def test_the_folder_that_a_search_ran_in(agent, project, tmp_path, command, folders):
    searches = searches_of(agent.bash(command).load(tmp_path))
    assert [search.request.folder for search in searches] == [(project / name).as_posix() for name in folders]


def test_a_search_whose_output_was_captured_is_listed_as_unseen(agent, audit):
    (search,) = audit(agent.bash("count=$(grep -c total cart.py); echo $count", "0"), "--no-rerun")
    assert (search["query"], search["flagged"], search["reply"]) == ("total", False, "")
    assert "not shown" in search["cause"]


@pytest.mark.parametrize(
    ("reply", "options", "result"),
    [
        (
            "No matches found\n\n[Showing results with pagination = limit: 5, offset: 0]",
            {"head_limit": 5},
            "empty",
        ),
        ("a:x\n\n[Showing results with pagination = limit: 5, offset: 0]", {"head_limit": 5}, "hits"),
        ("Found 2 files limit: 2\na\nb", {"head_limit": 2}, "cut"),
        ("a:x\n\n[Showing results with pagination = limit: 250]", {}, "cut"),
        ("<persisted-output>\nOutput too large. Full output saved to: /x\na:x", {}, "cut"),
        ("<tool_use_error>Path does not exist: x</tool_use_error>", {"failed": True}, "error"),
    ],
)
def test_how_a_tools_search_ended(agent, tmp_path, reply, options, result):
    (search,) = searches_of(agent.grep("x", reply, **options).load(tmp_path))
    assert search.result == result


@pytest.mark.parametrize(
    ("agent", "tool", "arguments", "expected"),
    [
        (
            "claude-code",
            "Grep",
            {"pattern": "a", "glob": "*.a,*.b *.{c,d}"},
            {"globs": ("*.a", "*.b", "*.{c,d}")},
        ),
        ("claude-code", "Glob", {"pattern": "/x/y/**/*.go"}, {"paths": ("/x/y/",), "globs": ("**/*.go",)}),
        (
            "gemini",
            "grep_search",
            {"pattern": "a", "dir_path": "src"},
            {"paths": ("src",), "ignores_case": True},
        ),
        ("gemini", "grep_search", {"pattern": "a", "case_sensitive": True}, {"ignores_case": False}),
        ("opencode", "grep", {"pattern": "a", "include": "*.ts"}, {"globs": ("*.ts",)}),
        ("copilot", "grep", {"pattern": "a", "paths": ["b", "c"]}, {"paths": ("b", "c"), "shows": "names"}),
        ("pi", "grep", {"pattern": "a(", "literal": True, "limit": 7}, {"syntax": "fixed", "limit": 7}),
        ("cline", "search_codebase", {"queries": ["a"]}, {"patterns": ("a",)}),
        ("atif", "Grep", {"pattern": {"odd": 1}, "head_limit": -1}, {"obstacle": "it has no pattern"}),
    ],
)
def test_what_each_agents_tool_asks_for(agent, tool, arguments, expected):
    (request,) = requests_of(agent, ToolUse(tool), json.dumps(arguments))
    assert {name: getattr(request, name) for name in expected} == expected


@pytest.mark.parametrize(
    "text",
    [
        "Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 1\nOriginal token count: 0\nOutput:\n",
        '{"output":"","metadata":{"exit_code":1}}',
        '{\n  "returncode": 1,\n  "output": ""\n}',
        "(no output)\n\nCommand exited with code 1",
        "\n<shellId: 3 completed with exit code 1>",
        "Output: (empty)\nExit Code: 1\nProcess Group PGID: 77",
    ],
)
def test_what_agents_write_around_no_output(text):
    reply = shell_reply(text)
    assert (reply.lines, reply.exit_code) == ([], 1)


def test_notes_of_other_agents_tools_are_no_matches():
    assert tool_reply('No matches found for pattern "a" in path "src".').lines == []
    assert tool_reply("Found 300 matches\na\n(Results truncated: showing 100 of 300 matches)").is_cut


def test_cline_answers_each_query_apart():
    answers = {"a": "No results found for pattern: a\nSearched 9 files.", "b": "Found 1 result\nx.py:1:1"}
    text = text_of([{"query": query, "result": result, "success": True} for query, result in answers.items()])
    assert (tool_reply(text, "a").lines, tool_reply(text, "b").lines) == ([], ["x.py:1:1"])
    assert shell_reply(text_of([{"query": "rg a", "result": "", "success": False}])).lines == []


def test_pis_tools_and_shell(tmp_path):
    pi = Pi()
    pi.user("Look.")
    (use,) = pi.reply(tools=[("find", {"pattern": "*.rs"})])
    pi.result(use, "No files found matching pattern")
    pi.run("rg total", "a:total")
    searches = searches_of(pi.load(tmp_path))
    assert [(search.tool, search.result) for search in searches] == [("find", "empty"), ("bash", "hits")]


def test_each_search_of_a_codex_script_has_its_own_output(tmp_path):
    codex = Codex()
    codex.user("Look.")
    commands = [ran("rg walrus", "", exit_code=1), ran("cat zoo", "a walrus"), ran("rg total", "a:total")]
    script = "for (const cmd of all) text(await tools.exec_command({cmd}))"
    run_script(codex, script, commands, "", "a walrus", "a:total")
    searches = searches_of(codex.load(tmp_path))
    assert [(search.request.query, search.result) for search in searches] == [
        ("walrus", "empty"),
        ("total", "hits"),
    ]
    assert searches[0].is_sure


def test_a_slow_search_gets_the_output_that_a_later_call_collects(tmp_path):
    codex = Codex()
    codex.user("Look.")
    codex.run("rg total /", "Chunk ID: 1\nProcess running with session ID 7\nOutput:\n")
    (use,) = codex.reply(tools=[("write_stdin", {"session_id": 7, "chars": ""})])
    codex.result(use, "Chunk ID: 2\nProcess exited with code 0\nOutput:\na:total")
    assert [(search.run.call, search.result) for search in searches_of(codex.load(tmp_path))] == [(1, "hits")]


PROGRAMS = ["rg", "grep", "git grep", "find", "fd", "Select-String"]
PIECES = (
    "-e -g -r -t -A --include --files -- -name -path -o -not -prune -exec -maxdepth -Pattern "
    "| head xargs grep a . / * ** ! {a,b} '[' '\\' '(' '' 'a|b' 'a\\|b' '\"' $x '{1' '!(a)' '*/['"
)


@settings(max_examples=300)
@given(st.sampled_from(PROGRAMS), st.lists(st.sampled_from(PIECES.split()), max_size=8))
def test_any_command_can_be_read_and_loosened(program, words):
    if request := request_in(" ".join([program, *words])):
        fault = fault_in(request)
        for tried in [request, *([fault.meant] if fault else []), *(t.request for t in near_trials(request))]:
            assert Scope(tried).covers("/shop/src/a.py") in (True, False)
            assert command_for(tried, "/shop").startswith(("rg ", "fd "))
