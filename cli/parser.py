"""Builds argument parsers from the command modules."""

import argparse

from ctxtop.cli.commands import DEFAULT_COMMAND, command_names, configured


def parse(words: list[str]) -> argparse.Namespace:
    name, rest = (words[0], words[1:]) if words and words[0] in command_names() else (DEFAULT_COMMAND, words)
    return command_parser(name).parse_args(rest)


def command_parser(name: str) -> argparse.ArgumentParser:
    return configured(
        argparse.ArgumentParser(prog=f"ctxtop {name}", formatter_class=argparse.RawDescriptionHelpFormatter),
        name,
    )
