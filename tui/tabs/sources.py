"""The Sources tab: what each of the project's stores holds. Indexing and purging start here."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from ctxtop.core.api.export import address_item
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import ago, byte_size, one_line, plural
from ctxtop.core.search.context_mode.store import ContextModeStore, is_oversized
from ctxtop.core.search.engine import Engine, Source
from ctxtop.core.search.store.custody import custody
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.stores import project_stores
from ctxtop.core.views.sources import custody_text, local_time
from ctxtop.tui.colours import Colours, spread
from ctxtop.tui.handlers import store_changes
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.tabs.search_rows import stored_text
from ctxtop.tui.viewable import ShowInViewer, Viewable, plain
from ctxtop.tui.widgets.rows import Row, note
from ctxtop.tui.workspace import Exportable, Workspace

_POLL_SECONDS = 2
_ROOM_FOR_A_NAME = 24


class _StoreContents(NamedTuple):
    store: Engine
    sources: list[Source]
    problem: str


class _Selection(NamedTuple):
    store: Engine
    source: Source | None
    """None for the store as a whole."""


class SourcesTab(Tab):
    ACTION = "sources"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.contents: list[_StoreContents] | None = None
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

        def work(_: BackgroundJob) -> tuple[object, list[_StoreContents] | None]:
            stores = project_stores(self.workspace.project)
            stamps = [_stamp(store) for store in stores]
            return stamps, None if stamps == known else _read(stores)

        def done(found: tuple[object, list[_StoreContents] | None]) -> None:
            self._looking, (self._stamps, contents) = False, found
            if contents is not None:
                self._present(contents)

        def failed(problem: str) -> None:
            done((None, [_StoreContents(Store.of(self.workspace.project), [], problem)]))

        run_job(self, "sources", work, done, failed)

    def redraw(self) -> None:
        if self.contents is None:
            return self.list.set_rows(self.text_rows("", "Looking…"))
        rows = []
        for held in self.contents:
            rows.append(Row(partial(_draw_store, held), held.store.path, _Selection(held.store, None)))
            rows += self.text_rows(held.problem, tone="bad") if held.problem else ()
            rows += (
                Row(
                    partial(_draw_source, held.store, source, self.workspace.project),
                    (held.store.path, source.label),
                    _Selection(held.store, source),
                    isinstance(held.store, Store) and source.label in self.workspace.marked,
                )
                for source in held.sources
            )
            rows.append(note())
        self.list.set_rows(
            rows or self.text_rows("", "Nothing is indexed for this project. Press i to add a file.")
        )

    def _present(self, contents: list[_StoreContents]) -> None:
        self.contents = contents
        self.redraw()
        if self.has_focus_within and not self.list.current:
            self.post_message(ShowInViewer(None))
        elif self.has_focus_within:
            self.show_current()

    def viewable_for(self, row: Row) -> Viewable:
        store, source = row.item
        if source is None:
            return plain(store.name, f"{store.path}\n\nx purges everything in it.")
        if isinstance(store, Store):
            return Viewable(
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
            self.post_message(
                ShowInViewer(Viewable(source.label, text, source.label, first_line=1), full_size=True)
            )
        else:
            super().choose(row)

    def exportable(self, row: Row) -> Exportable:
        store, source = row.item
        return (
            {source.label: lambda: [address_item(self.workspace.project, source.label)]}
            if isinstance(store, Store) and source
            else {}
        )

    def action_index(self) -> None:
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


def _read(stores: list[Engine]) -> list[_StoreContents]:
    contents = []
    for store in stores:
        try:
            newest_first = sorted(store.sources(), key=lambda source: source.indexed_at, reverse=True)
            contents.append(_StoreContents(store, newest_first, ""))
        except CtxtopError as error:
            contents.append(_StoreContents(store, [], str(error)))
    return [
        held for held in contents if held.sources or held.problem or isinstance(held.store, ContextModeStore)
    ]


def _draw_store(held: _StoreContents, width: int, colours: Colours) -> Text:
    size = f"{plural(len(held.sources), 'source')}, {byte_size(sum(source.size for source in held.sources))}"
    return spread(Text(one_line(held.store.name), f"bold {colours.accent}"), Text(size, colours.dim), width)


def _draw_source(store: Engine, source: Source, project: Path, width: int, colours: Colours) -> Text:
    flags = Text()
    if isinstance(store, ContextModeStore) and is_oversized(source):
        flags.append(f"! {byte_size(source.largest_chunk)} chunk  ", colours.bad)
    if source.expires_at:
        days = (source.expires_at - datetime.now(UTC)).total_seconds() / 86_400
        left = "expired" if days <= 0 else f"{days * 24:.0f} h left" if days < 1 else f"{days:.0f} d left"
        flags.append(f"{left}  ", colours.warn if days < 3 else colours.dim)
    name = Text(
        f"  {one_line(source.label.removeprefix(f'{project}/'))}", colours.dim if source.superseded else ""
    )
    # The name matters most, then the warnings, and the age least.
    for fact, tone in (
        (f"{byte_size(source.size):>6}", ""),
        (f" {ago(source.indexed_at.timestamp()):>10}", colours.dim),
    ):
        if width - flags.cell_len - len(fact) < _ROOM_FOR_A_NAME:
            break
        flags.append(fact, tone)
    flags.rstrip()
    return spread(name, flags, width)
