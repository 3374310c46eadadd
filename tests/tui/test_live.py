"""The table of live sessions, and following the person from one session to the next."""

import os
import time

import pytest

from ctxtop.core.api.top import top
from ctxtop.core.views.top import cells_of
from ctxtop.tui.screens.table import heading_line, live_rows
from ctxtop.tui.signals import Signals
from tests.builders import Pi, short_session
from tests.live.conftest import live
from tests.live.machine import Live
from tests.tui.driver import NARROW, WIDE, driving

__all__ = ["live"]


async def test_it_goes_where_the_person_went_and_says_so(project, live):
    live("a").answers("Find the bug.")
    async with driving(project) as app:
        await app.see("◆ waiting for you")
        live("b").works_on("Rename the coupons.")
        await app.see("Followed you to “Rename the coupons.”", "● working")
        assert app.watched.session.reader.id == "b"


@pytest.mark.parametrize("named", [True, False], ids=["named", "pinned"])
async def test_a_named_or_pinned_session_stays(project, live, named):
    first = live("a").answers("Find the bug.")
    async with driving(project, first.path if named else None) as app:
        await app.press(*([] if named else ["P"]))
        live("b").works_on("Rename the coupons.")
        await app.see("other session: n opens it", "pinned", "Find the bug.")
        await app.press("n")
        await app.see("Prompt 1 of 1 Rename the coupons.")


async def test_a_named_session_is_followed_when_its_file_moves(project, live):
    log = live("a").answers()
    async with driving(project, log.path) as app:
        (worktree := log.path.parent.with_name("shop-worktree")).mkdir()
        log.path = log.path.rename(worktree / log.path.name)
        log.answers()
        await app.see("The session has moved", "Call 2")


async def test_a_compaction_shows_before_the_next_call(project, live):
    log = live("a").answers().fills_up()
    async with driving(project) as app:
        await app.see("Compact now", "Tool results")
        log.compact("We read a log.", 5000, trigger="manual")
        log.save()
        await app.see("↓ compacted after call 32", "~5K of", "Carry on")
        await app.miss("Tool results")
        await app.press("left")
        await app.see("Call 32", "Tool results")


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_enter_opens_a_row_and_escape_comes_back(project, live, home, tmp_path, size):
    live("a").answers("Find the bug.").fills_up()
    (billing := tmp_path / "billing").mkdir()
    Live(home, billing, "b").works_on("Round the totals.").starts_subagent("Audit the refunds.")
    async with driving(project, size=size, table=True) as app:
        await app.see("2 live sessions", "Compact now", "billing Round the totals.", "└ Audit the refunds.")
        await app.press("down", "enter")
        await app.see("billing · Claude Code", "Call 1")
        assert app.main.workspace.project == billing
        await app.press("escape")
        await app.see("2 live sessions")
        await app.press("up", "enter")
        await app.see("Call 32")


async def test_the_bell_rings_once_when_a_session_comes_to_need_a_compaction(project, live):
    log, rung = live("a").answers(), []
    live("b").answers().fills_up()
    async with driving(project, table=True, bell=True) as app:
        app.app.signals.write = rung.append
        await app.see("Compact now", "Carry on")
        log.fills_up()
        await app.miss("Carry on")
        await app.pilot.pause(0.3)
    assert rung.count("\a") == 1


@pytest.mark.parametrize("keys", [["B"], ["B", "s", "escape"], []], ids=["on", "table behind", "off"])
async def test_a_session_rings_once_and_titles_the_terminal_when_it_is_time_to_compact(project, live, keys):
    log, written = live("a").answers(), []
    async with driving(project) as app:
        await app.see("waiting for you")
        app.app.signals.write = written.append
        await app.press(*keys)
        log.fills_up()
        await app.until(lambda: any("\x1b]2;Compact now · " in text for text in written))
        await app.pilot.pause(0.3)
    assert written.count("\a") == bool(keys)


def test_a_title_stays_text_and_the_old_one_comes_back():
    written = []
    signals = Signals(written.append, is_ringing=False)
    signals.set_title("a\x07\x1b\\\x9c\nb")
    signals.restore_title()
    signals.set_title("too late")
    first, last = written
    assert first.removeprefix("\x1b[22;2t\x1b]2;").removesuffix("\x1b\\").isprintable()
    assert last.endswith("\x1b[23;2t")


@pytest.mark.parametrize("size", [WIDE, (100, 20), NARROW])
async def test_the_table_names_the_agent_and_puts_a_blocked_one_first(project, live, size):
    live("a").answers("Find the bug.").fills_up().opened()
    live("b").works_on("Drop it.").opened("waiting", pid=os.getppid(), waiting_for="permission prompt")
    async with driving(project, size=size, table=True) as app:
        await app.see("Claude Code ! permission", "Compact now")
        assert app.app.table.list.item.id == "b"
        await app.press("enter")
        await app.see("permission", "Call 1")


async def test_a_folder_with_no_session_opens_the_table_until_one_starts(project, live, home, tmp_path):
    Live(home, tmp_path / "billing", "b").works_on("Round the totals.")
    async with driving(project) as app:
        await app.see("1 live session", "Round the totals.", f"No session in {project.name} yet.")
        live("a").works_on("Find the bug.")
        await app.see("Prompt 1 of 1 Find the bug.")


async def test_one_key_copies_the_line_that_compacts_even_over_ssh(project, live, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "remote")
    monkeypatch.delenv("TMUX", raising=False)
    more_rules = " ".join(f"Always keep the prices of shop number {n} in whole cents." for n in range(20))
    live("a").answers(f"{more_rules} Never touch the migrations.").fills_up()
    async with driving(project) as app:
        await app.press("2")
        await app.see("Compact now", "carry on $", "┴ pays after", "y copies /compact")
        await app.press("y")
        await app.see("Copied the /compact line to the terminal's clipboard")
        assert app.app.clipboard.startswith("/compact ") and len(app.app.clipboard) <= 800
        assert "Never touch the migrations." in app.app.clipboard


@pytest.mark.parametrize("window", [None, 200_000])
def test_a_row_is_drawn_at_every_width(live, window):
    live("a").answers().starts_subagent("Audit the refunds.")
    (session,) = top().sessions
    session.window_tokens = window
    size = cells_of(session, time.time()).window.split()[0]
    for width in range(-3, 200):
        lines = [row.draw(width) for row in live_rows([session], width, time.time())]
        if width >= 30:
            assert max(line.cell_length for line in lines) <= width
            assert any(size in line.plain for line in lines)


@pytest.mark.parametrize("size", [(40, 12), (30, 24)])
async def test_a_small_table_shows_a_session_with_no_known_window(project, home, size):
    pi = Pi(id="pi")
    pi.model = "homemade-7b"
    short_session(pi).write(home / ".pi/agent/sessions/e/1_pi.jsonl")
    (session,) = top().sessions
    assert session.window_tokens is None
    async with driving(project, size=size, table=True) as app:
        await app.see("1 live session", cells_of(session, time.time()).window.strip())


def test_a_pipe_gets_the_columns_of_the_app(ctxtop, live):
    live("a").answers("Find the bug.")
    _, headings, row = ctxtop("top").out.splitlines()
    assert headings.upper().split() == heading_line(160).plain.split()
    assert row.startswith("shop Find the bug.  Claude Code  waiting")
