"""Write the stored bytes of a source or a slice to stdout, exactly.

An address is LABEL, LABEL:351 or LABEL:349-353 for lines, or LABEL:b1200-1440 for bytes.
Text in a transcript has the address that `search --session` or `--sessions` gives it.
On a terminal the text is decoded and its control characters are shown as marks.
If the file has changed since it was stored, a line on stderr says so.
"""

import argparse
import sys

from ctxtop.cli.options import add_project
from ctxtop.cli.output import warn
from ctxtop.core.base.text import visible


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS")
    add_project(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.api.store import get

    stored = get(args.address, args.project)
    if sys.stdout.isatty():
        sys.stdout.writelines(map(visible, stored.stream_text()))
    else:
        sys.stdout.buffer.writelines(stored.stream())
    if stored.caution:
        sys.stdout.flush()
        warn(f"ctxtop: {stored.caution}")
    return 0
