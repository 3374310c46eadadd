"""Keeping the quota readings of agents that give them only in passing, to a status line or a mod.

They cannot be worked out again, so they are logs of their own and not part of the cache: a line for each
new reading, and a file for each agent and month. The status line calls this, so it imports little.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import append_line, make_private_folder
from ctxtop.core.model.quota import QuotaReading

# A status line repeats its figures several times a second, and an idle session's repeats old ones.
_RECENT_BYTES = 8192


def keep_reading(
    agent: str, window_minutes: int, used_percent: float, resets_at: float | None, now: float | None = None
) -> None:
    """Notes what an agent's meter shows now, unless that was noted lately. It never fails."""
    now = time.time() if now is None else now
    if not QuotaReading(now, window_minutes, used_percent, resets_at).is_plausible:
        return
    figures = json.dumps([window_minutes, float(used_percent), resets_at and round(resets_at)])[1:]
    path = quota_folder() / f"{agent}.{_month(now)}.jsonl"
    with suppress(OSError):
        if f", {figures}\n".encode() not in _end_of(path):
            make_private_folder(path.parent)
            append_line(path, f"[{now:.3f}, {figures}")


def kept_readings(since: float = 0.0) -> dict[str, list[QuotaReading]]:
    """Each agent's readings from a Unix time on, oldest first. A damaged line is left out."""
    found: dict[str, list[QuotaReading]] = {}
    for path in sorted(quota_folder().glob("*.*.jsonl")):
        agent, _, month = path.stem.rpartition(".")
        if month >= _month(since):
            readings = [reading for reading in _read(path) if reading.time >= since]
            found.setdefault(agent, []).extend(readings)
    return found


def quota_folder() -> Path:
    return data_home() / "quota"


def _read(path: Path) -> list[QuotaReading]:
    readings = []
    with suppress(OSError), open(path, "rb") as file:
        for line in file:
            with suppress(ValueError, TypeError):
                seen, window_minutes, used_percent, resets_at = json.loads(line)
                reading = QuotaReading(seen, window_minutes, used_percent, resets_at)
                if reading.is_plausible:
                    readings.append(reading)
    return readings


def _end_of(path: Path) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _RECENT_BYTES))
        return file.read()
    return b""


def _month(moment: float) -> str:
    return time.strftime("%Y-%m", time.gmtime(max(0, moment)))
