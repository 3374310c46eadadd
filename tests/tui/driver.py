"""Drives the app as a person would, and reads what is on the screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.geometry import Region

from ctxtop.core.model.listing import Location
from ctxtop.tui.app import CtxtopApp

WIDE, NARROW = (160, 45), (60, 20)
_PATIENCE_SECONDS = 45
_LASTING = ("count", "watch", "examine")  # Groups of workers that are not waited for.


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def main(self):
        return self.app.main

    @property
    def watched(self):
        return self.main.watched

    @property
    def text(self):
        """Everything drawn on the front screen, and its notifications."""
        shown = [widget for widget in self.app.screen.query("*") if widget.region and not widget.children]
        strips = (
            strip for widget in shown for strip in widget.render_lines(Region(0, 0, *widget.region.size))
        )
        return "\n".join([*(strip.text for strip in strips), *self.app.told])

    async def until(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline and not self.app.return_code, self.text
            await self.pilot.pause(0.02)

    async def see(self, *texts):
        await self.until(lambda: all(text in " ".join(self.text.split()) for text in texts))

    async def miss(self, text):
        await self.until(lambda: text not in self.text)

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.taken()

    async def burst(self, text):
        """Keys that all arrive before the app has looked at the first, as over a slow connection."""
        names = {"/": "slash", "\r": "enter", " ": "space", ".": "full_stop", "\t": "tab"}
        for character in text:
            self.app.post_message(events.Key(names.get(character, character), character))
        await self.pilot.pause()
        await self.taken()

    async def taken(self):
        """Until every key has had its effect."""
        typed = asyncio.create_task(self.app.keyboard.waiting.join())
        await self.until(lambda: typed.done() or not self.app.is_running)
        typed.cancel()

    async def point_at(self, text):
        """Moves the focused list's cursor down to the first row that shows the text."""
        rows = self.app.focused
        await self.press("home")
        for _ in rows.rows:
            if text in rows.current.draw(rows.size.width).plain:
                return
            await self.press("down")
        raise AssertionError(self.text)

    async def type(self, text):
        self.app.focused.insert_text_at_cursor(text)
        await self.pilot.pause()

    async def settle(self):
        """Loaded, judged, and with nothing left for the viewer to read."""
        await self.until(lambda: self.app.started)
        await self.until(lambda: self.main or self.app.table.list.current)
        await self.until(
            lambda: (
                not self.main
                or (
                    self.watched.progress is None and (self.watched.present_outlook or not self.watched.calls)
                )
            )
        )
        await self.pilot.pause()
        await self.until(lambda: all(w.is_finished or w.group in _LASTING for w in self.app.workers))


class RecordingApp(CtxtopApp):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.told = []

    def notify(self, message, **options):
        self.told.append(message)
        super().notify(message, **options)


@asynccontextmanager
async def driving(project, path=None, size=WIDE, **options):
    async with RecordingApp(project, path and Location(path), **options).run_test(size=size) as pilot:
        driver = Driver(pilot)
        await driver.settle()
        yield driver
        assert "Internal error" not in driver.text
