"""List the project's sessions, newest first."""

import argparse
from datetime import UTC, datetime

from ctxtop.cli import options
from ctxtop.cli.output import print_json, print_table
from ctxtop.core.agents.discovery import list_sessions, nothing_found, short_ids
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import ago, one_line, short_count
from ctxtop.core.model.records import Listing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="list every project's sessions")
    options.add_project(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    project = None if args.all else find_project(args.project)
    sessions = list_sessions(project)
    if args.json:
        print_json({"sessions": [_as_data(session) for session in sessions]})
    elif sessions:
        ids = short_ids(sessions)
        print_table(
            ["Session", "Agent", "Active", ">Prompt", "Project", "Title"],
            (
                [
                    ids[s.id],
                    s.agent,
                    ago(s.modified),
                    short_count(s.prompt_tokens),
                    s.project_name,
                    one_line(s.title, 80),
                ]
                for s in sessions
            ),
        )
    if not sessions:
        raise nothing_found(project)
    return 0


def _as_data(session: Listing) -> dict[str, object]:
    return {
        "id": session.id,
        "agent": session.agent,
        "path": str(session.location),
        "prompt_tokens": session.prompt_tokens,
        "model": session.model,
        "project": session.cwd,
        "title": session.title,
        "modified": datetime.fromtimestamp(session.modified, UTC),
    }
