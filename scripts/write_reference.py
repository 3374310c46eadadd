"""Rewrites the generated part of docs/commands.md. A test checks that it is current."""

import argparse
from pathlib import Path

from ctxtop.cli.commands import command_names
from ctxtop.cli.parser import command_parser
from ctxtop.tui.actions import GROUPS

PAGE = Path(__file__).parents[1] / "docs/commands.md"
MARK = "<!-- Below here, scripts/write_reference.py writes. -->\n"
KEYS_INTRODUCTION = (
    "In the app, `↑` and `↓` move in a list, `enter` opens a row, and `ctrl+p` lists every action."
)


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
    meaning = (action.help or "") % vars(action)
    return f"| `{' '.join(filter(None, words))}{repeats}` | {meaning.replace('|', '&#124;')} |"


def keys():
    yield from ("", "## Keys", "", KEYS_INTRODUCTION, "", "| Key | Does |", "|---|---|")
    for group in GROUPS.values():
        yield from (f"| `{action.shown_as}` | {action.title} |" for action in group)


def page():
    opening = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return opening + MARK + "\n".join([*commands(), *keys()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
