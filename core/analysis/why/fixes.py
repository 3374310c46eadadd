"""Carries out the fix that an explanation offers."""

from pathlib import Path

from msgspec.structs import replace

from ctxtop.core.agents.discovery import find_session
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.text import plural
from ctxtop.core.search.context_mode.manage import index_path
from ctxtop.core.search.findings import Applied, FixAction, Question
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.indexing import index_results
from ctxtop.core.session.session import load_session


def apply(
    action: FixAction, question: Question, store: Store, progress: OnProgress | None, cancelled: IsCancelled
) -> Applied:
    """`store` is the project's."""
    if action.kind == "search":
        route = "mcp" if question.route in ("intent", "batch") else question.route
        return Applied(f"{action.title}.", replace(question, query=action.query, word="", route=route))
    if action.kind == "index_context_mode":
        assert action.path and action.store
        done = index_path(Path(action.path), question.project, Path(action.store), cancelled)
        chunks = plural(sum(source.chunks for source in done.sources), "chunk")
        return Applied(f"context-mode now holds {action.path} in {chunks}.", question)

    if action.path:
        report = index_paths(store, [Path(action.path)], progress=progress, cancelled=cancelled)
        for skipped in report.skipped:
            raise CtxtopError(f"{skipped.path} was not indexed: {skipped.reason}.")
        message = f"Indexed {action.path} in ctxtop."
    else:
        session = load_session(find_session(action.session, question.project))
        report = index_results(store, session, progress=progress, cancelled=cancelled)
        message = f"Indexed {plural(len(report.indexed), 'tool result')} in ctxtop."
    return Applied(
        message, Question(question.query, question.project, question.word, question.file, engine="ctxtop")
    )
