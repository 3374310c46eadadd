"""List what is stored: where, for how long, who read it, and how to delete it."""

import argparse
from datetime import datetime
from typing import TYPE_CHECKING

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, print_table, say
from ctxtop.core.display import byte_size, plural
from ctxtop.core.places import find_project

if TYPE_CHECKING:
    from ctxtop.core.index.custody import Custody


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("label", nargs="?", metavar="LABEL", help="show this source's whole custody record")
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from ctxtop.core.index.custody import custody
    from ctxtop.core.index.store import Store

    store = Store.of(find_project(args.project))
    records = custody(store, args.label)
    if args.json:
        rows = [asdict(record) for record in records]
        print_json({"store": store.path, "sources": [row.pop("source") | row for row in rows]})
    elif not records:
        say("Nothing is indexed for this project. Add a file with `ctxtop index PATH`.")
    elif args.label is None:
        print_table(("Source", ">Size", "SHA-256", "Indexed", "Kept", "File", ">Reads"), map(_row, records))
        say(f"\nStored in {store.path}\nfor the project {store.project}")
        say("`ctxtop sources LABEL` shows one in full; `ctxtop purge LABEL` deletes it.")
    else:
        for record in records:
            _show(record)
    return 0


def _row(record: "Custody") -> tuple[str, ...]:
    source = record.source
    return (
        source.label,
        byte_size(source.size),
        (source.sha256 or "")[:12],
        _local(source.indexed_at),
        _deadline(record),
        "earlier version" if source.superseded else record.file_state.replace("no_file", "-"),
        str(len(record.retrievals)),
    )


def _show(record: "Custody") -> None:
    source = record.source
    parts = f"{plural(source.lines or 0, 'line')}, {plural(source.chunks, 'chunk')}, {record.encoding}"
    facts = {
        "Size": f"{plural(source.size, 'byte')}, {parts}",
        "SHA-256": source.sha256,
        "From": f"{source.file_path} ({record.file_state})" if source.file_path else source.origin,
        "Stored in": record.location,
        "Project": record.scope,
        "Indexed": _local(source.indexed_at),
        "Kept": _deadline(record),
        "Delete": record.delete_command,
        "Retrievals": str(len(record.retrievals)),
    }
    say("\n".join([source.label, *(f"  {name:<11} {fact}" for name, fact in facts.items() if fact)]))
    for read in record.retrievals:
        size = byte_size(read.size)
        say(f"    {_local(read.at)}  {read.action:<6}  {size:>6}  {read.address}  {read.words}".rstrip())


def _deadline(record: "Custody") -> str:
    if record.source.expires_at is None:
        return "until purged"
    return f"until {_local(record.source.expires_at)}" + " (expired)" * record.expired


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
