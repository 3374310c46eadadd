"""Rewrites the generated part of docs/commands.md and docs/app.md. A test checks that they are current."""

import argparse
from pathlib import Path

from ctxtop.cli.commands import command_names
from ctxtop.cli.parser import command_parser
from ctxtop.tui.actions import GROUPS

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- Below here, scripts/write_reference.py writes. -->\n"


def commands():
    for name in command_names():
        parser = command_parser(name)
        yield f"\n### {name}\n\n{parser.description.strip()}\n"
        rows = [
            _row(action)
            for action in parser._actions
            if action.dest != "help" and action.help != argparse.SUPPRESS
        ]
        yield from ["| Argument | Meaning |", "|---|---|", *rows] if rows else ()


def _row(action):
    value = action.metavar or (" or ".join(action.choices) if action.choices else action.dest.upper())
    words = [", ".join(action.option_strings), value if action.nargs != 0 else ""]
    repeats = "..." if action.nargs in ("*", "+", "...") else ""
    return f"| `{' '.join(filter(None, words))}{repeats}` | {(action.help or '').replace('|', '&#124;')} |"


def keys():
    yield from ("", "| Key | Does |", "|---|---|")
    for group in GROUPS.values():
        yield from (f"| `{action.shown_as}` | {action.title} |" for action in group)


def pages():
    for name, lines in (("commands.md", commands()), ("app.md", keys())):
        path = DOCS / name
        yield path, path.read_text().partition(MARK)[0] + MARK + "\n".join(lines).rstrip() + "\n"


if __name__ == "__main__":
    for path, text in list(pages()):
        path.write_text(text)
