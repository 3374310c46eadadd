"""The three tools that an agent gets. Their definitions ride on every call, so they are kept short."""

from typing import Any

from ctxtop.core.base.errors import CtxtopError

MOST_QUERIES = 10
_LONGEST_TEXT = 10_000

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_NUMBER = {"type": "integer"}

OUTPUT_SCHEMA = {"type": "object", "properties": {"text": _TEXT}}
DEFINITIONS: dict[str, dict[str, Any]] = {
    "index": {
        "description": "Store a large project file to search it without reading it whole.",
        "inputSchema": {"type": "object", "properties": {"path": _TEXT}, "required": ["path"]},
        "annotations": {"destructiveHint": False, "openWorldHint": False},
    },
    "search": {
        "description": "Search stored files, kept-out results and what this session lost to compaction.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": _TEXT,
                "queries": {**_TEXTS, "description": "Several at once"},
                "source": _TEXT,
                "limit": _NUMBER,
                "context": {**_NUMBER, "description": "Lines around each hit"},
            },
        },
        "annotations": {"readOnlyHint": True},
    },
    "get": {
        "description": "Fetch stored text, e.g. app.log:10-40.",
        "inputSchema": {"type": "object", "properties": {"address": _TEXT}, "required": ["address"]},
        "annotations": {"readOnlyHint": True},
    },
}


def checked_arguments(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were given, with `query` among `queries`. Raises `CtxtopError` for a bad one."""
    schema = DEFINITIONS[tool]["inputSchema"]
    kinds = {key: field["type"] for key, field in schema["properties"].items()}
    given = {key: value for key, value in arguments.items() if value is not None}
    if given.keys() - kinds.keys() or not given.keys() & set(schema.get("required", ("query", "queries"))):
        raise CtxtopError(f"{tool} takes {', '.join(kinds)}, and needs the first.")
    if tool == "search":
        asked = (given.pop("query", []), given.get("queries", []))
        queries = (query for value in asked for query in (value if isinstance(value, list) else [value]))
        given["queries"] = [query for query in queries if query != ""] or [""]
        if len(given["queries"]) > MOST_QUERIES:
            raise CtxtopError(f"search takes at most {MOST_QUERIES} queries.")
    for key, value in given.items():
        if kinds[key] == "integer":
            if type(value) is not int:
                raise CtxtopError(f"{key} must be a whole number.")
        elif not all(map(_is_text, value if key == "queries" else [value])):
            raise CtxtopError(f"{key} must be text, of at most {_LONGEST_TEXT:,} characters.")
    return given


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value and len(value) <= _LONGEST_TEXT
