"""What an agent's session sees of a store: what it was given, less what no agent may see.

No agent gets an earlier version, a credential or an ignored path, even of a source that is shared.
"""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import zstandard

from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.decoding import ESCAPE, Encoding
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.exclusions import IgnoredPaths
from ctxtop.core.search.store.ignore import PRIVATE_LIST, is_private

if TYPE_CHECKING:
    from ctxtop.core.base.cache import Cache

MayRead = Callable[[str], bool]  # Given a file's absolute path.
MayRecall = Callable[[str], bool]  # Given the origin of a text that was stored for one session.

# Temporary views take the place of the tables, so no query can show an agent more than they do.
# A CASE is evaluated in order, which keeps the calls that touch the disk to the rows that need them.
_AGENT_VIEWS = (
    """CREATE TEMP VIEW given AS SELECT * FROM main.sources WHERE NOT superseded AND CASE
        WHEN NOT (shared OR audience IS own_session()
            OR id IN (SELECT source FROM approvals WHERE session = own_session())) THEN 0
        WHEN why_secret(id, file_path, named_files) NOT NULL THEN 0
        WHEN shared THEN 1
        WHEN file_path NOT NULL THEN may_read(file_path)
        ELSE may_recall(coalesce(origin, '')) END""",
    """CREATE TEMP VIEW sources AS SELECT * FROM given
        WHERE file_path IS NULL OR is_current(file_path, file_stamp, size, sha256, indexed_at)""",
    "CREATE TEMP VIEW pages AS SELECT source, start, masked_page(source, start) AS data FROM main.pages",
    "CREATE TEMP VIEW folders AS SELECT * FROM main.folders WHERE shared",
    """CREATE TEMP VIEW links AS SELECT * FROM main.links
        WHERE target IN (SELECT file_path FROM given UNION ALL SELECT path FROM folders)""",
)
_MASKING_REACH = 8192  # How far outside a page a credential's name or its end is looked for.
_LEAST_CACHED_BYTES = 4096  # Less is as quickly masked again.
_STARS = bytes(byte if byte in b"\r\n" else ord("*") for byte in range(256))


class AgentView(NamedTuple):
    """One agent session's view of a store."""

    may_read: MayRead
    session: str | None
    may_recall: MayRecall | None
    trusts_since: float
    """A file that was stored after this time is taken to be as it was stored. Any other is compared."""


class Secrets:
    """Tells which of a store's sources no agent may see."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._ignored = IgnoredPaths(db)
        self._with_keys = {source for (source,) in db.execute("SELECT source FROM private_keys")}

    def reason(self, source: int, file_path: bytes | None, named_files: bytes | None) -> str | None:
        if source in self._with_keys:
            return "it holds a private key"
        if file_path and is_credential_file(os.fsdecode(file_path)):
            return "it is a credential file"
        if file_path and self._ignored.has(file_path):
            return "an ignore file lists it"
        for path in os.fsdecode(named_files).split("\0") if named_files else ():
            if is_credential_file(path) or is_credential_file(os.path.realpath(path)):
                return "its command named a credential file"
            if is_private(path):
                return f"its command named a file in {PRIVATE_LIST}"
        return None


def limit_to_view(db: sqlite3.Connection, agent: AgentView) -> None:
    """Makes every later query on this connection see only what the agent may."""
    from ctxtop.core.base.cache import Cache  # A person's search has no use for it.

    def is_current(path: bytes, stamp: str | None, size: int, digest: str, indexed_at: float) -> bool:
        """Text that has left its file is an earlier version, even before a newer one is stored."""
        if indexed_at >= agent.trusts_since:
            return True
        is_untouched = os.path.exists(path) and not catalog.may_differ(path, stamp)
        return is_untouched or catalog.file_starts_with(path, size, digest)

    db.create_function("own_session", 0, lambda: agent.session or "", deterministic=True)
    db.create_function("why_secret", 3, cache(Secrets(db).reason))
    db.create_function("is_current", 5, cache(is_current))
    db.create_function("may_read", 1, cache(lambda path: agent.may_read(os.fsdecode(path))))
    db.create_function("may_recall", 1, cache(agent.may_recall or (lambda origin: True)))
    masked_page = partial(_masked_page, db, Cache("credential offsets"), agent.session)
    db.create_function("masked_page", 2, lru_cache(16)(masked_page))
    for statement in _AGENT_VIEWS:
        db.execute(statement)


def _masked_page(
    db: sqlite3.Connection, known: "Cache", session: str | None, source: int, start: int
) -> bytes:
    """A stored page with stars for its credentials, so that every address stays as it is.

    The session's own output, and a file that it indexed, are left as it could have read them.
    """
    packed, audience, codec = db.execute(
        """SELECT data, audience, codec FROM main.pages JOIN main.sources ON sources.id = source
        WHERE source = ? AND start = ?""",
        (source, start),
    ).fetchone()
    if session and session in (audience, *catalog.approved_sessions(db, source)):
        return bytes(packed)
    page = zstandard.decompress(packed)
    end = start + len(page)
    before = b"".join(catalog.stored_bytes(db, source, max(start - _MASKING_REACH, 0), start, "main.pages"))
    after = b"".join(catalog.stored_bytes(db, source, end, end + _MASKING_REACH, "main.pages"))
    masked = _starred(before + page + after, Encoding(codec), known)[len(before) : len(before) + len(page)]
    return bytes(packed) if masked == page else zstandard.compress(masked, 1)


def _starred(data: bytes, encoding: Encoding, known: "Cache") -> bytes:
    star = encoding.encode("*")
    width = len(star)
    narrow = data[star.index(b"*") :: width]  # In UTF-16 and UTF-32, the low byte of each unit.
    # Colour codes can part a credential from its name.
    narrow = re.sub(ESCAPE.encode(), lambda code: b" " * len(code[0]), narrow)
    masked = bytearray(data)
    for first, last in _secret_spans(narrow, known):
        stars = narrow[first:last].translate(_STARS).decode()
        masked[first * width : last * width] = encoding.encode(stars)
    return bytes(masked)


def _secret_spans(text: bytes, known: "Cache") -> list[tuple[int, int]]:
    """A regular expression reads every page, so the offsets of a page's credentials are cached.

    Masking only the pages that match would be as quick, but its time would tell an agent what is hidden.
    """
    digest = hashlib.sha256(text).hexdigest()
    key = digest[:8]  # It outlasts a purge, so it is too short to prove that a text was here.
    is_cached = len(text) >= _LEAST_CACHED_BYTES
    if is_cached and (saved := known.get(key, digest)):
        return [(first, last) for first, last in json.loads(saved)]
    from ctxtop.core.base.masking import secret_spans  # Slow to import, and only an agent's view needs it.

    spans = list(secret_spans(text))
    if is_cached:
        known.put(key, digest, json.dumps(spans).encode())
    return spans
