"""Hands keys over one at a time.

Textual sends a key to whatever has the focus when it arrives. In a burst such as `/quota`, the letters would
arrive before `/` had moved the focus, and be taken for commands.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from textual.app import App
from textual.events import Event
from textual.message_pump import MessagePump

# One round carries the key up to the app, one its messages, and one the change of focus that they ask for.
_ROUNDS = 3
_PATIENCE_SECONDS = 2


class Keyboard:
    def __init__(self, app: App[str], deliver: Callable[[Event], Awaitable[None]]) -> None:
        self._app = app
        self._deliver = deliver
        self.waiting: asyncio.Queue[Event] = asyncio.Queue()

    async def run(self) -> None:
        await self._settle()
        while True:
            self._app.call_later(self._deliver, await self.waiting.get())
            await self._settle()
            self.waiting.task_done()

    async def _settle(self) -> None:
        app = self._app
        calm_rounds = 0
        await _caught_up(app)
        while calm_rounds < _ROUNDS and app.screen_stack:
            target = app.focused or app.screen
            for node in target.ancestors_with_self:
                await _caught_up(node)
            moved = app.screen_stack and target is not (app.focused or app.screen)
            calm_rounds = 0 if moved else calm_rounds + 1


async def _caught_up(node: MessagePump) -> None:
    """Returns when the node has handled every message that it was sent before."""
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await reached.wait()
