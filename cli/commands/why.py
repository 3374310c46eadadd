"""Explain why a search missed, in ctxtop's index and in context-mode's.

Follows the query's rarest word from its file, through the index and the reply, to the model's window,
and stops at the first step that lost it. Nothing is changed unless you add --fix.
"""

import argparse
from pathlib import Path

from ctxtop.cli import options
from ctxtop.cli.output import confirm, print_json, warn
from ctxtop.core.base.errors import CtxtopError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="+", metavar="QUERY")
    parser.add_argument("--file", type=Path, metavar="PATH", help="where the word should have come from")
    options.add_session_flag(parser, "follow it into a session")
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


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.analysis.why.explain import explain
    from ctxtop.core.analysis.why.model import Question
    from ctxtop.core.base.paths import find_project

    project, session = find_project(args.project), None
    if args.session is not None:
        from ctxtop.core.agents.discovery import find_session
        from ctxtop.core.session.session import load_session

        session = load_session(find_session(args.session, project))
    question = Question(
        " ".join(args.query),
        project,
        args.word,
        args.file,
        args.store,
        args.engine,
        args.route,
        args.limit,
        args.source,
        args.type,
    )
    explanation = explain(question, session)
    if args.fix:
        from ctxtop.core.analysis.why.fixes import apply

        action = explanation.action
        if action is None:
            raise CtxtopError(f"There is no fix that ctxtop can apply. {explanation.cause} {explanation.fix}")
        if action.needs_confirmation and not args.yes and not confirm(f"{action.title}?"):
            return 1
        applied = apply(action, question)
        warn(applied.message)
        explanation = explain(applied.question)
    if args.json:
        print_json(explanation)
    else:
        from ctxtop.cli.sections import print_sections
        from ctxtop.core.views.why import explanation_sections

        print_sections(explanation_sections(explanation, "Add --fix to do that now."))
    return 0
