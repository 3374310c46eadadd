"""The Sources tab: what each of the project's stores holds. Indexing and purging start here."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from ctxtop.core.analysis.export.items import address_item
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import ago, byte_size, one_line, plural
from ctxtop.core.search.context_mode.store import ContextModeStore, is_oversized
from ctxtop.core.search.engine import Engine, Source
from ctxtop.core.search.store.custody import custody
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.stores import project_stores
from ctxtop.core.views.sources import custody_text, local_time
from ctxtop.tui.documents import Document, View, plain
from ctxtop.tui.handlers import store_changes
from ctxtop.tui.jobs import Job, run_job
from ctxtop.tui.look import Look, spread
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.tabs.search_rows import stored_text
from ctxtop.tui.widgets.rows import Row, note
from ctxtop.tui.workspace import Exportable, Workspace

_POLL_SECONDS = 2
_ROOM_FOR_A_NAME = 24


class _Shelf(NamedTuple):
    store: Engine
    sources: list[Source]
    problem: str


class _Held(NamedTuple):
    store: Engine
    source: Source | None
    """None for the store as a whole."""


class SourcesTab(Tab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.shelves: list[_Shelf] | None = None
        self._stamps: object = None
        self._changes = -1
        self._looking = False

    def on_mount(self) -> None:
        # The hook and the CLI write to the same store while the app is open.
        self.set_interval(
            _POLL_SECONDS, lambda: self._look() if self.is_on_screen and not self._looking else None
        )

    def on_show(self) -> None:
        self._look()

    def hints(self) -> tuple[str, ...]:
        return ("index", "purge", "export", "find")

    def sync(self) -> None:
        if self._changes != self.workspace.store_changes:
            self._changes, self._stamps = self.workspace.store_changes, None
            self._look()

    def _look(self) -> None:
        known, self._looking = self._stamps, True

        def work(_: Job) -> tuple[object, list[_Shelf] | None]:
            stores = project_stores(self.workspace.project)
            stamps = [_stamp(store) for store in stores]
            return stamps, None if stamps == known else _read(stores)

        def done(found: tuple[object, list[_Shelf] | None]) -> None:
            self._looking, (self._stamps, shelves) = False, found
            if shelves is not None:
                self._present(shelves)

        def failed(problem: str) -> None:
            done((None, [_Shelf(Store.of(self.workspace.project), [], problem)]))

        run_job(self, "sources", work, done, failed)

    def redraw(self) -> None:
        if self.shelves is None:
            return self.list.set_rows(self.text_rows("", "Looking…"))
        rows = []
        for shelf in self.shelves:
            rows.append(Row(partial(_draw_store, shelf), shelf.store.path, _Held(shelf.store, None)))
            rows += self.text_rows(shelf.problem, tone="bad") if shelf.problem else ()
            rows += (
                Row(
                    partial(_draw_source, shelf.store, source, self.workspace.project),
                    (shelf.store.path, source.label),
                    _Held(shelf.store, source),
                    isinstance(shelf.store, Store) and source.label in self.workspace.marked,
                )
                for source in shelf.sources
            )
            rows.append(note())
        self.list.set_rows(
            rows or self.text_rows("", "Nothing is indexed for this project. Press i to add a file.")
        )

    def _present(self, shelves: list[_Shelf]) -> None:
        self.shelves = shelves
        self.redraw()
        if self.has_focus_within and not self.list.current:
            self.post_message(View(None))
        elif self.has_focus_within:
            self.show_current()

    def document_for(self, row: Row) -> Document:
        store, source = row.item
        if source is None:
            return plain(store.name, f"{store.path}\n\nx purges everything in it.")
        if isinstance(store, Store):
            return Document(
                f"Custody of {source.label}", lambda: custody_text(custody(store, source.label)[-1])
            )
        chunks = f"{plural(source.chunks, 'chunk')}; the largest is {byte_size(source.largest_chunk)}"
        warning = " A reply shows only a small part of such a chunk." * is_oversized(source)
        expiry = (
            f"\ncontext-mode deletes it after {local_time(source.expires_at)}." if source.expires_at else ""
        )
        return plain(source.label, f"{source.file_path or 'No file.'}\n{chunks}.{warning}{expiry}")

    def choose(self, row: Row) -> None:
        store, source = row.item
        if isinstance(store, Store) and source:
            text = partial(stored_text, store, source.label)
            self.post_message(View(Document(source.label, text, source.label, first_line=1), full_size=True))
        else:
            super().choose(row)

    def exportable(self, row: Row) -> Exportable:
        store, source = row.item
        return (
            {source.label: lambda: [address_item(store, source.label)]}
            if isinstance(store, Store) and source
            else {}
        )

    def do_index(self) -> None:
        store_changes.ask_to_index(self, self.workspace)

    def purge_current(self) -> None:
        if not (row := self.list.current):
            return self.notify("There is nothing to purge.")
        store, source = row.item
        if isinstance(store, ContextModeStore):
            store_changes.ask_to_purge_context_mode(self, store, self.workspace.project)
        else:
            store_changes.ask_to_purge(self, store, source and source.label)


def _stamp(store: Engine) -> list[object]:
    files = (store.path.with_name(store.path.name + suffix) for suffix in ("", "-wal"))
    stamps: list[object] = []
    for file in files:
        with suppress(OSError):
            if (status := file.stat()).st_size:  # Reading can leave an empty log behind, which is no change.
                stamps.append((file, status.st_size, status.st_mtime_ns))
    return stamps


def _read(stores: list[Engine]) -> list[_Shelf]:
    shelves = []
    for store in stores:
        try:
            newest_first = sorted(store.sources(), key=lambda source: source.indexed_at, reverse=True)
            shelves.append(_Shelf(store, newest_first, ""))
        except CtxtopError as error:
            shelves.append(_Shelf(store, [], str(error)))
    return [
        shelf
        for shelf in shelves
        if shelf.sources or shelf.problem or isinstance(shelf.store, ContextModeStore)
    ]


def _draw_store(shelf: _Shelf, width: int, look: Look) -> Text:
    size = (
        f"{plural(len(shelf.sources), 'source')}, {byte_size(sum(source.size for source in shelf.sources))}"
    )
    return spread(Text(one_line(shelf.store.name), f"bold {look.accent}"), Text(size, look.dim), width)


def _draw_source(store: Engine, source: Source, project: Path, width: int, look: Look) -> Text:
    flags = Text()
    if isinstance(store, ContextModeStore) and is_oversized(source):
        flags.append(f"! {byte_size(source.largest_chunk)} chunk  ", look.bad)
    if source.expires_at:
        days = (source.expires_at - datetime.now(UTC)).total_seconds() / 86_400
        left = "expired" if days <= 0 else f"{days * 24:.0f} h left" if days < 1 else f"{days:.0f} d left"
        flags.append(f"{left}  ", look.warn if days < 3 else look.dim)
    name = Text(
        f"  {one_line(source.label.removeprefix(f'{project}/'))}", look.dim if source.superseded else ""
    )
    # The name matters most, then the warnings, and the age least.
    for fact, tone in (
        (f"{byte_size(source.size):>6}", ""),
        (f" {ago(source.indexed_at.timestamp()):>10}", look.dim),
    ):
        if width - flags.cell_len - len(fact) < _ROOM_FOR_A_NAME:
            break
        flags.append(fact, tone)
    flags.rstrip()
    return spread(name, flags, width)
