"""What ctxtop stores unasked: a small store for each agent session, which no other session can open.

None of this opens the project's store, so its cost does not grow with that.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.text import byte_size, one_line
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog, evictions
from ctxtop.core.search.store.agent_view import MayRead, MayRecall
from ctxtop.core.search.store.store import FILE_NAME, Store, folder_name

if TYPE_CHECKING:  # A search lists these stores, and should not wait for the writer's imports.
    from ctxtop.core.search.store.writer import Writer

KEEP_SECONDS = 7 * 86_400
MAX_KEPT_BYTES = 16_000_000  # Of one text,
SESSION_BYTES = 32_000_000  # of one session's texts,
ALL_SESSIONS_BYTES = 500_000_000  # and of every session's files on disk.
MOST_SESSIONS = 500
_FEW_SESSIONS = 20
_PATIENCE_SECONDS = 3
_FOLDER_START = "session-"


def session_label(session: str) -> str:
    """`session-1a2b3c4d`: the folder of a session's labels. That of a sub-agent, `ID/AGENT`, is inside it."""
    return _FOLDER_START + "/".join(map(_short, session.split("/")))


def _short(identifier: str) -> str:
    """The start of an id. One that begins with the time needs more of it to tell sessions apart."""
    if len(identifier) == 36 and identifier[8] == "-":
        return identifier[: 13 if identifier[14] == "7" else 8]  # The UUID's version.
    return one_line(identifier[:16])


def session_store(project: Path, session: str) -> Store:
    """One session's own store. Nothing is created until something is kept."""
    name = quote(session, safe="", errors="backslashreplace")
    if not 0 < len(name) <= 200:
        raise CtxtopError("A session's id has 1 to 200 characters.")
    return Store(_home() / folder_name(project) / f"{_FOLDER_START}{name}" / FILE_NAME, project, session)


def owner_stores(project: Path) -> list[Store]:
    """The project's store, then the store of each of its sessions, newest first."""
    return [Store.of(project), *session_stores(folder_name(project), project)]


def session_stores(name: str, project: Path | None) -> list[Store]:
    """The sessions' stores of the project whose folder has this name, newest first."""
    found = sorted(((_usage(folder)[0], folder) for folder in (_home() / name).glob("*")), reverse=True)
    if len(found) > _FEW_SESSIONS:
        _allow_open_files(3 * len(found) + 256)
    return [_store_in(folder, project) for _, folder in found if (folder / FILE_NAME).exists()]


def every_session_store() -> list[Store]:
    """Those of all projects. Open one at a time."""
    return [_store_in(file.parent, None) for file in _home().glob(f"*/*/{FILE_NAME}")]


def _store_in(folder: Path, project: Path | None) -> Store:
    return Store(folder / FILE_NAME, project, unquote(folder.name.removeprefix(_FOLDER_START)))


def _allow_open_files(count: int) -> None:
    """A search holds three files open for each store, and on macOS a process starts with room for 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard))


def agent_stores(
    project: Path, session: str | None, may_read: MayRead, may_recall: MayRecall | None = None
) -> list[Store]:
    """All that an agent's session may see: its view of the project's store, then its own if it has one."""
    stores = [Store.of(project)]
    if session and (own := session_store(project, session)).path.exists():
        stores.append(own)
    return [store.for_agent(may_read, session, may_recall) for store in stores]


def holder(stores: Sequence[Store], address: str) -> Store:
    """The first store that has an address. If none has, the first of all, which will say why."""
    return next((store for store in stores if store.knows(address)), stores[0])


def keep_text(
    project: Path,
    session: str,
    name: str,
    content: str | bytes,
    *,
    origin: str | None = None,
    saved_at: str = "",
    cancelled: IsCancelled | None = None,
) -> Source:
    """Stores a text for one session, until it expires or newer ones need its room.

    Its label is `name` in the session's folder, with a number if that is taken. A text that the session
    holds already is not stored again. `saved_at` is the agent's own copy, which a purge must name.
    """
    from ctxtop.core.search.store.writer import Text, transaction

    store = session_store(project, session)
    terms = catalog.Terms(expires_at=time.time() + KEEP_SECONDS, audience=session, disposable=True)
    new = Text(f"{session_label(session)}/{one_line(name, 200)}", content, origin).incoming(terms)
    if new.size > MAX_KEPT_BYTES:
        raise CtxtopError(f"The text is larger than the limit of {byte_size(MAX_KEPT_BYTES)}.")
    sweep(spare=store)
    with transaction(store, Job(None, cancelled), _PATIENCE_SECONDS) as writer:
        digest = sha256(new.file.read()).hexdigest()
        same = catalog.entries(
            writer.db, "sha256 = ? AND origin IS ?", digest, origin and catalog.storable(origin)
        )
        if same:
            return writer.keep_unchanged(same[-1], terms).source
        # An old address must never lead to a new text.
        label = writer.unused_label(new.label, evictions.of_session(session))
        losses = _make_room(writer, new.size)
        source = writer.add(new._replace(label=label)).source
        if saved_at and (entry := writer.current(source.label)):
            catalog.set_fact(writer.db, catalog.saved_copy_fact(entry.id), os.fsencode(saved_at))
    evictions.record(session, losses)
    return source


def _make_room(writer: "Writer", size: int) -> list[tuple[str, str]]:
    """Deletes what has expired, and then the oldest. Returns their labels, each with the reason."""
    writer.db.execute("PRAGMA secure_delete = ON")
    room = SESSION_BYTES - size
    doomed = []
    for entry in sorted(catalog.entries(writer.db), key=lambda entry: entry.expires_at or 0, reverse=True):
        room -= entry.size
        if room < 0 or entry.expired:
            doomed.append(entry)
    writer.delete([entry.id for entry in doomed])
    return _losses(doomed)


def _losses(entries: list[catalog.SourceRow]) -> list[tuple[str, str]]:
    return [(entry.label, evictions.EXPIRED if entry.expired else evictions.EVICTED) for entry in entries]


def sweep(spare: Store | None = None) -> None:
    """Deletes the stores of sessions that have expired, in every project, and the oldest past the caps."""
    from shutil import rmtree  # A search lists these stores, and does not wait for this.

    found = sorted(((*_usage(folder), folder) for folder in _home().glob("*/*")), reverse=True)
    total = 0
    for count, (written, size, folder) in enumerate(found, 1):
        total += size
        over = written + KEEP_SECONDS < time.time() or total > ALL_SESSIONS_BYTES or count > MOST_SESSIONS
        if over and not (spare and folder == spare.path.parent):
            store = _store_in(folder, None)
            with suppress(CtxtopError), store.reading() as db:  # A damaged store must still go.
                evictions.record(store.session or "", _losses(catalog.entries(db)[::-1]))
            rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                folder.parent.rmdir()


def _usage(folder: Path) -> tuple[float, int]:
    """When a session's store was last written to, and its size. One that is being made counts as new."""
    try:
        status = os.stat(folder / FILE_NAME)
    except OSError:
        return time.time(), 0
    return status.st_mtime, status.st_size


def _home() -> Path:
    return data_home() / "sessions"
