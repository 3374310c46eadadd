"""Files that people take for transcripts but that ctxtop does not read, so that a refusal can name them."""

from typing import Any

# What a file is, by a record's `type` (None for any) and the names that it has.
_FORMATS = (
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


def describe_unread(record: dict[str, Any]) -> str:
    """What a file is, given one of its first records, a document's fields or a database's tables."""
    if record.keys() == {"role", "message"}:
        return "a Cursor transcript"
    for description, kind, names in _FORMATS:
        if kind in (None, record.get("type")) and record.keys() >= set(names.split()):
            return description
    return ""
