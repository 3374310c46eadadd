"""Explain why a search missed: the agent's own Grep or rg, ctxtop's index or context-mode's.

Starts from the agent's real searches for the word, and needs no index. Follows the query's rarest word
from its file, through the search and its reply, to the model's window, and stops at the first step that
lost it. Nothing is changed unless you add --fix.
"""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import confirm, print_json, warn
from ctxtop.cli.sections import print_sections
from ctxtop.core.api.why import Question, WhyReport, apply_fix, why_page
from ctxtop.core.base.paths import find_project

_HOW_TO_APPLY = "Add --fix to do that now."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument("--file", type=Path, metavar="PATH", help="where the word should have come from")
    options.add_session_flag(parser, "follow it into this session")
    parser.add_argument("--store", type=Path, metavar="DB", help="default: all of the project's stores")
    parser.add_argument("--engine", choices=("ctxtop", "context-mode"), default="", help="one kind of store")
    parser.add_argument("--word", default="", help="the word to follow; default: the query's rarest")
    parser.add_argument("--limit", type=options.positive, metavar="N", help="the search's limit")
    theirs = parser.add_argument_group("how context-mode was asked")
    theirs.add_argument(
        "--route", choices=("cli", "mcp", "intent", "batch"), default="", help="default: cli and mcp"
    )
    theirs.add_argument("--source", default="", metavar="LABEL", help="its source filter")
    theirs.add_argument("--type", choices=("code", "prose"), default="", help="its content type filter")
    parser.add_argument("--fix", action="store_true", help="apply the fix, then explain again")
    parser.add_argument("--yes", action="store_true", help="let --fix run context-mode without asking")
    options.add_project(parser)
    options.add_json(parser)


def json_types() -> list[type]:
    return [WhyReport]


def run(args: argparse.Namespace) -> int:
    question = Question(
        query=" ".join(args.query),
        project=find_project(args.project),
        word=args.word,
        file=args.file,
        store=args.store,
        engine=args.engine,
        route=args.route,
        limit=args.limit,
        source=args.source,
        kind=args.type,
    )
    session = None
    if args.session is not None:
        from ctxtop.cli.session_input import open_session  # The readers take long to import.

        session = open_session(args.session, args.project)
    report, sections = why_page(
        question, session, finds_session=True, checkout=args.project, how_to_apply=_HOW_TO_APPLY
    )
    if args.fix:
        action = report.action
        if action and action.needs_confirmation and not args.yes and not confirm(f"{action.title}?"):
            return 1
        applied = apply_fix(report, question)
        warn(applied.message)
        report, sections = why_page(applied.question, how_to_apply=_HOW_TO_APPLY)
    if args.json:
        print_json(report)
    else:
        print_sections(sections)
    return 0
