"""The stored sources: their names, their bytes, how their files have fared since, and who may see them."""

import hashlib
import os
import sqlite3
import stat
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import zstandard

from ctxtop.core.base.compressed import is_compressed, unpacked_pages
from ctxtop.core.base.decoding import Encoding
from ctxtop.core.base.paths import FileStamp
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.search.engine import FileState, Source

SHORT_DIGEST = 12
_NAMED_FILES = 8
COMMAND_ORIGIN = "the command "  # How the origin of what `run` stored starts.

# How a source's encoding is known: from its bytes, by a guess, or from `--encoding`.
CodecBasis = Literal["certain", "guessed", "chosen"]


class SourceRow(NamedTuple):
    """A row of `sources`."""

    id: int
    label: str
    superseded: int
    sha256: str
    size: int
    lines: int
    codec: str
    newline: str
    indexed_at: float
    expires_at: float | None
    file_path: bytes | None
    file_stamp: str | None
    origin: str | None
    audience: str | None  # The agent session for which a text was stored. None for the person's, and files.
    disposable: int  # Nobody asked for this version, so it may go when newer ones have replaced it.
    codec_basis: CodecBasis
    shared: int = 0  # The person gave it to every agent in the project.
    named_files: bytes | None = None  # The paths that its command named, joined by NULs.

    @property
    def name(self) -> str:
        """Its address. A bare label belongs to the newest content."""
        return self.pinned if self.superseded else self.label

    @property
    def pinned(self) -> str:
        """An address that means this content, whatever its label holds later."""
        return f"{self.label}@{self.sha256[:SHORT_DIGEST]}"

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.codec, self.newline)

    @property
    def encoding_name(self) -> str:
        return self.codec.replace("_", "-")

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


class Terms(NamedTuple):
    """How a source is kept. Without a deadline or a codec it keeps those that its label has."""

    expires_at: float | None = None
    codec: str | None = None
    audience: str | None = None
    disposable: bool = False
    shared: bool = False


def entries(db: sqlite3.Connection, where: str = "1", *values: object) -> list[SourceRow]:
    columns = ", ".join(SourceRow._fields)
    return [
        *map(SourceRow._make, db.execute(f"SELECT {columns} FROM sources WHERE {where} ORDER BY id", values))
    ]


def count(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM sources").fetchone()[0])


def sql_list(ids: Iterable[int]) -> str:
    """`(1,2,3)`, to follow IN. There may be more ids than a statement can have parameters."""
    return f"({','.join(map(str, ids))})"


def named(db: sqlite3.Connection, name: str) -> list[SourceRow]:
    """The versions that a label, a `label@digest` or a file's path stands for, the current one last."""
    return labelled(db, name) or of_file(db, name)


def labelled(db: sqlite3.Connection, name: str) -> list[SourceRow]:
    """The versions that a label or a `label@digest` stands for, the current one last."""
    found = entries(db, "label = ?", storable(name))
    label, _, digest = storable(name).rpartition("@")
    if not found and len(digest) >= 6:
        found = [entry for entry in entries(db, "label = ?", label) if entry.sha256.startswith(digest)]
    return sorted(found, key=lambda entry: not entry.superseded)


def of_file(db: sqlite3.Connection, path: str) -> list[SourceRow]:
    """The versions of the file at a path from the current folder, the current one last."""
    for spelling in filter(None, (own_path(path), real_path(path))):  # A link may have taken its place.
        if found := entries(db, "file_path = ?", os.fsencode(spelling)):
            return sorted(found, key=lambda entry: not entry.superseded)
    return []


def real_path(path: str) -> str | None:
    """None for text that cannot be a path."""
    try:
        return os.path.realpath(os.path.expanduser(path)) if path else None
    except (ValueError, OSError):
        return None


def own_path(path: str) -> str | None:
    """The path from the root as it is written, with no link followed."""
    return real_path(path) and os.path.abspath(os.path.expanduser(path))


def paths_under(folder: bytes) -> tuple[bytes, bytes]:
    """The two values that the paths of a folder's files lie between."""
    start = folder.rstrip(os.sep.encode())
    return start + os.sep.encode(), start + bytes([ord(os.sep) + 1])


def fact(db: sqlite3.Connection, name: str) -> Any:
    """Something noted about the whole store, or None."""
    return (db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone() or [None])[0]


def set_fact(db: sqlite3.Connection, name: str, value: bytes | int) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))


def evicted_versions_fact(source: int) -> str:
    """Names the fact that counts the versions of a source's label that were deleted to make room."""
    return f"evicted_versions {source}"


def saved_copy_fact(source: int) -> str:
    """The name of the fact that has the path at which an agent saved a source's text for itself."""
    return f"saved copy of {source}"


def label_text(path: str) -> str:
    """A path as it is written in a label."""
    return storable(path).replace("\n", "\\n")


def storable(text: str) -> str:
    """File names and arguments can hold bytes that are not UTF-8, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def describe(db: sqlite3.Connection, entry: SourceRow) -> Source:
    chunks, largest = db.execute(
        "SELECT count(*), coalesce(max(stop - start), 0) FROM chunks WHERE source = ?", (entry.id,)
    ).fetchone()
    return Source(
        label=entry.name,
        size=entry.size,
        chunks=chunks,
        largest_chunk=largest,
        indexed_at=moment(entry.indexed_at),
        expires_at=None if entry.expires_at is None else moment(entry.expires_at),
        file_path=storable(os.fsdecode(entry.file_path)) if entry.file_path else None,
        sha256=entry.sha256,
        lines=entry.lines,
        origin=entry.origin,
        superseded=bool(entry.superseded),
    )


def stored_bytes(
    db: sqlite3.Connection, source: int, start: int, end: int, table: str = "pages"
) -> Iterator[bytes]:
    """In an agent's view `pages` has its credentials masked, and only `main.pages` is exact."""
    pages = db.execute(
        f"""SELECT start, data FROM {table} WHERE source = :source AND start < :end AND start >= coalesce(
            (SELECT max(start) FROM main.pages WHERE source = :source AND start <= :start), 0)
        ORDER BY start""",
        {"source": source, "start": start, "end": end},
    )
    for offset, data in pages:
        yield zstandard.decompress(data)[max(start - offset, 0) : end - offset]


def stamp(status: os.stat_result) -> str | None:
    """Changes whenever the file does. None for a file so new that a second write could share its time."""
    now = time.time_ns()
    if min(abs(now - status.st_ctime_ns), abs(now - status.st_mtime_ns)) < 20_000_000:
        return None
    return str(FileStamp.of(status))


def may_differ(path: bytes, known_stamp: str | None) -> bool:
    """Whether a file or folder may have changed. One that is gone has no text that a search could miss."""
    try:
        return str(FileStamp.of(os.stat(path))) != known_stamp
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        return True


def file_state(entry: SourceRow) -> FileState:
    if entry.file_path is None:
        return "no_file"
    try:
        status = os.stat(entry.file_path)
        if entry.file_stamp and entry.file_stamp == stamp(status):
            return "unchanged"
        if not stat.S_ISREG(status.st_mode):
            return "changed"
        with open(entry.file_path, "rb") as file:
            if not is_compressed(file) and status.st_size != entry.size:
                return "changed"
            digest = hashlib.sha256()
            for page in unpacked_pages(file):
                digest.update(page)
        return "unchanged" if digest.hexdigest() == entry.sha256 else "changed"
    except (FileNotFoundError, NotADirectoryError):
        return "gone"
    except OSError:
        return "changed"


def file_starts_with(path: bytes, size: int, sha256: str) -> bool:
    """Whether a stored text is still in its file, which may have grown since."""
    digest = hashlib.sha256()
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            for page in unpacked_pages(file):
                digest.update(page[:size])
                size -= len(page)
                if size <= 0:
                    break
    except OSError:
        return False
    return digest.hexdigest() == sha256


def set_named_files(db: sqlite3.Connection, source: int, paths: Iterable[str]) -> None:
    joined = b"\0".join(map(os.fsencode, paths))
    db.execute("UPDATE sources SET named_files = ? WHERE id = ?", (joined or None, source))


def share(db: sqlite3.Connection, sources: Iterable[int]) -> None:
    db.execute(f"UPDATE sources SET shared = 1 WHERE id IN {sql_list(sources)}")


def make_private(db: sqlite3.Connection, sources: Iterable[int]) -> None:
    """Also takes back what sessions were given through their approval prompts."""
    chosen = sql_list(sources)
    db.execute(f"UPDATE sources SET shared = 0 WHERE id IN {chosen}")
    db.execute(f"DELETE FROM approvals WHERE source IN {chosen}")


def set_folder_shared(db: sqlite3.Connection, folder: str, shared: bool) -> None:
    """Decides whether the files that arrive later in an indexed folder, or below it, are shared."""
    path = os.fsencode(folder)
    db.execute(
        "UPDATE folders SET shared = ? WHERE path = ? OR (path > ? AND path < ?)",
        (shared, path, *paths_under(path)),
    )


def top_folders(db: sqlite3.Connection) -> list[str]:
    """The indexed folders that lie in no other."""
    paths = {os.fsdecode(path) for (path,) in db.execute("SELECT path FROM folders")}
    return sorted(path for path in paths if (parent := os.path.dirname(path)) == path or parent not in paths)


def approve(db: sqlite3.Connection, sources: Iterable[int], session: str) -> None:
    """Gives files to the session that indexed them."""
    db.executemany("INSERT OR IGNORE INTO approvals VALUES (?, ?)", [(source, session) for source in sources])


def approved_sessions(db: sqlite3.Connection, source: int) -> list[str]:
    return [session for (session,) in db.execute("SELECT session FROM approvals WHERE source = ?", (source,))]


def pass_on_sharing(db: sqlite3.Connection, old: int, new: int) -> None:
    """Gives the next version of a file to whoever had the last."""
    db.execute(
        "UPDATE sources SET shared = (SELECT shared FROM sources WHERE id = ?) WHERE id = ?", (old, new)
    )
    db.execute("UPDATE approvals SET source = ? WHERE source = ?", (new, old))


def withheld_notes(db: sqlite3.Connection) -> Iterator[str]:
    """What an agent's view, `db`, leaves out of a search. Private sources are counted, and never named."""
    changed = db.execute("SELECT label, file_path FROM given WHERE id NOT IN (SELECT id FROM sources)")
    if labels := [one_line(label, 200) for label, path in changed if os.path.exists(path)]:
        yield f"Not searched, as changed since: {', '.join(labels[:_NAMED_FILES])}. Index such a file again."
    (private,) = db.execute(
        """SELECT count(*) FROM main.sources WHERE NOT superseded AND id NOT IN (SELECT id FROM given)
        AND (expires_at IS NULL OR expires_at > ?)""",
        (time.time(),),
    ).fetchone()
    if private:
        advice = "The user can open them to you with `ctxtop share`."
        yield f"Not searched: {plural(private, 'private source')}. {advice}"
