"""Write the stored bytes of a source or a slice to stdout, exactly.

An address is LABEL, LABEL:351 or LABEL:349-353 for lines, or LABEL:b1200-1440 for bytes.
Text in a transcript has the address that `search --session` gives it.
On a terminal the text is decoded and its control characters are shown as marks.
"""

import argparse
import sys

from ctxtop.cli.options import add_project
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import visible


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS")
    add_project(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.search.store.store import Store

    store = Store.of(find_project(args.project))
    said = (
        _from_transcript(args.address) if "@" in args.address and not store.source_at(args.address) else None
    )
    if sys.stdout.isatty():
        text = store.stream_text(args.address) if said is None else [said.decode(errors="replace")]
        sys.stdout.writelines(map(visible, text))
    else:
        sys.stdout.buffer.writelines(store.stream(args.address) if said is None else [said])
    return 0


def _from_transcript(address: str) -> bytes | None:
    from ctxtop.core.search.transcripts.addresses import read_address

    found = read_address(address)
    return found.data if found else None
