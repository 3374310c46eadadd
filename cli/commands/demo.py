"""Open the app on an invented session and index. No real data is read or changed."""

import argparse

from ctxtop.cli.launch import add_theme, launch_demo


def configure(parser: argparse.ArgumentParser) -> None:
    add_theme(parser)


def run(args: argparse.Namespace) -> int:
    return launch_demo(args.theme)
