"""Builds argument parsers from the command modules."""

import argparse

from ctxtop.cli.commands import DEFAULT_COMMAND, command_module, command_names

DESCRIPTION = "See what fills a coding agent's context window, why a search missed, and when to compact."


def parse(words: list[str]) -> argparse.Namespace:
    if words[:1] in (["-h"], ["--help"], ["--version"]):
        return whole_parser().parse_args(words)
    name, rest = (words[0], words[1:]) if words and words[0] in command_names() else (DEFAULT_COMMAND, words)
    return command_parser(name).parse_args(rest)


def command_parser(name: str) -> argparse.ArgumentParser:
    return _configure(argparse.ArgumentParser(prog=f"ctxtop {name}"), name)


def whole_parser() -> argparse.ArgumentParser:
    """Every command at once, for help and shell completion."""
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        prog="ctxtop",
        description=DESCRIPTION,
        epilog="With no command, `ctxtop [SESSION]` opens the app. `ctxtop COMMAND --help` says more.",
    )
    parser.add_argument("--version", action="version", version=f"ctxtop {version('ctxtop')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in command_names():
        summary = (command_module(name).__doc__ or "").split("\n")[0]
        _configure(commands.add_parser(name, help=summary), name)
    return parser


def _configure(parser: argparse.ArgumentParser, name: str) -> argparse.ArgumentParser:
    module = command_module(name)
    parser.description = module.__doc__
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.set_defaults(run=module.run)
    module.configure(parser)
    return parser
