import os
import shlex
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest

from ctxtop.core.integrations import run as process

RUN = [sys.executable, "-m", "ctxtop", "run", "--"]


def test_short_output_is_passed_on_and_long_output_is_stored(ctxtop):
    short = ctxtop("run", "--", "sh", "-c", "echo out; echo err >&2; exit 3")
    assert (short.code, short.out, short.err) == (3, "out\n", "err\n")
    long = ctxtop("run", "--", "sh", "-c", "seq 3000; echo 'fatal: disk' >&2; seq 3000; exit 4")
    assert long.code == 4 and "fatal: disk" in long.out and len(long.out) < 1200
    assert ctxtop("search", "fatal", "--json").json["hits"][0]["source"] == "run"
    assert "[run-2:" in ctxtop("run", "--find", "2351", "--", "seq", "3000").out
    assert ctxtop("run", "--json", "--", "echo", "hi").json["stdout"] == "hi\n"
    assert ctxtop("run", "--", "no-such-program").code == 127


def test_only_a_command_that_failed_has_its_unusual_lines_shown(ctxtop):
    script = "seq 3000; echo 'the cart is empty'; seq 3000; exit "
    assert "3001: the cart is empty" in ctxtop("run", "--", "sh", "-c", script + "255").out
    assert "cart" not in ctxtop("run", "--", "sh", "-c", script + "0").out


def test_the_hint_works_for_another_project(ctxtop, tmp_path):
    (other := tmp_path / "other one").mkdir()
    hint = ctxtop("run", "--project", other, "--", "seq", "3000").out.splitlines()[-1]
    assert ctxtop(*shlex.split(hint.partition(", or ctxtop ")[2])).out.split() == [
        str(n) for n in range(1, 41)
    ]


def test_the_exit_code_is_kept_when_the_reader_has_left(project):
    for script in ("echo short; exit 3", "seq 5000; exit 3"):
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run([*RUN, "sh", "-c", script], stdout=writing, stderr=subprocess.PIPE, timeout=60)
        os.close(writing)
        assert (done.returncode, done.stderr) == (3, b"")


def test_it_ends_although_the_command_left_something_talking(ctxtop, monkeypatch):
    monkeypatch.setattr(process, "_LINGER_SECONDS", 0.3)
    script = "(for i in $(seq 200); do echo tick; sleep 0.05; done; echo never) & echo started"
    out = ctxtop("run", "--", "sh", "-c", script).out
    assert "started" in out and "never" not in out


def test_output_is_passed_on_if_storing_it_is_interrupted(ctxtop, monkeypatch):
    monkeypatch.setattr("ctxtop.core.search.store.ingest.index_stream", Mock(side_effect=KeyboardInterrupt))
    assert ctxtop("run", "--", "seq", "3000").out.split() == [str(n) for n in range(1, 3001)]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_handed_on_and_the_output_is_kept(ctxtop, sent):
    lines = 5 if sent is signal.SIGHUP else 50000
    script = f"seq {lines}; sleep 0.3; kill -{sent.value} $PPID; exec sleep 30"
    done = subprocess.run(
        [*RUN, "sh", "-c", script],
        capture_output=True,
        start_new_session=True,
        timeout=20,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),
    )
    assert done.returncode == 128 + sent
    assert ctxtop("get", f"run:{lines}").out == f"{lines}\n"
