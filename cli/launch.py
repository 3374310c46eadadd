"""Starting the app."""

import argparse
import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.base.errors import CtxtopError

if TYPE_CHECKING:
    from ctxtop.core.model.listing import Location


def add_theme(parser: argparse.ArgumentParser) -> None:
    # Terminals that set COLORFGBG end it with their background's colour: 7 and 15 are white.
    light = os.environ.get("COLORFGBG", "").endswith((";7", ";15"))
    default = os.environ.get("CTXTOP_THEME") or ("light" if light else "dark")
    parser.add_argument("--theme", choices=["dark", "light"], default=default, help="default: $CTXTOP_THEME")


def add_bell(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bell", action="store_true", help="ring when it is time to compact")


def launch(
    project: Path, location: "Location | None", theme: str, *, table: bool = False, bell: bool = False
) -> int:
    """Runs the app, and then the demo if the person asks for it. Returns the exit code."""
    if not (sys.stdout.isatty() and sys.stdin and sys.stdin.isatty()):
        raise CtxtopError("The app needs a terminal. `ctxtop report` prints the same figures.")
    if not sys.stderr.isatty():  # Textual draws on this stream. Errors still go to `sys.stderr`.
        sys.__stderr__ = sys.__stdout__  # type: ignore[misc]
    gc.disable()  # Imports are most of the wait for the first frame, and make no garbage to collect.
    from ctxtop.tui.app import CtxtopApp

    gc.freeze()
    gc.set_threshold(50_000)  # Reading sessions makes many objects that last, and few cycles.
    gc.enable()
    app = CtxtopApp(project, location, light=theme == "light", table=table, bell=bell)
    wants_demo = app.run()
    return launch_demo(theme) if wants_demo else app.return_code or 0


def launch_demo(theme: str) -> int:
    from ctxtop.core.api.install import staged_demo

    with staged_demo() as demo:
        return launch(demo.project, demo.session, theme)
