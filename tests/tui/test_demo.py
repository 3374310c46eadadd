import os
import select
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from ctxtop.core.api.audit import audit
from ctxtop.core.api.install import staged_demo
from ctxtop.core.api.session import open_session
from ctxtop.core.api.top import top
from ctxtop.core.api.usage import scan_usage
from ctxtop.core.integrations import demo as stage


def test_the_demo_has_live_sessions_and_something_to_advise():
    with staged_demo(datetime.now(UTC)):
        rows = top().sessions
    assert [(row.doing, row.verdict, len(row.subagents)) for row in rows] == [
        ("permission", "carry_on", 0),
        ("waiting", "compact_now", 0),
        ("working", "compact_at_next_break", 1),
        ("polling", "carry_on", 0),
    ]


def test_the_demo_has_a_bill_a_change_that_helped_a_meter_and_a_flagged_search():
    with staged_demo(datetime.now(UTC)) as demo:
        spending = scan_usage(project=demo.project)
        assert audit(open_session(demo.session.path)).flagged == 1
    (effect,) = spending.changes
    assert effect.after.value < effect.before.value
    assert spending.previous_usd > 0
    assert [use.latest.used_percent for use in spending.quota] == [61, 38]


def test_its_sessions_grow_and_then_all_of_it_is_gone(monkeypatch):
    monkeypatch.setattr(stage, "_SECONDS_PER_CALL", 0.01)
    before = dict(os.environ)
    with staged_demo() as demo:
        size, deadline = demo.session.path.stat().st_size, time.monotonic() + 30
        while demo.session.path.stat().st_size == size:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    assert (demo.project.exists(), dict(os.environ)) == (False, before)


def test_the_command_runs_on_a_terminal_and_touches_nothing_real(home):
    pty = pytest.importorskip("pty")
    screen, child = pty.openpty()
    command = [sys.executable, "-m", "ctxtop", "demo"]
    with subprocess.Popen(command, stdin=child, stdout=child, stderr=child) as app:
        try:
            seen = b""
            while b"Compact now" not in seen:
                assert select.select([screen], [], [], 60)[0], seen[-2000:]
                seen += os.read(screen, 1 << 16)
            os.write(screen, b"q")
            while app.poll() is None:
                if select.select([screen], [], [], 0.1)[0]:
                    os.read(screen, 1 << 16)
        finally:
            app.kill()
            os.close(child)
            os.close(screen)
    assert (app.returncode, list(home.iterdir())) == (0, [])
