"""Write the stored bytes of a source or a slice to stdout, exactly.

An address is LABEL, LABEL:351 or LABEL:349-353 for lines, or LABEL:b1200-1440 for bytes.
On a terminal the text is decoded and its control characters are shown as marks.
"""

import argparse
import sys

from ctxtop.cli.options import add_project
from ctxtop.core.display import visible
from ctxtop.core.places import find_project


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS")
    add_project(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.index.store import Store

    store = Store.of(find_project(args.project))
    if sys.stdout.isatty():
        sys.stdout.writelines(map(visible, store.stream_text(args.address)))
    else:
        sys.stdout.buffer.writelines(store.stream(args.address))
    return 0
