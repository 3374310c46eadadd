"""Print a completion script for your shell.

For bash, add to ~/.bashrc:  eval "$(ctxtop completion bash)"
For zsh, save it in a folder on your fpath as _ctxtop.
"""

import argparse

import shtab

from ctxtop.cli.commands import command_names, configured, summary_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])


def run(args: argparse.Namespace) -> int:
    parser = argparse.ArgumentParser(prog="ctxtop")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name in command_names():
        configured(commands.add_parser(name, help=summary_of(name)), name)
    print(shtab.complete(parser, args.shell))
    return 0
