"""The agents that ctxtop reads, and telling from a file's content which of them wrote it."""

import codecs
from pathlib import Path

import msgspec

from ctxtop.core.errors import CtxtopError
from ctxtop.core.transcripts.agents.claude_code.reader import ClaudeCodeReader
from ctxtop.core.transcripts.agents.codex.reader import CodexReader
from ctxtop.core.transcripts.agents.pi import PiReader
from ctxtop.core.transcripts.lines import decode_line, first_lines
from ctxtop.core.transcripts.reader import Reader

READERS: tuple[type[Reader], ...] = (ClaudeCodeReader, CodexReader, PiReader)

_SNIFFED_LINES = 50
_ANY_OBJECT = msgspec.json.Decoder(dict)


def reader_for(path: Path) -> type[Reader]:
    if not path.is_file():
        raise CtxtopError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    empty = True
    for line in first_lines(path, _SNIFFED_LINES):
        if empty and line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise CtxtopError(f"{path} is UTF-16. Agents write transcripts as UTF-8, so save it as that.")
        empty = False
        for record in decode_line(line, _ANY_OBJECT):
            for reader in READERS:
                if reader.recognises(record):
                    return reader
    titles = ", ".join(reader.title for reader in READERS)
    raise CtxtopError(
        f"{path} is empty." if empty else f"{path} is not a transcript. ctxtop reads: {titles}."
    )
