import json
import os
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxtop.core.agents.claude_code.settings import slug
from ctxtop.core.agents.discovery import active as active_sessions
from ctxtop.core.agents.discovery import finding as discovery
from ctxtop.core.agents.discovery.active import ActiveSessions
from ctxtop.core.agents.discovery.finding import find_session, list_sessions, unreadable_stores
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.paths import data_home
from ctxtop.core.model.listing import Location


def record(kind, cwd, **more):
    return json.dumps(
        {"type": kind, "uuid": os.urandom(4).hex(), "parentUuid": None, "cwd": str(cwd), **more}
    )


def turn(cwd, tokens=5000):
    reply = {"id": "m", "model": "claude-opus-4-6", "content": [], "usage": {"input_tokens": tokens}}
    return f"{record('user', cwd, message={'content': 'Hello'})}\n{record('assistant', cwd, message=reply)}\n"


def session(home, name, *cwds, folder="filed", age=0, config=".claude"):
    path = home / config / "projects" / folder / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(turn, cwds)))
    os.utime(path, (time.time() - age,) * 2)
    return path


def append(path, cwd, tokens=6000):
    with path.open("a") as file:
        file.write(turn(cwd, tokens))


def repository(path):
    (path / ".git").mkdir(parents=True)
    return path


def ids(project=None, **options):
    return [listing.id for listing in list_sessions(project, **options)]


def test_a_session_belongs_to_every_folder_that_it_worked_in(tmp_path, home):
    first, middle, last, other = (repository(tmp_path / name) for name in ("a", "b", "c", "bb"))
    path = session(home, "moved", first, middle / "src", last)
    session(home, "elsewhere", other, age=5)
    for project in (first, middle, last):
        assert (ids(project), find_session(None, project).path) == (["moved"], path)
    assert list_sessions(first)[0].cwd == str(last)


def test_a_subfolder_does_not_rename_the_project(project, home):
    session(home, "s", project, project / "src")
    assert list_sessions(project)[0].project_name == "shop"


@pytest.mark.parametrize(
    "prompt",
    [
        'Fix\n\nthe   "cart"\tnow',
        "word " * 40,
        "<command-name>/review</command-name>\n<command-args>167 and 168</command-args>",
    ],
)
def test_a_title_is_fetched_from_its_pieces_without_reading_the_session(project, home, monkeypatch, prompt):
    path = session(home, "one", project)
    path.write_text(path.read_text().replace('"Hello"', json.dumps(prompt)))
    (first,) = list_sessions()
    monkeypatch.setattr(discovery, "listing_of", lambda *_, **__: pytest.fail("A transcript was read."))
    assert first.title
    assert list_sessions() == [first]


def test_many_sessions_are_listed_again_from_a_cache_that_holds_no_text(project, home, monkeypatch):
    grown, named = session(home, "grown", project), session(home, "named", project, project / "src", age=5)
    with named.open("a") as file:
        file.write(json.dumps({"type": "custom-title", "customTitle": 'The "Zanzibar" fix'}) + "\n")
    escaped = session(home, "escaped")
    escaped.write_text(record("user", project, message={"content": "Café"}) + "\n")
    first = list_sessions()
    cache = data_home() / "cache.db"
    assert b"Hello" not in cache.read_bytes() and b"Zanzibar" not in cache.read_bytes()

    opened, listing_of = [], discovery.listing_of
    monkeypatch.setattr(
        discovery,
        "listing_of",
        lambda agent, at, **more: opened.append(at.path) or listing_of(agent, at, **more),
    )
    assert (list_sessions(), opened) == (first, [escaped])
    append(grown, project, 7000)
    assert {each.id: each.prompt_tokens for each in list_sessions()}["grown"] == 7000
    cache.write_bytes(b"damaged")
    assert {each.title for each in list_sessions()} == {"Hello", 'The "Zanzibar" fix', "Café"}


@pytest.mark.parametrize(("kind", "expected"), [("worktrees", ["s"]), ("modules", [])])
@pytest.mark.parametrize("place", ["shop/.claude/worktrees/fix", "shop-fix"])
def test_worktrees_belong_to_their_repository_and_submodules_do_not(project, home, place, kind, expected):
    tree = project.parent / place
    tree.mkdir(parents=True)
    (tree / ".git").write_text(f"gitdir: {os.path.relpath(project / '.git' / kind / 'fix', tree)}\n")
    session(home, "s", tree)
    assert (ids(project), ids(tree)) == (expected, ["s"])


def test_of_two_files_with_one_id_the_one_with_calls_is_taken(project, home):
    full = session(home, "abc", project, age=60)
    stub = session(home, "abc", folder="other")
    stub.write_text(record("user", project, message={"content": "Hello"}) + "\n")
    assert [listing.location.path for listing in list_sessions()] == [full]
    assert find_session(None, project).path == find_session("ab", project).path == full


@given(
    st.lists(st.tuples(st.integers(1, 40), st.integers(0, 30_000), st.integers(1, 2)), min_size=1, max_size=4)
)
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_last_call_is_found_behind_any_run_of_progress(project, home, runs):
    path, inner = session(home, "s", project), json.loads(turn(project, 99_000).splitlines()[1])
    for number, (lines, size, tools) in enumerate(runs, 1):
        append(path, project, number)
        with path.open("a") as file:
            for line in range(lines):
                data = {"message": inner, "prompt": "x" * (size * line % 30_001)}
                progress = {
                    "type": "progress",
                    "data": data,
                    "parentToolUseID": f"toolu_{number}_{line % tools}",
                }
                file.write(json.dumps(progress, separators=(",", ":")) + "\n")
    assert list_sessions()[0].prompt_tokens == len(runs)


def test_a_command_for_the_model_is_a_title_and_one_for_the_agent_is_not(project, home):
    texts = (
        "<command-name>/clear</command-name>",
        "<command-message>fix</command-message>"
        "<command-name>/fix</command-name><command-args>cart</command-args>",
    )
    session(home, "s").write_text(
        "".join(record("user", project, message={"content": text}) + "\n" for text in texts)
    )
    assert list_sessions()[0].title == "/fix cart"


def test_several_config_folders(project, home, monkeypatch):
    session(home, "work", project, config="work", age=5)
    session(home, "own", project, config="own")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"{home}/work,{home}/own")
    assert ids(project) == ["own", "work"]


def test_recent_sessions_with_their_sub_agents(project, home):
    session(home, "old", project, age=7200)
    session(home, "new", project, age=5)
    session(home, "agent-1", project, folder="filed/new/subagents")
    assert ids(project, since=time.time() - 3600) == ["new"]
    assert ids(project, since=time.time() - 3600, subagents=True) == ["agent-1", "new"]


def test_side_files_are_sub_agents_and_saved_outputs(project, home):
    session(home, "s", project)
    for name, folder in (("agent-1", "/s/subagents/flow"), ("agent-2", ""), ("out", "/s/tool-results")):
        session(home, name, project, folder=f"filed{folder}")
    session(home, "agent-acompact-3", project, folder="filed/s/subagents")
    files = agent_named("claude-code").side_files()
    found = {(os.path.basename(file.path), file.session, file.is_output) for file in files}
    assert found == {("agent-1.jsonl", "s", False), ("agent-2.jsonl", "", False), ("out.jsonl", "s", True)}


def test_pi_sessions_in_the_projects_own_folder(project):
    (project / ".pi/log").mkdir(parents=True)
    (project / ".pi/settings.json").write_text('{"sessionDir": ".pi/log"}')
    (project / ".pi/log/1_p.jsonl").write_text(
        json.dumps({"type": "session", "id": "p", "cwd": str(project)})
    )
    assert ids(project) == ["p"]


def test_odd_files_cost_no_other_session(project, home, ctxtop):
    folder = session(home, "s", project).parent
    session(home, os.fsdecode(b"caf\xe9"), project, age=5)
    (folder / "folder.jsonl").mkdir()
    (folder / "gone.jsonl").symlink_to("nowhere")
    folder.with_name("loop").symlink_to("loop")
    assert [each["id"][:3] for each in ctxtop("sessions", "--json").json["sessions"]] == ["s", "caf"]
    assert len(ActiveSessions().poll()) == 2


def test_a_store_that_cannot_be_read_is_reported(project, home, ctxtop):
    database = home / ".local/share/opencode/opencode.db"
    database.parent.mkdir(parents=True)
    database.write_bytes(b"SQLite format 3\0" + b"damaged" * 999)
    assert [problem.agent for problem in unreadable_stores()] == ["opencode"]
    with pytest.raises(NothingFound, match=r"opencode\.db"):
        find_session(None, project)
    session(home, "s", project)
    result = ctxtop("sessions", "--json")
    assert (result.code, len(result.json["sessions"]), "opencode.db" in result.err) == (0, 1, True)


def test_the_newest_among_many_is_found_again_without_opening_them(tmp_path, project, home, monkeypatch):
    older, newer = session(home, "older", project, age=90), session(home, "newer", project, age=60)
    visitor = session(home, "visitor", tmp_path, folder="other", age=30)
    assert find_session(None, project).path == newer
    with monkeypatch.context() as patch:
        patch.setattr(discovery, "listing_of", lambda *_, **__: pytest.fail("A transcript was opened."))
        assert find_session(None, project).path == newer
    for age, path in ((20, older), (10, visitor)):
        append(path, project)
        os.utime(path, (time.time() - age,) * 2)
        assert find_session(None, project).path == path
    assert session(home, "fresh", project, folder="new") == find_session(None, project).path
    (home / ".claude/projects/new/fresh.jsonl").unlink()
    assert find_session(None, project).path == visitor


def active(watch):
    return {each.listing.id: each.listing.prompt_tokens for each in watch.poll()}


def test_new_resumed_and_deleted_sessions_are_noticed(project, home):
    watch = ActiveSessions(600)
    assert active(watch) == {}
    old = session(home, "old", project, age=9000)
    (home / ".claude/projects/empty").mkdir()
    assert active(watch) == {}
    new = session(home, "new", project, folder="empty")
    assert active(watch) == {"new": 5000}
    append(old, project)
    new.unlink()
    assert active(watch) == {"old": 6000}
    session(home, "agent-1", project, folder="filed/old/subagents")
    assert [(each.listing.id, each.parent) for each in watch.poll()] == [
        ("old", None),
        ("agent-1", Location(old)),
    ]


def test_old_files_take_turns(project, home, monkeypatch):
    monkeypatch.setattr(active_sessions, "_NEWEST", 1)
    paths = [session(home, f"s{number}", project, age=9000 + number) for number in range(5)]
    watch = ActiveSessions(600)
    assert active(watch) == {}
    append(paths[-1], project)
    assert [active(watch) for _ in paths][-1] == {"s4": 6000}


def test_an_open_session_is_active_however_quiet(project, home):
    session(home, "quiet", project, age=9000)
    session(home, "killed", project)
    (home / ".claude/sessions").mkdir()
    for pid, name in ((os.getpid(), "quiet"), (1 << 30, "killed")):
        process = {"pid": pid, "sessionId": name, "cwd": str(project), "status": "idle"}
        (home / f".claude/sessions/{pid}.json").write_text(json.dumps(process))
    killed, quiet = ActiveSessions(600).poll()
    assert (killed.process, killed.is_closed) == (None, True)
    assert (quiet.process.pid, quiet.process.is_busy, quiet.is_closed) == (os.getpid(), False, False)


def test_a_damaged_or_empty_file_does_not_hide_the_real_session(project, home):
    real = session(home, "real", project, folder=slug(project), age=60)
    real.with_name("damaged.jsonl").write_bytes(bytes(range(128, 256)) * 9)
    real.with_name("empty.jsonl").touch()
    problems = []
    assert find_session(None, project).path == real
    assert ids(project, problems=problems) == ["real"]
    assert ["damaged.jsonl" in problem.message for problem in problems] == [True]
