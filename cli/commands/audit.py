"""List the searches that an agent made, and flag replies that lacked a word that was there to find.

Covers context-mode's tools under all their names, its CLI, and ctxtop's search.
Exits with 1 if a reply is flagged.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.cli import options
from ctxtop.cli.output import print_json, say, warn
from ctxtop.core.display import byte_size, one_line, plural

if TYPE_CHECKING:
    from ctxtop.core.why.audit import AuditedSearch

_OUTCOMES = {
    "empty": "no results",
    "refused": "refused",
    "failed": "the tool failed",
    "unanswered": "no reply yet",
}


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--store", type=Path, metavar="DB", help="default: all of the project's stores")
    parser.add_argument("--full", action="store_true", help="print each reply whole")
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.places import find_project
    from ctxtop.core.session import load_session
    from ctxtop.core.transcripts.discovery import find_session
    from ctxtop.core.why.audit import audit
    from ctxtop.core.why.stores import open_store, project_stores

    project = find_project(args.project)
    session = load_session(find_session(args.session, project))
    stores = [open_store(args.store, project)] if args.store else project_stores(project)
    if args.store:
        stores[0].trace("ctxtop")  # A store that was asked for by name must be readable.
    result = audit(session, stores)
    if args.json:
        print_json(result)
        return 1 if result.flagged else 0

    for search in result.searches:
        _show(search, args.full)
    say(f"{plural(len(result.searches), 'search', 'searches')}, {result.flagged:,} flagged.")
    if result.runs:
        size = byte_size(sum(run.reply_bytes for run in result.runs if not run.shrank))
        rest = (
            f" The others sent all their output, {size}."
            if result.runs_that_shrank < len(result.runs)
            else ""
        )
        say(
            f"{result.runs_that_shrank:,} of {plural(len(result.runs), 'context-mode run')} "
            f"shrank anything.{rest}"
        )
    if result.flagged:
        say("`ctxtop why QUERY --session S` explains a flagged reply.")
    for note in result.notes:
        warn(note)
    return 1 if result.flagged else 0


def _show(search: "AuditedSearch", full: bool) -> None:
    mark = "✓" if search.has_word else "✗" if search.flagged else "·"
    verdict = _OUTCOMES.get(search.outcome) or (
        f"holds “{search.word}”" if search.has_word else "no sign of the word"
    )
    if search.flagged:
        verdict += f", though “{search.word}” is in {search.held_by}"
    say(f"{mark} call {search.call}  {search.engine} {search.route}  “{one_line(search.query)}”: {verdict}")
    say(
        "\n".join(
            f"    {line}" for line in (search.reply.splitlines() if full else [one_line(search.reply, 100)])
        )
        + "\n"
    )
