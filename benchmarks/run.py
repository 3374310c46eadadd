"""Times ctxtop beside its peers, and prints the figures of benchmarks/README.md.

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
    real_sessions: tuple
    """In megabytes. None stands for the session of median size."""
    real_counts: tuple
    transcripts: Path | None = None


FULL = Sizes(
    sessions=(1, 100, 1000),
    huge_lines=(10, 100),
    session_counts=(1000, 10_000),
    logs=(0.069, 20, 100),
    calls=(50, 50_000),
    real_sessions=(None, 10, 100),
    real_counts=(100, 1000),
)
QUICK = Sizes(
    sessions=(1,),
    huge_lines=(1,),
    session_counts=(40,),
    logs=(0.069,),
    calls=(50,),
    real_sessions=(None,),
    real_counts=(40,),
)
PARTS = (
    "real",
    "sessions",
    "formats",
    "appends",
    "status",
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
    parser.add_argument(
        "--transcripts", type=Path, metavar="DIR", help="real ones, in DIR/claude-code, DIR/codex and DIR/pi"
    )
    args = parser.parse_args()
    sizes = (QUICK if args.quick else FULL)._replace(transcripts=args.transcripts)
    for name in args.only or PARTS:
        with tempfile.TemporaryDirectory(prefix="ctxtop-bench-") as folder:
            importlib.import_module(name).run(Path(folder).resolve(), sizes)
