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
