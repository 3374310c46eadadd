"""Print a completion script for your shell.

For bash, add to ~/.bashrc:  eval "$(ctxtop completion bash)"
For zsh, save it in a folder on your fpath as _ctxtop.
"""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])


def run(args: argparse.Namespace) -> int:
    import shtab

    from ctxtop.cli.overview import whole_parser

    print(shtab.complete(whole_parser(), args.shell))
    return 0
