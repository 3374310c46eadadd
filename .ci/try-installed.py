"""With only an installed ctxtop: open a session in the app, follow it, and use the shipped vocabulary."""

import sys
import tempfile
from pathlib import Path

import ctxtop
from ctxtop.core.model.tokens import counting

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

from app import Terminal
from inputs import GrowingSession
from measure import CTXTOP

assert "site-packages" in ctxtop.__file__
assert counting.count("hello world") == 2
with tempfile.TemporaryDirectory() as folder:
    session = GrowingSession(Path(folder), Path(folder))
    with Terminal([CTXTOP, str(session.path)], Path(folder)) as terminal:
        terminal.wait_for("Call 9 ")
        session.add(1)
        terminal.wait_for("Call 10 ")
print("The installed app opened a session and followed it.")
