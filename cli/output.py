"""Data goes to stdout and diagnostics to stderr. Everything printed here is made safe for a terminal."""

import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ctxtop.core.display import visible
from ctxtop.core.errors import CtxtopError

# JSON escapes C0 itself, but leaves DEL, C1 and bidi controls for the terminal to obey.
_RAW_CONTROLS = "[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"


def say(text: str = "") -> None:
    print(visible(text))


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr)


def print_json(value: Any) -> None:
    """Dataclasses, enums, dates and paths are all accepted."""
    import msgspec

    text = msgspec.json.encode(value, enc_hook=str).decode()
    if not text.isascii() or "\x7f" in text:
        text = re.sub(_RAW_CONTROLS, lambda found: f"\\u{ord(found[0]):04x}", text)
    print(text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain aligned columns. A heading that starts with `>` aligns right.

    Rich's tables take about a millisecond a row, and a session can have 50,000 calls.
    """
    from rich.cells import cell_len, set_cell_size

    cells = [[heading.lstrip(">") for heading in headings]]
    cells += [[visible(cell).replace("\n", " ").replace("\t", " ") for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for row in cells:
        line = "  ".join(
            " " * (width - cell_len(cell)) + cell
            if heading.startswith(">")
            else cell + " " * (width - cell_len(cell))
            for heading, cell, width in zip(headings, row, widths, strict=True)
        ).rstrip()
        print(line if cell_len(line) <= room else set_cell_size(line, room - 1) + "…")


def confirm(question: str, flag: str = "--yes") -> bool:
    """Ask on the terminal. Without one there is nobody to ask, so name the flag that answers."""
    if not sys.stdin.isatty():
        raise CtxtopError(f"Nothing was changed: there is no terminal to confirm on. Add {flag} to go ahead.")
    print(f"{visible(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
