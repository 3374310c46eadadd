import os
import time

import pytest

from ctxtop.core.agents.claude_code.settings import slug
from ctxtop.core.analysis.live import MoveKind, Whereabouts
from ctxtop.core.api.session import locate_session, open_session
from tests.builders import Codex
from tests.live.machine import Live


@pytest.fixture
def watching(project):
    """Starts to watch a session. Returns a function that gives the next move as a kind and an id."""

    def start(log):
        whereabouts, session = Whereabouts(project), open_session(log.path)

        def move(now_on=None):
            nonlocal session
            session = open_session(now_on.path) if now_on else session
            found = whereabouts.poll(session).move
            return found and (found.kind, found.listing.id)

        assert move() is None
        return move

    return start


def test_a_prompt_in_another_session_is_followed_once(live, watching):
    other = live("b").answers()
    move = watching(live("a").answers())
    other.works_on()
    assert [move(), move()] == [(MoveKind.WENT, "b"), None]


def test_an_agents_own_work_in_another_session_is_not_the_person(live, watching):
    other = live("b").works_on()
    move = watching(live("a").answers())
    other.run("make", "built")
    other.save()
    assert move() is None


def test_a_session_at_work_is_not_left(live, watching):
    move = watching(live("a").works_on())
    live("b").works_on()
    assert move() == (MoveKind.ALSO, "b")


def test_a_session_that_waits_for_a_permission_is_not_left(live, watching):
    move = watching(live("a").works_on().opened("waiting", waiting_for="permission prompt"))
    live("b").works_on()
    assert move() == (MoveKind.ALSO, "b")


def test_escape_in_another_session_is_not_followed(live, watching):
    other = live("b").works_on()
    move = watching(live("a").answers())
    other.user("[Request interrupted by user for tool use]")
    other.save()
    assert move() is None


def test_it_does_not_hop_straight_back(live, watching):
    first = live("a").answers()
    move = watching(first)
    second = live("b").answers()
    assert (move(), move(second)) == ((MoveKind.WENT, "b"), None)
    first.answers()
    assert move() == (MoveKind.ALSO, "a")


def test_the_process_is_followed_to_its_next_session_even_from_one_at_work(live, watching):
    move = watching(live("a").works_on().opened("busy"))
    cleared = live("b")
    cleared.user("<command-name>/clear</command-name>")
    cleared.save().opened()
    assert move() == (MoveKind.REPLACED, "b")


def test_a_resumed_session_is_followed_before_anything_is_typed(live, watching):
    old = live("b", minutes_ago=9000).answers()
    move = watching(live("a").answers())
    old.opened(pid=os.getppid())
    assert move() == (MoveKind.WENT, "b")


def test_scripts_and_other_projects_are_not_followed(live, watching, home, tmp_path):
    move = watching(live("a").answers())
    live("b").works_on().opened("busy", kind="sdk")
    Live(home, tmp_path / "billing", "c").works_on()
    assert move() is None


def test_a_script_that_has_ended_is_not_followed(live, watching):
    move = watching(live("a").answers().opened())
    live("b", entrypoint="sdk-cli").answers()
    assert move() is None


def test_a_project_with_only_scripts_follows_them_and_then_the_person(live, watching, project):
    first = live("a", entrypoint="sdk-cli").answers()
    assert locate_session(None, project).path == first.path
    move = watching(first)
    second = live("b", entrypoint="sdk-cli").answers()
    assert (move(), move(second)) == ((MoveKind.WENT, "b"), None)
    live("c").answers()
    assert move() == (MoveKind.WENT, "c")


@pytest.mark.parametrize(
    ("hours_ago", "is_open", "expected"), [(2, False, "own"), (70, True, "own"), (70, False, "hook")]
)
def test_the_newest_session_is_the_persons_while_it_is_in_use(live, project, hours_ago, is_open, expected):
    own = live("own")
    own.path = own.path.parent.with_name(slug(project)) / own.path.name
    own.answers()
    os.utime(own.path, (time.time() - hours_ago * 3600,) * 2)
    if is_open:
        own.opened()
    live("hook", entrypoint="sdk-cli").answers()
    assert locate_session(None, project).path.stem == expected


@pytest.mark.parametrize(("first", "then"), [("cli", "sdk-cli"), ("sdk-cli", "cli")])
def test_a_session_that_a_person_began_or_took_up_is_the_persons(live, project, first, then):
    live("older").answers()
    log = live("shared", entrypoint=first).answers()
    log.entrypoint = then
    log.answers()
    assert locate_session(None, project).path == log.path


def test_codex_exec_is_a_script(live, project, home):
    own = live("own").answers()
    run = Codex(cwd=project, meta={"source": "exec"})
    run.user("Write a commit message")
    run.reply("Done.")
    run.write(home / ".codex/sessions/2026/09/01/rollout-a.jsonl")
    assert locate_session(None, project).path == own.path


def test_a_file_that_moves_is_the_same_session(live, watching):
    log = live("a").works_on()
    move = watching(log)
    (worktree := log.path.parent.with_name("shop-worktree")).mkdir()
    log.path.rename(worktree / log.path.name)
    assert move() == (MoveKind.FILE_MOVED, "a")


def test_at_the_start_an_open_session_is_preferred_to_a_closed_one(live, project):
    live("b").answers().opened()
    move = Whereabouts(project).poll(open_session(live("a").answers().path)).move
    assert (move.kind, move.listing.id) == (MoveKind.WENT, "b")
