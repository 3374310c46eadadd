"""The agents that ctxtop reads, and telling from a file's content which of them wrote it."""

import codecs
import functools
import importlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ctxtop.core.agents import homes
from ctxtop.core.agents.reading.lines import MAX_LINE_BYTES, decode_line, first_lines
from ctxtop.core.agents.reading.reader import Reader
from ctxtop.core.base.errors import CtxtopError


class _Readers:
    """Imports each reader when its turn comes, so that no agent's users wait for the others' code."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __iter__(self) -> Iterator[type[Reader]]:
        return map(_imported, self._names)


@functools.cache
def _imported(name: str) -> type[Reader]:
    module, _, reader = name.rpartition(".")
    found: type[Reader] = getattr(importlib.import_module(f"ctxtop.core.agents.{module}"), reader)
    return found


_CLAUDE_CODE = "claude_code.reader.ClaudeCodeReader"
_CODEX = "codex.reader.CodexReader"
_PI = "pi.reader.PiReader"
_GEMINI = "gemini.reader.GeminiReader"
_OPENCODE = "opencode.database.DatabaseReader"

READERS = _Readers(_CLAUDE_CODE, _CODEX, _PI, _GEMINI, _OPENCODE)
"""The agents that keep their sessions in a known place."""
_LINE_READERS = _Readers(_CLAUDE_CODE, _CODEX, _PI, _GEMINI, "request_log.reader.RequestLogReader")
_DOCUMENT_READERS = _Readers(
    "gemini.reader.GeminiDocumentReader",
    "opencode.export.ExportReader",
    "request_log.reader.RequestDocumentReader",
)

_SNIFFED_LINES = 50
_ANY_OBJECT = msgspec.json.Decoder(dict)


def readers_in_use() -> Iterator[type[Reader]]:
    """`READERS`, less those that are not worth importing because their agent has left nothing here."""
    yield from _Readers(_CLAUDE_CODE, _CODEX, _PI)
    if homes.gemini_folder().is_dir():
        yield _imported(_GEMINI)
    if homes.opencode_databases():
        yield _imported(_OPENCODE)


def reader_for(path: Path) -> type[Reader]:
    if not path.is_file():
        raise CtxtopError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    first = next(first_lines(path, 1), b"")
    if not first:
        raise CtxtopError(f"{path} is empty.")
    if first.startswith(b"SQLite format 3\0"):
        return _imported(_OPENCODE)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        if reader := _by_document(path):
            return reader
        raise CtxtopError(f"{path} is UTF-16. Agents write transcripts as UTF-8, so save it as that.")
    is_whole_file = len(first) >= min(path.stat().st_size, MAX_LINE_BYTES)
    if is_whole_file or first.strip() in (b"{", b"["):
        reader = _by_document(path) or _by_lines(path)
    else:
        reader = _by_lines(path) or (None if _is_log(path) else _by_document(path))
    if reader is None and first.lstrip(codecs.BOM_UTF8).startswith((b"[{", b"[\n", b"[\r")):
        raise CtxtopError(
            f"{path} is not a transcript but a JSON array. `jq -c '.[]'` gives a record a line."
        )
    if reader is None:
        titles = ", ".join(dict.fromkeys(each.title for each in (*READERS, *_DOCUMENT_READERS)))
        raise CtxtopError(f"{path} is not a transcript. ctxtop reads: {titles}.")
    return reader


def _is_log(path: Path) -> bool:
    """Some other program's JSON Lines, which may be huge and is no document."""
    return sum(line.startswith(b'{"') for line in first_lines(path, 2)) == 2


def _by_lines(path: Path) -> type[Reader] | None:
    for line in first_lines(path, _SNIFFED_LINES):
        for record in decode_line(line, _ANY_OBJECT):
            for reader in _LINE_READERS:
                if reader.recognises(record):
                    return reader
    return None


def _by_document(path: Path) -> type[Reader] | None:
    from ctxtop.core.agents.reading.document import read_document

    document = read_document(path)
    # Readers are shown the names of the fields, and the start of the list under its own name.
    outline: dict[str, object] = {
        name: [each for _, raw in document.records[:3] for each in decode_line(bytes(raw), _ANY_OBJECT)]
        if value == msgspec.Raw(b"[]")
        else None
        for name, value in document.fields.items()
    }
    return next((reader for reader in _DOCUMENT_READERS if reader.recognises(outline)), None)
