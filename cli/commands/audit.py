"""List the searches that an agent made, and flag replies that lacked a word that was there to find.

Covers context-mode's tools under all their names, its CLI, and ctxtop's search.
Exits with 1 if a reply is flagged.
"""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--store", type=Path, metavar="DB", help="default: all of the project's stores")
    parser.add_argument("--full", action="store_true", help="print each reply whole")
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.cli.sections import print_sections
    from ctxtop.core.agents.discovery import find_session
    from ctxtop.core.analysis.why.audit import audit
    from ctxtop.core.base.paths import find_project
    from ctxtop.core.search.stores import open_store, project_stores
    from ctxtop.core.session.session import load_session
    from ctxtop.core.views.why import audit_sections

    project = find_project(args.project)
    session = load_session(find_session(args.session, project))
    stores = [open_store(args.store, project)] if args.store else project_stores(project)
    if args.store:
        stores[0].trace("ctxtop")  # A store that was asked for by name must be readable.
    result = audit(session, stores)
    if args.json:
        print_json(result)
    else:
        print_sections(audit_sections(result, "`ctxtop why QUERY --session S` explains a flagged reply."))
        for search in result.searches if args.full else ():
            say(f"\nCall {search.call}, “{search.query}”:\n{search.reply}")
    return 1 if result.flagged else 0
