"""A few whole screens. Update them with `pytest tests/tui --snapshot-update`, and look at the report."""

import time

import pytest

from ctxtop.core.model.records import Location
from ctxtop.tui.widgets import viewer
from tests.tui.driver import NARROW, WIDE, Driver, RecordingApp


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    monkeypatch.setattr(viewer, "_FOOTNOTE_DELAY", 600)  # It shows an offset, which the home's path shifts.
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("size", "light"), [(WIDE, False), (NARROW, True)], ids=["wide-dark", "narrow-light"]
)
def test_window(snap_compare, log, home, size, light):
    async def prepare(pilot):
        app = Driver(pilot)
        await app.settle()
        await app.press("b")
        await app.settle()

    location = Location(log.write(home / "session.jsonl"))
    assert snap_compare(RecordingApp(home, location, light=light), terminal_size=size, run_before=prepare)
