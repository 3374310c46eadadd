"""Builds argument parsers from the command modules."""

import argparse

from ctxtop.cli.commands import DEFAULT_COMMAND, command_module, command_names


def parse(words: list[str]) -> argparse.Namespace:
    name, rest = (words[0], words[1:]) if words and words[0] in command_names() else (DEFAULT_COMMAND, words)
    return command_parser(name).parse_args(rest)


def command_parser(name: str) -> argparse.ArgumentParser:
    return configured(argparse.ArgumentParser(prog=f"ctxtop {name}"), name)


def configured(parser: argparse.ArgumentParser, name: str) -> argparse.ArgumentParser:
    module = command_module(name)
    parser.description = module.__doc__
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(run=module.run)
    module.configure(parser)
    return parser
