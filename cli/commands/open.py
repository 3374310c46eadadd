"""Open the app. This is what `ctxtop` does when it is given no command."""

import argparse
import sys

from ctxtop.cli import options
from ctxtop.cli.launch import add_bell, add_theme, launch
from ctxtop.core.base.paths import find_project


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    options.add_project(parser)
    add_bell(parser)
    add_theme(parser)


def run(args: argparse.Namespace) -> int:
    project = find_project(args.project)
    location = None
    # The app finds the newest session itself, behind its first frame. Mistakes are reported out here.
    if args.session or not sys.stdout.isatty():
        from ctxtop.core.api.session import Session, locate_session

        location = Session(locate_session(args.session, project)).location
    return launch(project, location, args.theme, bell=args.bell)
