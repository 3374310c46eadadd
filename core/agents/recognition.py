"""Telling from a file's content which agent wrote it, or else what it is."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.reading.jsonl import ANY_OBJECT, decode_lines
from ctxtop.core.agents.reading.opening import SNIFFED_LINES, first_lines, is_database, is_json_lines
from ctxtop.core.base.errors import CtxtopError

Agents = Callable[[], Iterator[Agent]]

# Files that people take for transcripts, which a refusal names. Each is known
# by a record's `type` (None for any) and the names that it has.
_UNREAD_FORMATS = (
    ("what `codex exec --json` prints, not the session's file", "thread.started", ""),
    ("an agent's `stream-json` output, not the session's file", "system", "subtype session_id tools"),
    ("a Factory Droid session", "session_start", "id title"),
    ("an OpenTelemetry export", None, "resourceSpans"),
    ("an OpenTelemetry export", "span", "traceId attributes"),
    ("a VS Code Copilot Chat session", None, "requests responderUsername"),
    ("an Amp thread", None, "v id created messages"),
    ("a task from Cline before version 4, Roo or Kilo", "say", "ts say"),
    ("the state of Cursor or VS Code", None, "ItemTable"),
    ("Goose's database of sessions", None, "sessions messages schema_version"),
    ("Copilot CLI's index of sessions, not their events.jsonl", None, "assistant_usage_events"),
)


def recognise(path: Path, agents: Agents) -> Agent:
    """The first of the agents that takes the file for its own. Raises `CtxtopError` if none does."""
    if not path.is_file():
        raise CtxtopError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if is_database(path):
        return _by_tables(path, agents)
    agent = None if is_json_lines(path) else _by_document(path, agents)
    if agent := agent or _by_lines(path, agents):
        return agent
    start = next(first_lines(path, 1), b"").removeprefix(codecs.BOM_UTF8)
    if not start:
        raise CtxtopError(f"{path} is empty.")
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CtxtopError(f"{path} is UTF-16. Agents write transcripts as UTF-8, so save it as that.")
    if start.startswith((b"[{", b"[\n", b"[\r")):
        raise CtxtopError(
            f"{path} is not a transcript but a JSON array. `jq -c '.[]'` gives a record a line."
        )
    raise _refusal(path, "not a transcript", agents)


def _by_lines(path: Path, agents: Agents) -> Agent | None:
    for record in decode_lines(first_lines(path, SNIFFED_LINES), ANY_OBJECT):
        _refuse_unread(path, record, agents)
        if agent := next((agent for agent in agents() if agent.recognises(record)), None):
            return agent
    return None


def _by_document(path: Path, agents: Agents) -> Agent | None:
    from ctxtop.core.agents.reading.document import BARE_LIST, read_document

    document = read_document(path)
    if agent := next((agent for agent in agents() if agent.recognises_document(document)), None):
        return agent
    for record in (document.fields, *document.first_records(BARE_LIST, 1)):
        _refuse_unread(path, record, agents)
    return None


def _by_tables(path: Path, agents: Agents) -> Agent:
    from ctxtop.core.base import foreign_database

    query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    try:
        tables = foreign_database.read(path, lambda db: {name for (name,) in db.execute(query)})
    except foreign_database.UnreadableStore as error:
        raise CtxtopError(f"{path} {error.problem}.") from None
    if agent := next((agent for agent in agents() if agent.recognises_database(tables)), None):
        return agent
    _refuse_unread(path, dict.fromkeys(tables), agents)
    raise _refusal(path, "a SQLite database, but not one of an agent's sessions", agents)


def _refuse_unread(path: Path, record: dict[str, Any], agents: Agents) -> None:
    """Raise if one of a file's first records, a document's fields or a database's tables shows what it is."""
    if record.keys() == {"role", "message"}:
        raise _refusal(path, "a Cursor transcript", agents)
    for description, kind, names in _UNREAD_FORMATS:
        if kind in (None, record.get("type")) and record.keys() >= set(names.split()):
            raise _refusal(path, description, agents)


def _refusal(path: Path, what: str, agents: Agents) -> CtxtopError:
    titles = ", ".join(sorted(agent.title for agent in agents()))
    return CtxtopError(f"{path} is {what}. ctxtop reads: {titles}.")
