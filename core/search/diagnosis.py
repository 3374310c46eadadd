"""What the explanations of both engines share: looking in the files themselves, near misses, and wording."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from encodings.aliases import aliases
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ctxtop.core.base.compressed import is_compressed, unpacked_pages
from ctxtop.core.base.decoding import Encoding, codec_named, detect, fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line
from ctxtop.core.search.findings import Finding, FixAction, InFile, Stage
from ctxtop.core.search.matcher import UNSPACED, Fit, Occurrence, within_edits
from ctxtop.core.search.slices import position_in
from ctxtop.core.search.store.reading import is_text

# Looking for a word in the files themselves, which is the only evidence that no index can spoil.

# Where a word that is in no store is looked for. Nobody waits for a whole monorepo to be read.
NEARBY_FILES = 2000
NEARBY_BYTES = 50_000_000
_NOT_THE_USERS = frozenset(("node_modules", "__pycache__", "site-packages"))
_DATABASES = (".db", ".sqlite", ".sqlite3", "-wal", "-shm")
_OVERLAP = 4096
_SHORTEST_SPELLING = 4  # Fewer bytes than this spell something by chance in one encoding or another.


def find_in_file(path: Path, word: str) -> InFile | None:
    """Returns the first place where a file has the word, however it is compressed, encoded or escaped."""
    with path.open("rb") as file:
        compressed = is_compressed(file)
        for encoding in _readings(file, word):
            if place := _find(encoding.decode_all(_pages(file)), encoding, word):
                return InFile(path, *place, encoding.codec.replace("_", "-"), compressed)
    return None


def _pages(file: BinaryIO) -> Iterator[bytes]:
    with suppress(OSError):  # A damaged archive is searched as far as it goes.
        yield from unpacked_pages(file)


def _readings(file: BinaryIO, word: str) -> Iterator[Encoding]:
    """Yields the file's likeliest encoding and, where that is a guess, any other in which it has the word."""
    head = next(_pages(file), b"")[:8192]
    is_wide = head.startswith((b"\xff\xfe", b"\xfe\xff")) or (b"\0" in head and b"\0\0\0\0" not in head)
    detected = detect(_pages(file)) if is_wide or not word.isascii() else None
    yield detected.encoding if detected else Encoding()
    if detected and detected.guessed and not word.isascii():
        spellings = encoded_forms(word)
        found = (codec for page in _pages(file) for data, codec in spellings.items() if data in page)
        yield from map(Encoding, list(islice(found, 1)))


def encoded_forms(word: str) -> dict[bytes, str]:
    """Returns the word's bytes in every encoding, each with the commonest encoding that spells it so."""
    spellings: dict[bytes, str] = {}
    for name in sorted(set(aliases.values()), key=lambda name: (not name.startswith("cp125"), name)):
        with suppress(CtxtopError, UnicodeError):
            codec = codec_named(name)
            for form in (word, word.lower(), word.title(), word.upper()):
                spellings.setdefault(form.encode(codec), codec)
    return {data: codec for data, codec in spellings.items() if len(data) >= _SHORTEST_SPELLING}


def _find(pieces: Iterable[str], encoding: Encoding, word: str) -> tuple[int, int] | None:
    """Returns the line and the byte at which the word first stands."""
    needle = fold(word)
    line = 1
    byte = 0
    text = ""
    for piece in pieces:
        text += piece
        folded = fold(text)
        if (at := folded.find(needle)) >= 0:
            at = position_in(text, folded, Occurrence(at, at, Fit.EXACT))
        elif "\x1b" in text or "\\u" in text:  # It may be part of an escape, which folding has taken away.
            at = text.lower().find(word.lower())
        if at >= 0:
            return line + text.count("\n", 0, at), byte + encoding.size(text[:at])
        done = text[:-_OVERLAP]
        text = text[-_OVERLAP:]
        line += done.count("\n")
        byte += encoding.size(done)
    return None


def first_holding(paths: Iterable[Path], word: str) -> InFile | None:
    for path in paths:
        with suppress(OSError):
            if path.is_file() and (found := find_in_file(path, word)):
                return found
    return None


def nearby_files(project: Path, except_for: Container[str]) -> Iterator[Path]:
    """Yields the project's files up to the limits above, with ignored ones and without hidden folders."""
    budget = NEARBY_BYTES
    for path in islice(_walk(project, except_for), NEARBY_FILES):
        with suppress(OSError):
            if (size := os.stat(path).st_size) <= budget and not path.endswith(_DATABASES):
                budget -= size
                yield Path(path)


def _walk(project: Path, skipped: Container[str]) -> Iterator[str]:
    for folder, folders, files in islice(os.walk(project), NEARBY_FILES):
        inside = os.path.join(folder, "")
        wanted = (name for name in folders if name[0] != "." and name not in _NOT_THE_USERS)
        folders[:] = sorted(name for name in wanted if inside + name not in skipped)
        yield from sorted(path for name in files if (path := inside + name) not in skipped)


# Phrases and fixes that several explanations share.

NO_FIX = "Nothing to fix."


def quoted(*words: str) -> str:
    return listed(f"“{one_line(word, 60)}”" for word in words)


def listed(items: Iterable[str]) -> str:
    *rest, last = list(items) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def short(label: str | Path) -> str:
    """A source as a person would name it: a file by its name, output by its label."""
    text = str(label)
    return one_line(text.rpartition("/")[2] if text.startswith("/") or ":/" in text else text, 60) or text


def command(*words: str | Path) -> str:
    return f"`{shlex.join(map(str, words))}`"


def on_line(word: str, in_file: InFile) -> str:
    return f"{quoted(word)} is on line {in_file.line:,} of {short(in_file.path)}"


def not_in_file(word: str, file: Path) -> Finding:
    cause = f"{quoted(word)} is not in {short(file)}."
    return Finding(Stage.ABSENT, "nowhere", cause, "Check the spelling and the file.")


def index_here(file: Path | None) -> tuple[str, FixAction | None]:
    """A `Finding`'s fix and action."""
    if file is None or not file.is_file():
        return (
            "Run the command again through `ctxtop run`, which keeps its output and cuts at the word.",
            None,
        )
    if not is_text(file):
        return "Read the file with another tool: ctxtop indexes neither binary files nor private keys.", None
    fix = f"Index it in ctxtop, which returns the line itself: {command('ctxtop', 'index', file)}."
    title = f"Index {short(file)} in ctxtop"
    return fix, FixAction("index", title, path=str(file), query="", session="", store=None)


def index_there(file: Path, database: Path) -> FixAction:
    title = f"Index {short(file)} in context-mode"
    return FixAction("index_context_mode", title, path=str(file), query="", session="", store=str(database))


def search_command(query: str, *options: str) -> str:
    ends_options = ["--"] if query.startswith("-") else []
    return command("ctxtop", "search", *options, *ends_options, query)


def search_for(query: str, advice: str = "") -> tuple[str, FixAction]:
    """A `Finding`'s fix and action."""
    title = f"Search for {quoted(query)}"
    return advice or f"{title}.", FixAction("search", title, path=None, query=query, session="", store=None)


# Queries that ask for stored text in a way that no plain-text search understands.

_REGEX = r"\\[dwsb]|\.[*+]|\[[^\]]+-[^\]]+\]|\w\|\w|\{\d+(,\d*)?\}"
_UNSPACED = f"[{UNSPACED}]{{4,40}}"
# A shorter word is as close to many others.
_LETTERS_FOR_ONE_SLIP = 5
_LETTERS_FOR_TWO_SLIPS = 8
_MOST_COMPARED_BYTES = 30_000_000


def near_miss(
    word: str, is_stored: Callable[[str], bool], matches_as_regex: Callable[[str], bool] | None = None
) -> Finding | None:
    """Returns a finding if a word that is not stored is a regex, or is stored in another shape.

    `matches_as_regex` is for an engine that has --regex.
    """
    if re.search(_REGEX, word):
        cause = f"{quoted(word)} looks like a regular expression, and the search takes it as plain text."
        if matches_as_regex is None:
            fix = "Search for literal text, or use grep on the file."
        elif matches_as_regex(word):
            fix = f"Run {search_command(word, '--regex')}, which matches."
        else:
            fix = "Check the expression: with --regex it matches nothing either."
        return Finding(Stage.NO_MATCH, "regex", cause, fix)
    if re.fullmatch(_UNSPACED, word):
        sizes = range(len(word) - 1, max(3, len(word) // 3) - 1, -1)
        pieces = (word[at : at + size] for size in sizes for at in range(len(word) - size + 1))
        if piece := next((piece for piece in pieces if is_stored(piece)), None):
            cause = (
                f"{quoted(word)} has no spaces, so it must match whole, and only {quoted(piece)} is stored."
            )
            return Finding(Stage.NO_MATCH, "unspaced_phrase", cause, *search_for(piece))
    parts = re.split(r"([_.-])", word)
    if len(parts) == 3 and all(parts) and is_stored(swapped := "".join(reversed(parts))):
        cause = f"{quoted(word)} is not stored but {quoted(swapped)} is, and its parts must match in order."
        return Finding(Stage.NO_MATCH, "parts_reordered", cause, *search_for(swapped))
    return None


def misspelling(word: str, query: str, texts: Iterable[bytes]) -> Finding | None:
    """Returns a finding if the folded texts have a word that is a slip or two from this one."""
    nearest = _nearest_word(fold(word).decode(), texts)
    if nearest is None:
        return None
    cause = f"{quoted(word)} is not there but {quoted(nearest)} is, and a search does not correct spelling."
    corrected = query.replace(word, nearest) if word in query else nearest
    return Finding(Stage.NO_MATCH, "typo", cause, *search_for(corrected))


def texts_of(paths: Iterable[Path]) -> Iterator[bytes]:
    """Yields the text of some files, folded, in pieces."""
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            if detected := detect(_pages(file)):
                yield from map(fold, detected.encoding.decode_all(_pages(file)))


def _nearest_word(word: str, texts: Iterable[bytes]) -> str | None:
    """Returns the commonest word with the fewest slips. Another number is no slip, but another thing."""
    is_name = re.fullmatch(r"[\w.-]+", word) and not re.search(f"[{UNSPACED}]", word)
    if len(word) < _LETTERS_FOR_ONE_SLIP or not is_name:
        return None
    most = 2 if len(word) >= _LETTERS_FOR_TWO_SLIPS else 1
    # A dot or a hyphen ends a word, unless the one that is sought has it too.
    gaps = bytes(byte for byte in range(128) if not chr(byte).isalnum() and chr(byte) not in f"_{word}")
    to_spaces = bytes.maketrans(gaps, b" " * len(gaps))
    counts: Counter[bytes] = Counter()
    compared = 0
    for text in texts:
        counts.update(text.translate(to_spaces).split())
        compared += len(text)
        if compared > _MOST_COMPARED_BYTES:
            break
    letters = set(word)
    digits = re.findall(r"\d", word)
    alike = []
    for spelling, _ in counts.most_common():
        other = spelling.decode(errors="ignore").strip(".-")
        is_close = abs(len(other) - len(word)) <= most and len(letters ^ set(other)) <= 2 * most
        if is_close and other != word and re.findall(r"\d", other) == digits:
            alike.append(other)
    for slips in range(1, most + 1):
        for other in alike:
            if within_edits(word, other, slips, swaps=True):
                return other
    return None
