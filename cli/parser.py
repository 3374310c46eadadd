"""Builds argument parsers from the command modules."""

import argparse
import functools

from ctxtop.cli.commands import DEFAULT_COMMAND, command_names, configured
from ctxtop.cli.imports import import_msgspec_quickly

_MOSTLY_WITHOUT_MSGSPEC = ("hook", "status")


def parse(words: list[str]) -> argparse.Namespace:
    name, rest = (words[0], words[1:]) if words and words[0] in command_names() else (DEFAULT_COMMAND, words)
    if name not in _MOSTLY_WITHOUT_MSGSPEC:
        import_msgspec_quickly()
    return command_parser(name).parse_args(rest)


def command_parser(name: str) -> argparse.ArgumentParser:
    # argparse makes a formatter for each argument, and without a width that imports the slow `shutil`.
    while_configuring = functools.partial(argparse.HelpFormatter, width=80)
    parser = configured(argparse.ArgumentParser(f"ctxtop {name}", formatter_class=while_configuring), name)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    return parser
