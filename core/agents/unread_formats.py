"""Files that people take for transcripts but that ctxtop does not read, so that a refusal can name them."""

from collections.abc import Callable
from typing import Any, NamedTuple


class UnreadFormat(NamedTuple):
    description: str
    """Follows "FILE is"."""
    matches: Callable[[dict[str, Any]], bool]
    """Given one of the first JSON lines, a document's fields, a list's first item or a database's tables."""


def _has(*names: str) -> Callable[[dict[str, Any]], bool]:
    return lambda record: all(name in record for name in names)


def _has_type(kind: str, *names: str) -> Callable[[dict[str, Any]], bool]:
    return lambda record: record.get("type") == kind and _has(*names)(record)


_FORMATS = (
    UnreadFormat("what `codex exec --json` prints, not the session's file", _has_type("thread.started")),
    UnreadFormat(
        "what an agent prints with `--output-format stream-json`, not the session's file",
        _has_type("system", "subtype", "session_id", "tools"),
    ),
    UnreadFormat("a Factory Droid session", _has_type("session_start", "id", "title")),
    UnreadFormat("an OpenTelemetry export", _has("resourceSpans")),
    UnreadFormat("an OpenTelemetry export", _has_type("span", "traceId", "attributes")),
    UnreadFormat("a VS Code Copilot Chat session", _has("requests", "responderUsername")),
    UnreadFormat("an Amp thread", _has("v", "id", "created", "messages")),
    UnreadFormat("a Cursor transcript", lambda record: record.keys() == {"role", "message"}),
    UnreadFormat("a task from Cline before version 4, Roo or Kilo", _has_type("say", "ts", "say")),
    UnreadFormat("the state of Cursor or VS Code", _has("ItemTable")),
    UnreadFormat("Goose's database of sessions", _has("sessions", "messages", "schema_version")),
    UnreadFormat("Copilot CLI's index of sessions, not their events.jsonl", _has("assistant_usage_events")),
)


def describe_unread(record: dict[str, Any]) -> str:
    """What a file with this record is, if it is one of those formats."""
    return next((each.description for each in _FORMATS if each.matches(record)), "")
