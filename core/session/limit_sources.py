"""What decides a session's limits besides its transcript."""

import time
from typing import NamedTuple

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.agents.settings.stated_windows import last_stated_window, stated_window

# Limits are asked for at every call of a replay, and on every key press in the app.
_FRESH_SECONDS = 1.0


class ModelSources(NamedTuple):
    setup: Setup
    windows: tuple[int, ...]
    """The limits that the model may have, likeliest first."""
    stated_window: int
    """The limit that the agent gave for this session, or 0."""


class LimitSources:
    """The agent's settings and what it has said of its windows, read again at most once a second."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._read: dict[Origin, tuple[float, ModelSources]] = {}

    def of(self, origin: Origin) -> ModelSources:
        now = time.monotonic()
        known = self._read.get(origin)
        if known is None or now - known[0] > _FRESH_SECONDS:
            known = self._read[origin] = now, self._look_up(origin)
        return known[1]

    def _look_up(self, origin: Origin) -> ModelSources:
        setup = self._agent.setup(origin)
        stated = stated_window(str(origin.location), origin.model)
        windows = setup.windows()
        if len(windows) > 1 and not stated:
            elsewhere = last_stated_window(origin.model) or setup.window_in_other_sessions()
            windows = (elsewhere,) if elsewhere in windows else windows
        return ModelSources(setup, windows, stated)
