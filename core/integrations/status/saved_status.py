"""What `status` keeps of a session between runs. It holds no messages.

While nothing has changed, the last run's figures are the answer, and no reader or ledger is even imported.
The file is those figures as a line of JSON, and then the place from which to read on.
"""

import json
import os
import time
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.agents.status_input import StatusInput
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.base.cache_files import cache_file, read_cache, write_cache
from ctxtop.core.base.paths import stamp_of
from ctxtop.core.integrations.status.figures import StatusFigures

if TYPE_CHECKING:
    from ctxtop.core.session.overrides import Override

# For what is not watched, such as the other sessions that show a plan's window.
_LONGEST_REUSE_SECONDS = 60
# A session that cannot be resumed may lie in files that are not watched, so it is read anew unless slow.
_SLOW_SECONDS = 0.5


class _SavedFigures(NamedTuple):
    figures: StatusFigures
    time: float
    inputs: str
    """The transcript's state, the arguments and the environment that gave them."""
    settings_stamps: dict[str, list[int]]

    def still_hold(self, inputs: str, now: float) -> bool:
        return (
            inputs == self.inputs
            and 0 <= now - self.time < _LONGEST_REUSE_SECONDS
            and all(stamp_of(file) == tuple(stamp) for file, stamp in self.settings_stamps.items())
        )


def current_figures(
    path: str,
    thread: str,
    told: StatusInput,
    given: "Override | None",
    with_cost: bool,
    before_reading: Callable[[], None] | None,
) -> StatusFigures:
    """A session's figures: the last run's if they still hold, and else read on from where it stopped."""
    path, started = os.path.realpath(path), time.time()
    file = cache_file("status", f"{path}#{thread}")
    line, _, place = read_cache(file).partition(b"\n")
    # A database's newest rows are in the log beside it. This file changes when ctxtop is upgraded.
    stamps = [stamp_of(each) for each in (path, f"{path}-wal", __file__)]
    environment = zlib.crc32(ascii(sorted(os.environ.items())).encode())
    inputs = repr((stamps, environment, told.model, told.window_tokens, given, with_cost))
    if (saved := _decoded(line)) and saved.still_hold(inputs, started):
        return saved.figures

    if before_reading:
        before_reading()
    from ctxtop.core.integrations.status.measuring import read_on

    measurement = read_on(path, thread, place, told, given, with_cost)
    if measurement.place or time.time() - started > _SLOW_SECONDS:
        settings_stamps = {str(each): list(stamp_of(each)) for each in measurement.settings_files}
        saved = _SavedFigures(measurement.figures, started, inputs, settings_stamps)
        write_cache(file, json.dumps(saved).encode() + b"\n" + measurement.place)
    return measurement.figures


def _decoded(line: bytes) -> _SavedFigures | None:
    """None for a missing or damaged file. JSON gives each named tuple back as a list."""
    try:
        saved = _SavedFigures(*json.loads(line))
        figures = StatusFigures(*saved.figures)
        calls_left = CallsLeft(*figures.calls_left) if figures.calls_left else None
        situation = Situation(*figures.situation) if figures.situation else None
    except (ValueError, TypeError):
        return None
    return saved._replace(figures=figures._replace(calls_left=calls_left, situation=situation))
