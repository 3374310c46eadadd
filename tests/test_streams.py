import os
import select
import subprocess
import sys

import pytest

from tests.builders import Claude


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_acts_as_an_empty_one(project, tmp_path, closing):
    log = Claude()
    log.user("Go.")
    log.reply("Done.")
    script = f'"$@" report s.jsonl {closing} && "$@" run {closing} -- seq 3000 && "$@" purge --all {closing}'
    log.write(project / "s.jsonl")
    done = subprocess.run(
        ["sh", "-c", script, "sh", sys.executable, "-m", "ctxtop"],
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 2  # Only the purge fails, as there is nobody to ask.
    assert b"Traceback" not in done.stderr and b"Internal error" not in done.stderr


def test_the_app_draws_on_the_terminal_when_errors_go_to_a_file(project, tmp_path):
    terminal, program_side = pytest.importorskip("pty").openpty()
    with open(tmp_path / "err.log", "wb") as log:
        app = subprocess.Popen(
            [sys.executable, "-m", "ctxtop", "top"], stdin=program_side, stdout=program_side, stderr=log
        )
    try:
        assert select.select([terminal], [], [], 30)[0] and b"\x1b[" in os.read(terminal, 100)
    finally:
        app.kill()
        app.wait()
        os.close(terminal)
        os.close(program_side)
    assert (tmp_path / "err.log").read_bytes() == b""
