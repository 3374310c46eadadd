"""What Cline does to a stored message before it sends it. None of this leaves a record."""

import os
import re
from collections.abc import Collection
from typing import Any, Generic, TypeVar

import msgspec

from ctxtop.core.agents.cline.limits import CUT_VARIABLE
from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.content import text_of

Result = TypeVar("Result")

FILE_CHARACTERS = 50_000
READ_TOOLS = ("read", "read_files")

_RESULT_CHARACTERS = 8000
_OUTDATED = "[outdated - see the latest file content]"
_OUTDATED_BATCH_BYTES = 65_536
_WRAPPING = re.compile(r"</?user_(?:input|command)\b[^>]*>")
_PART_OF_FILE = re.compile(r"(.*):\d+-(?:EOF|\d+)", re.DOTALL)


def typed_text(text: str) -> str:
    return _WRAPPING.sub("", text).strip()


def result_limit(tool: str) -> int:
    """The most characters that are sent of each string in a result."""
    chosen = os.environ.get(CUT_VARIABLE, "")
    limit = int(chosen) if chosen.isdecimal() else 0
    if tool in READ_TOOLS:
        return min(FILE_CHARACTERS, limit or FILE_CHARACTERS)
    return limit or _RESULT_CHARACTERS


def cut(text: str, limit: int) -> str:
    """Equal parts from both ends, around a mark that counts the rest."""
    if len(text) <= limit:
        return text
    kept = max(1, (limit - len(_mark(len(text) - limit))) // 2)
    return text[:kept] + _mark(len(text) - 2 * kept) + text[-kept:]


def sent_result(content: Any, limit: int, outdated: Collection[str] = ()) -> str:
    """A result's text as it is sent, less its images. `outdated` names reads that later ones overtook."""
    if not isinstance(content, list):
        return cut(text_of(content), limit)
    entries = [
        _as_sent(_unless_outdated(entry, outdated), limit) for entry in content if not _is_image(entry)
    ]
    if all(isinstance(entry, dict) and entry.get("type") == "text" for entry in entries):
        return text_of(entries)
    return msgspec.json.encode(entries).decode()


def stored_result(content: Any) -> str:
    """All of a result's text, without JSON's escapes."""
    if isinstance(content, list):
        return "\n".join(stored_result(entry) for entry in content if not _is_image(entry))
    if isinstance(content, dict) and "result" in content:
        return stored_result([content.get(key) for key in ("query", "result", "error") if content.get(key)])
    return text_of(content)


def images_in(content: Any) -> list[Any]:
    """The data of each image in a result."""
    if _is_image(content):
        return [content.get("data")]
    nested = content.get("result") if isinstance(content, dict) else content
    return [data for entry in nested for data in images_in(entry)] if isinstance(nested, list) else []


def reads_in(content: Any, limit: int) -> dict[str, int]:
    """What a result of reading holds, as `path` or `path:first-last`, with the bytes that each takes."""
    if not isinstance(content, list):
        return {}
    reads = (entry for entry in content if isinstance(at(entry, "query"), str))
    return {read["query"]: len(msgspec.json.encode(_as_sent(read, limit))) for read in reads}


class ReadTracker(Generic[Result]):
    """Finds reads that a later one overtook. Cline blanks them in batches, to spare the cache."""

    def __init__(self) -> None:
        self._current: dict[str, dict[str, tuple[Result, int]]] = {}
        """By file and then by query."""
        self._overtaken: list[tuple[Result, str]] = []
        self._overtaken_bytes = 0

    def note(self, result: Result, query: str, size: int) -> None:
        part = _PART_OF_FILE.fullmatch(query)
        reads = self._current.setdefault(part[1] if part else query, {})
        for old in [query] if part else list(reads):
            if old in reads:
                self._overtake(old, *reads.pop(old))
        if part and part[1] in reads:  # A whole read outranks even a later one of a part.
            self._overtake(query, result, size)
        else:
            reads[query] = result, size

    def due(self) -> list[tuple[Result, str]]:
        """The reads that are blanked from this call on."""
        if self._overtaken_bytes < _OUTDATED_BATCH_BYTES:
            return []
        due = self._overtaken
        self._overtaken = []
        self._overtaken_bytes = 0
        return due

    def _overtake(self, query: str, result: Result, size: int) -> None:
        self._overtaken.append((result, query))
        self._overtaken_bytes += size


def _mark(characters: int) -> str:
    return f"\n\n...[truncated {characters} chars]...\n\n"


def _is_image(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "image"


def _unless_outdated(entry: Any, outdated: Collection[str]) -> Any:
    query = at(entry, "query")
    return entry | {"result": _OUTDATED} if isinstance(query, str) and query in outdated else entry


def _as_sent(value: Any, limit: int) -> Any:
    if isinstance(value, str):
        return cut(value, limit)
    if isinstance(value, list):
        return [_as_sent(item, limit) for item in value if not _is_image(item)]
    if isinstance(value, dict):
        return {key: _as_sent(item, limit) for key, item in value.items()}
    return value
