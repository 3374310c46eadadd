"""Printing the sections that core composes."""

import os
import sys
import textwrap
from collections.abc import Iterable

from ctxtop.cli.output import print_table, say, terminal_width
from ctxtop.core.base.text import visible
from ctxtop.core.views.layout import Section

_WIDEST_TEXT = 100


def print_sections(sections: Iterable[Section]) -> None:
    for place, section in enumerate(sections):
        if place:
            say()
        bold = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        print(f"\x1b[1m{visible(section.title)}\x1b[0m" if bold else visible(section.title))
        _print_sentences(section.lines)
        if section.rows:
            print_table(section.headings, section.rows)
        _print_sentences(section.notes)
        if section.paste:
            say(section.paste)


def _print_sentences(sentences: tuple[str, ...]) -> None:
    # A pipe gets each sentence whole, so that grep finds it and a command in it can be copied.
    width = min(terminal_width(), _WIDEST_TEXT) if sys.stdout.isatty() else sys.maxsize
    for sentence in sentences:
        mark = "- " if len(sentences) > 1 and sentence[:1] not in "✓✗" else ""
        say(
            textwrap.fill(
                sentence,
                width,
                initial_indent=mark,
                subsequent_indent="  " if len(sentences) > 1 else "",
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
