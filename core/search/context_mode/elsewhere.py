"""A word that context-mode holds where a project's search does not look."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.events import events_holding
from ctxtop.core.search.context_mode.matches import contains
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store
from ctxtop.core.search.diagnosis.wording import command, index_there, quoted
from ctxtop.core.search.findings import Finding, Question, Stage


def in_other_stores(word: str, question: Question, here: Path | None) -> Finding | None:
    """Returns a finding if another agent's store has the word, or a store for a folder of the project."""
    beside = sorted(here.parent.glob("*.db")) if here and here.parent.name == "content" else []
    databases = [*locate.all_databases(question.project), *beside]
    for path in dict.fromkeys(database.resolve() for database in databases):
        if here and path == here.resolve():
            continue
        with suppress(UnreadableStore):
            if finding := read_store(path, partial(_in_store, word, question, here)):
                return finding
    return None


def _in_store(word: str, question: Question, here: Path | None, other: Snapshot) -> Finding | None:
    files = [chunk.source.file for chunk in other.chunks(other.holding(word)[:20])]
    if question.file:
        files = [file for file in files if not file or file.resolve() == question.file.resolve()]
    if not files:
        return None
    file = files[0]
    keys = [here.stem] if here else locate.project_keys(question.project)
    action = index_there(file, here) if here and file else None
    if other.path.stem in keys:
        agent = locate.agent_of(other.path) or "another agent"
        cause = f"{quoted(word)} is in the store that {agent} uses, and each agent has its own."
        fix = "Index it again from this agent, or give both agents the same CONTEXT_MODE_DIR."
        return Finding(Stage.WRONG_SCOPE, "other_agent", cause, fix, action)
    folder = other.project()
    lineage = [ancestor for path in (file, folder) if path for ancestor in (path, *path.parents)]
    if not any(key in keys for ancestor in lineage for key in locate.project_keys(ancestor)):
        return None  # Some unrelated project has the same word.
    where = folder or other.path
    cause = f"{quoted(word)} is stored, but under {where}, which context-mode takes for another project."
    search = command("context-mode", "search", word, "--project", folder or "FOLDER")
    fix = f"Index it into this project, or run {search}."
    return Finding(Stage.WRONG_SCOPE, "other_project", cause, fix, action)


def in_events(word: str, question: Question, database: Path) -> Finding | None:
    """Returns a finding if the word is in the prompts, paths and errors that the program's hooks record."""
    events = [] if question.file else events_holding(database, word)
    if not events:
        return None
    kind = events[0][0]
    cause = f"{quoted(word)} is only in the session events ({kind}), which a default search leaves out."
    if any(contains(text, question.query.strip()) for _, text in events):
        fix = 'Search with sort: "timeline".'
    else:
        fix = f'Search with sort: "timeline", for {quoted(word)} alone: it needs the exact phrase.'
    return Finding(Stage.WRONG_SCOPE, "session_events", cause, fix)
