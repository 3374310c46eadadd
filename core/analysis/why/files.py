"""Looking for a word in the files themselves, which is the only evidence that no index can spoil."""

import gzip
import os
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path

from ctxtop.core.search.context_mode.matches import occurrences
from ctxtop.core.search.context_mode.words import holds

_BLOCK, _OVERLAP = 1 << 20, 4096
_LEGACY_ENCODINGS = ("cp1252", "cp1251", "gb18030", "shift_jis")

# Where a word that is in no store is looked for. Nobody waits for a whole monorepo to be read.
NEARBY_FILES, NEARBY_BYTES = 2000, 50_000_000
_NOT_THE_USERS = frozenset(("node_modules", "__pycache__", "site-packages"))


@dataclass(frozen=True)
class InFile:
    path: Path
    line: int
    byte: int
    encoding: str = "utf-8"
    compressed: bool = False

    @property
    def plain(self) -> bool:
        return self.encoding == "utf-8" and not self.compressed


def find_in_file(path: Path, word: str, closely: bool = True) -> InFile | None:
    """The first place where the file has the word, in any letter case.

    Looking `closely` also finds a line that spells it with escapes, colour codes or other Unicode forms.
    """
    for block, start in _blocks(path):
        for encoding in _encodings(block, word):
            errors = "surrogateescape" if encoding == "utf-8" else "replace"
            text = block.decode(encoding, errors)
            for at, _ in occurrences(text, [word]):
                line, byte = text.count("\n", 0, at), len(text[:at].encode(encoding, errors))
                return replace(start, line=start.line + line, byte=start.byte + byte, encoding=encoding)
    for block, start in _blocks(path) if closely else ():
        if disguise(block.decode(errors="replace"), word):
            byte = start.byte
            for line, content in enumerate(block.split(b"\n"), start.line):
                if disguise(content.decode(errors="replace"), word):
                    return replace(start, line=line, byte=byte)
                byte += len(content) + 1
    return None


def _blocks(path: Path) -> Iterator[tuple[bytes, InFile]]:
    """Overlapping blocks of the unpacked content, each with the place where it starts."""
    # A damaged archive is searched as far as it goes.
    with path.open("rb") as raw, suppress(EOFError, zlib.error, gzip.BadGzipFile):
        compressed = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        file = gzip.GzipFile(fileobj=raw) if compressed else raw
        line, byte, block = 1, 0, b""
        while more := file.read(_BLOCK):
            block += more
            yield block, InFile(path, line, byte, compressed=compressed)
            done = max(0, len(block) - _OVERLAP)
            line, byte, block = line + block.count(b"\n", 0, done), byte + done, block[done:]


def _encodings(block: bytes, word: str) -> Iterator[str]:
    """The readings under which this block could spell the word."""
    yield "utf-8"
    if b"\0" in block or block.startswith((b"\xff\xfe", b"\xfe\xff")):
        yield from ("utf-16-le", "utf-16-be")
    if not word.isascii() and "\ufffd" in block.decode(errors="replace")[3:-3]:
        yield from _LEGACY_ENCODINGS


def is_as_indexed(path: Path, indexed_at: datetime) -> bool:
    """Whether a store surely has all of the file's ASCII words, which saves reading it.

    The change time cannot be set back, as the modification time can.
    """
    try:
        if not path.is_file() or path.stat().st_ctime >= indexed_at.timestamp():
            return False
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return False
    return head.isascii() and b"\0" not in head


def first_holding(paths: Iterable[Path], word: str, closely: bool = False) -> InFile | None:
    for path in paths:
        try:
            if path.is_file() and (found := find_in_file(path, word, closely)):
                return found
        except OSError:
            continue
    return None


def nearby_files(project: Path, except_for: Iterable[Path] = ()) -> Iterator[Path]:
    """The project's files, ignored ones included, up to the limits above. Hidden folders are left out."""
    skipped, budget = set(except_for), NEARBY_BYTES
    for path in islice(_walk(project, skipped), NEARBY_FILES):
        try:
            size = path.stat().st_size
        except OSError:
            continue
        if size <= budget and not re.search(r"\.(db|sqlite3?)(-wal|-shm)?$", path.name):
            budget -= size
            yield path


def _walk(project: Path, skipped: set[Path]) -> Iterator[Path]:
    for folder, folders, files in islice(os.walk(project), NEARBY_FILES):
        wanted = (name for name in folders if name[0] != "." and name not in _NOT_THE_USERS)
        folders[:] = sorted(name for name in wanted if Path(folder, name) not in skipped)
        yield from (path for name in sorted(files) if (path := Path(folder, name)) not in skipped)


def disguise(text: str, word: str) -> str:
    """How a text spells a word that a reader would see in it, and a plain comparison does not."""
    if "\x1b" in text and holds(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text), word):
        return "a colour code in the middle"
    if "\\" in text and holds(_unescaped(text), word):
        return "\\u escapes"
    if not (text.isascii() and word.isascii()) and holds(_normal(text), _normal(word)):
        return "other Unicode forms of its letters, such as full-width ones"
    return ""


def unicode_forms(word: str) -> list[str]:
    full_width = "".join(chr(ord(letter) + 0xFEE0) if "!" <= letter <= "~" else letter for letter in word)
    return [full_width, _normal(word), unicodedata.normalize("NFD", word)]


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _unescaped(text: str) -> str:
    units = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
