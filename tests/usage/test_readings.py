import time

import pytest

from ctxtop.core.analysis.usage.readings import keep_reading, kept_readings, quota_folder
from ctxtop.core.model.quota import FIVE_HOURS, WEEK


def kept() -> list[tuple[int, float]]:
    return [(reading.window_minutes, reading.used_percent) for reading in kept_readings()["claude-code"]]


def test_a_reading_is_kept_once_however_often_it_is_given() -> None:
    resets_at = time.time() + 600
    for used in (23.5, 23.5, 24, 23.5, 24.0):
        keep_reading("claude-code", FIVE_HOURS, used, resets_at)
        keep_reading("claude-code", WEEK, 24, resets_at)
    assert kept() == [(FIVE_HOURS, 23.5), (WEEK, 24), (FIVE_HOURS, 24)]


@pytest.mark.parametrize("used", [-1, float("nan"), float("inf")])
def test_what_is_no_percentage_is_not_kept(used: float) -> None:
    keep_reading("claude-code", FIVE_HOURS, used, None)
    assert kept_readings() == {}


def test_a_damaged_line_loses_only_itself() -> None:
    keep_reading("claude-code", FIVE_HOURS, 5, None)
    (log,) = quota_folder().iterdir()
    log.write_bytes(log.read_bytes() + b'[1, 300\n["a", "b", "c", "d"]\n\xff\n')
    with log.open("a") as file:
        file.write(f"[{10**400}, 300, 1, null]\n[1, 300, {10**400}, null]\n[1, 300, 1, 1e300]\n")
    keep_reading("claude-code", FIVE_HOURS, 6, None)
    assert kept() == [(FIVE_HOURS, 5), (FIVE_HOURS, 6)]
