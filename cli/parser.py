"""Builds argument parsers from the command modules."""

import argparse
import functools

from ctxtop.cli.commands import DEFAULT_COMMAND, command_names, configured


def parse(words: list[str]) -> argparse.Namespace:
    if words and words[0] in command_names():
        return command_parser(words[0]).parse_args(words[1:])
    return command_parser(DEFAULT_COMMAND).parse_args(words)


def command_parser(name: str) -> argparse.ArgumentParser:
    # argparse makes a formatter for each argument, and without a width that imports the slow `shutil`.
    while_configuring = functools.partial(argparse.HelpFormatter, width=80)
    parser = configured(argparse.ArgumentParser(f"ctxtop {name}", formatter_class=while_configuring), name)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    return parser
