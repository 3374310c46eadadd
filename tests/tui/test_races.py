"""Keys, the follower and workers, arriving in awkward orders."""

import os
import threading
import time

import pytest

from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import Progress
from ctxtop.core.search.store.store import Store
from ctxtop.tui.screens import table
from ctxtop.tui.tabs import search, usage
from ctxtop.tui.tabs import sources as store_changes
from ctxtop.tui.tabs.tools import ToolsTab
from tests.tui.driver import NARROW, WIDE, driving


@pytest.fixture
def hold(monkeypatch):
    """Makes a function wait for the test's leave. Returns the leave, and a list of the calls begun."""
    leave, begun = threading.Event(), []

    def patch(owner, name):
        original = getattr(owner, name)

        def held(*args, **kwargs):
            begun.append(args)
            while not leave.wait(0.01):
                if "cancelled" in kwargs and kwargs["cancelled"]():
                    raise Cancelled
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, held)
        return leave, begun

    yield patch
    leave.set()


@pytest.mark.parametrize("size", [WIDE, NARROW])
async def test_letters_typed_straight_after_a_key_are_not_commands(project, path, size):
    async with driving(project, path, size=size) as app:
        await app.burst("/quux exit\rw")
        await app.see("quux exit", "✗ absent")


async def test_enter_in_the_picker_waits_for_the_list(project, path, other_session, hold):
    os.utime(other_session(), (1e9, 1e9))
    leave, _ = hold(table, "list_sessions")
    async with driving(project, path) as app:
        await app.burst("scoupons\r")
        await app.see("Looking…")
        leave.set()
        await app.see("Call 3")


async def test_indexing_can_be_stopped_and_quitting_asks_first(project, access_log, hold):
    hold(store_changes, "index")
    async with driving(project) as app:
        await app.burst("iaccess.log\rq")
        await app.see("Not finished: Indexing")
        await app.press("n")
        await app.see("Indexing… · S stops")
        await app.press("S")
        await app.see("Stopped.")
        await app.miss("S stops")
        await app.press("ctrl+c")
        await app.until(lambda: app.app.return_code == 0)
    assert Store.of(project).sources() == []


async def test_findings_about_one_session_are_not_shown_for_the_next(project, path, other_session, hold):
    other_session()
    leave, begun = hold(search, "why_page")
    async with driving(project, path) as app:
        await app.burst("/zeppelin\rw")
        await app.until(lambda: begun)
        await app.burst("scoupons\r")
        await app.see("Call 3")
        leave.set()
        await app.miss("Explaining…")
        await app.settle()
        assert not app.main.panes[1].front._findings


async def test_a_first_bill_shows_its_progress_and_can_be_stopped(project, path, monkeypatch):
    def slow_scan(progress, cancelled, **_):
        progress(Progress("Reading sessions", 1, 4))
        while not cancelled():
            time.sleep(0.01)
        raise Cancelled

    monkeypatch.setattr(usage, "scan_usage", slow_scan)
    async with driving(project, path) as app:
        await app.press("6")
        await app.see("Reading sessions ━━━━━─", "25%")
        await app.press("S")
        await app.see("Stopped.")


async def test_a_growing_file_does_not_restart_an_analysis(project, log, path, hold):
    leave, begun = hold(ToolsTab, "analyse")
    async with driving(project, path) as app:
        await app.press("4")
        await app.until(lambda: begun)
        log.run("make", "built")
        log.write(path)
        await app.until(lambda: app.watched.calls == 6)
        assert not begun[0][-1].cancelled()
        leave.set()
        await app.until(lambda: len(begun) == 2)
        await app.see("Servers")


async def test_a_replaced_file_leaves_the_session_that_workers_hold_whole(project, path, other_session):
    async with driving(project, path) as app:
        await app.press("left")
        held = app.watched.session
        os.replace(other_session(), path)
        await app.see("Call 3", "○ idle")
        assert len(held.ledger.entries) == 5
