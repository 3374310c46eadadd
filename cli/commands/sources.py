"""List what is stored: where, for how long, who read it, and how to delete it."""

import argparse
from dataclasses import asdict

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, print_table, say
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import byte_size
from ctxtop.core.search.store.custody import Custody, custody
from ctxtop.core.search.store.store import Store
from ctxtop.core.views.sources import custody_text, deadline, local_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("label", nargs="?", metavar="LABEL", help="show this source's whole custody record")
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    store = Store.of(find_project(args.project))
    records = custody(store, args.label)
    if args.json:
        rows = [asdict(record) for record in records]
        print_json({"store": store.path, "sources": [row.pop("source") | row for row in rows]})
    elif not records:
        say("Nothing is indexed for this project. Add a file with `ctxtop index PATH`.")
    elif args.label is None:
        print_table(
            ("Source", ">Size", "SHA-256", "Indexed", "Kept until", "File", ">Reads"), map(_row, records)
        )
        say(f"\nStored in {store.path}\nfor the project {store.project}")
        say("`ctxtop sources LABEL` shows one in full; `ctxtop purge LABEL` deletes it.")
    else:
        say("\n\n".join(f"{record.source.label}\n{custody_text(record)}" for record in records))
    return 0


def _row(record: Custody) -> tuple[str, ...]:
    source = record.source
    return (
        source.label,
        byte_size(source.size),
        (source.sha256 or "")[:12],
        local_time(source.indexed_at),
        deadline(record),
        "earlier version" if source.superseded else record.file_state.replace("no_file", "-"),
        str(len(record.retrievals)),
    )
