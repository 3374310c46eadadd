"""What `status` caches of a session between runs: its figures, and the place from which to read on.

While nothing has changed, the last run's figures are the answer, and no reader or ledger is even imported.
So it compares file stamps alone, where `SessionCache` would import an agent's code to ask it again.
"""

import json
import os
import time
import zlib
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.agents.hooks.status_input import StatusInput
from ctxtop.core.analysis.advice.decision import Situation
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.base.cache import Cache
from ctxtop.core.base.paths import FileStamp, database_stamp, file_stamp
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
    """The transcript's stamp, the arguments and the environment that gave them."""
    settings_stamps: dict[str, str]
    transcript_stamp: FileStamp

    def still_hold(self, inputs: str, now: float) -> bool:
        return (
            inputs == self.inputs
            and 0 <= now - self.time < _LONGEST_REUSE_SECONDS
            and all(str(file_stamp(file)) == stamp for file, stamp in self.settings_stamps.items())
        )

    def may_have_only_grown(self, now: FileStamp) -> bool:
        """False if the transcript was replaced, or written to without growing, so must be read whole."""
        before = self.transcript_stamp
        return now == before or (now.inode == before.inode and now.size > before.size)


def current_figures(
    path: str, thread: str, agent_input: StatusInput, override: "Override | None", with_cost: bool
) -> StatusFigures:
    """A session's figures: the last run's if they still hold, and else read on from where it stopped."""
    started = time.time()
    path = os.path.realpath(path)
    environment = zlib.crc32(ascii(sorted(os.environ.items())).encode())
    arguments = (agent_input.model, agent_input.window_tokens, override, with_cost)
    stamp, log_stamp = database_stamp(path)
    inputs = repr((stamp, log_stamp, environment, arguments))

    # The entry is a line of JSON and then the place, which is of use even when the figures are out of date.
    cache = Cache("status")
    key = f"{path}#{thread}"
    line, _, place = (cache.get(key) or b"").partition(b"\n")
    if line:
        saved = _decoded(line)
        if saved.still_hold(inputs, started):
            return saved.figures
        if not saved.may_have_only_grown(stamp):
            place = b""

    from ctxtop.core.integrations.status.measuring import read_on

    measurement = read_on(path, thread, place, agent_input, override, with_cost)
    if measurement.place or time.time() - started > _SLOW_SECONDS:
        settings_stamps = {str(file): str(file_stamp(file)) for file in measurement.settings_files}
        saved = _SavedFigures(measurement.figures, started, inputs, settings_stamps, stamp)
        cache.put(key, "", json.dumps(saved).encode() + b"\n" + measurement.place)
    return measurement.figures


def _decoded(line: bytes) -> _SavedFigures:
    """JSON gives each named tuple back as a list. It is used here since msgspec is slow to import."""
    saved = _SavedFigures(*json.loads(line))
    figures = StatusFigures(*saved.figures)
    calls_left = CallsLeft(*figures.calls_left) if figures.calls_left else None
    situation = Situation(*figures.situation) if figures.situation else None
    return saved._replace(
        figures=figures._replace(calls_left=calls_left, situation=situation),
        transcript_stamp=FileStamp(*saved.transcript_stamp),
    )
