"""Every tab and the table, wide and narrow, on the demo's data at a fixed time.

Update them with `pytest tests/tui/test_snapshots.py --snapshot-update`, and look at the report.
"""

import sys
import time
from datetime import UTC, datetime

import pytest

from ctxtop.core.api.install import staged_demo
from ctxtop.tui.viewable import Viewable
from tests.tui.driver import NARROW, WIDE, Driver, RecordingApp

NOW = datetime(2026, 9, 1, 12, tzinfo=UTC)
# The keys that lead to each screen, and words that show once it is complete. A wide one holds two tabs.
WIDE_SCREENS = {
    "window-prompts": ("", "sources"),
    "by-prompt-hits": ("r/checkout_failed\r", "left at call"),
    "tools-probe": ("94", "Bash"),
    "advice-usage": ("62", "would have saved"),
    "by-file-sources": ("8rrrj", "src/"),
}
NARROW_SCREENS = {
    "window": ("", "Prompt"),
    "by-command": ("rr", "pytest"),
    "tools": ("4", "tokens"),
    "advice": ("2", "enter explains"),
    "prompts": ("5", "sources"),
    "search": ("/checkout_failed\r", "left at call"),
    "probe": ("9", "plant"),
    "sources": ("8", "src/"),
    "usage": ("6", "would have saved"),
    "searches": ("3", "flagged"),
}


@pytest.fixture
def demo(monkeypatch):
    # A footnote shows a byte offset, which the length of the home's path shifts.
    monkeypatch.setattr(Viewable, "footnote", property(lambda self: "", lambda self, value: None))
    monkeypatch.setitem(sys.modules, "ctok", None)  # Only newer Pythons have it, and it changes the counts.
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", NOW.timestamp)
        patch.setenv("TZ", "UTC")
        time.tzset()
        with staged_demo(NOW) as staged:
            yield staged
    time.tzset()


def after(keys, sign):
    async def prepare(pilot):
        app = Driver(pilot)
        await app.settle()
        await app.until(lambda: app.watched.flagged and app.watched.points)
        await app.burst(keys)
        await app.see(sign)
        await app.miss("Working it out")
        await app.settle()

    return prepare


@pytest.mark.parametrize("name", WIDE_SCREENS)
def test_wide(snap_compare, demo, name):
    app = RecordingApp(demo.project, demo.session)
    assert snap_compare(app, terminal_size=WIDE, run_before=after(*WIDE_SCREENS[name]))


@pytest.mark.parametrize("name", NARROW_SCREENS)
def test_narrow_and_light(snap_compare, demo, name):
    app = RecordingApp(demo.project, demo.session, light=True)
    assert snap_compare(app, terminal_size=NARROW, run_before=after(*NARROW_SCREENS[name]))


@pytest.mark.parametrize("size", [(160, 14), (100, 14), NARROW], ids=["wide", "medium", "narrow"])
def test_top(snap_compare, demo, size):
    async def prepare(pilot):
        app = Driver(pilot)
        await app.see("Compact now", "Carry on")
        await app.miss("reading…")

    assert snap_compare(RecordingApp(demo.project, table=True), terminal_size=size, run_before=prepare)
