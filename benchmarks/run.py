"""Times ctxtop beside its peers, on invented inputs, and prints the tables of docs/speed.md.

Peers are taken from PATH: codeburn, ccusage, context-mode and agentsview. One that is missing is left out.
Each program gets a scratch home. context-mode's server looks for updates, so run this with no network.
"""

import argparse
import importlib
import tempfile
from pathlib import Path
from typing import NamedTuple


class Sizes(NamedTuple):
    sessions: tuple
    huge_lines: tuple
    session_counts: tuple
    logs: tuple
    calls: tuple


FULL = Sizes((1, 100, 1000), (10, 100), (1000, 10_000), (0.069, 20, 100, 1000), (50, 50_000))
QUICK = Sizes((1,), (1,), (40,), (0.069,), (50,))
PARTS = (
    "sessions",
    "formats",
    "appends",
    "status",
    "advice",
    "stores",
    "searching",
    "history",
    "outputs",
    "agents",
    "app",
    "top",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--quick", action="store_true", help="the smallest inputs only")
    args = parser.parse_args()
    for name in args.only or PARTS:
        with tempfile.TemporaryDirectory(prefix="ctxtop-bench-") as folder:
            importlib.import_module(name).run(Path(folder).resolve(), QUICK if args.quick else FULL)
