"""The Sources tab: what each of the project's stores holds, by folder. Changes to a store start here."""

from asyncio import to_thread
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input

from ctxtop.core.api.engines import (
    Engine,
    Source,
    engines,
    index_in_context_mode,
    is_oversized,
    prepare_purge,
    require_context_mode,
)
from ctxtop.core.api.share import share, shared_labels, unshare
from ctxtop.core.api.store import index, plan_purge, purge, sources, sources_stamp
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import OnProgress
from ctxtop.core.base.paths import database_stamp
from ctxtop.core.base.text import ago, byte_size, one_line, plural
from ctxtop.core.views import sources as sections
from ctxtop.core.views.layout import Section, fit_path
from ctxtop.core.views.sharing import OVERRIDES_RULES, sharing_lines
from ctxtop.core.views.sources import custody_text, local_time
from ctxtop.tui.colours import ACCENT, BAD, DIM, KEY, WARN, spread
from ctxtop.tui.messages import ShowInViewer, StoresChanged
from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.tabs.search_rows import viewable_source
from ctxtop.tui.viewable import Viewable, plain
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, MessageDialog, confirm, confirm_context_mode
from ctxtop.tui.widgets.rows import Row, note
from ctxtop.tui.workspace import BackgroundJob, MarkedSource, Workspace, background, describe_failure

# Indexing, sharing and purging from the app: ask, do it in a worker, and say what came of it.

_INDEX_CHOICES = ("A file or folder", "This session's tool results", "A file or folder, into context-mode")
_SESSION = 1
_INTO_CONTEXT_MODE = 2
_NOTIFIED_LINES = 4


@background()
async def ask_to_index(owner: Widget, workspace: Workspace) -> None:
    project = workspace.project
    field = FormField("File or folder. A dot is the whole project", "", project, required=True)
    answer = await owner.app.push_screen_wait(
        FormDialog("Index", [field], _INDEX_CHOICES, without_fields={_SESSION})
    )
    if not answer:
        return
    if answer.choice == _SESSION:
        if not workspace.watched.session:
            return owner.notify("Open a session first.")
        store = partial(index, project=project, session=workspace.watched.session)
    else:
        workspace.last_path = answer.values[0]
        path = workspace.path_of(answer.values[0])
        if answer.choice == _INTO_CONTEXT_MODE:
            return await _index_in_context_mode(owner, path, project)
        store = partial(index, path, project)
    with BackgroundJob(owner, "Indexing", writes=True, stoppable=True) as job:
        report = await to_thread(store, progress=job.progress, cancelled=job.cancelled)
    owner.post_message(StoresChanged())
    if report.skipped or report.expired:
        owner.app.push_screen(MessageDialog("Index", sections.index_sections(report)))
    else:
        owner.notify(sections.index_summary(report), markup=False)


async def _index_in_context_mode(owner: Widget, path: Path, project: Path) -> None:
    await to_thread(require_context_mode)
    if _may_ask(owner) and await confirm_context_mode(owner, "Index", one_line(str(path), 200)):
        with BackgroundJob(owner, "Indexing", writes=True, stoppable=True) as job:
            outcome = await to_thread(index_in_context_mode, path, project, cancelled=job.cancelled)
        owner.post_message(StoresChanged())
        owner.app.push_screen(MessageDialog("Index", outcome))


@background()
async def ask_to_share(owner: Widget, project: Path, names: Sequence[str], typed: bool = False) -> None:
    """Offers to make the sources private if any is shared, and else to share them. No names means all."""
    if len(names) == 1:
        what = one_line(names[0].removeprefix(f"{project}/"), 40)
    else:
        what = plural(len(names), "source") if names else "every source"
    with BackgroundJob(owner, "Preparing"):
        listed = await to_thread(sources, names, project, typed=typed)
    if any(record.visible_to == "agents" for record in listed.sources):
        change = unshare
        verb = "Unshare"
        question = Section(f"Make {what} private?", ("No agent will be able to search it.",))
    else:
        change = share
        verb = "Share"
        question = Section(f"Share {what} with every agent in this project?", (OVERRIDES_RULES,))
    if not (_may_ask(owner) and await confirm(owner, verb, [question], verb)):
        return
    with BackgroundJob(owner, "Sharing", writes=True):
        result = await to_thread(change, names, project, everything=not names, typed=typed)
    owner.post_message(StoresChanged())
    owner.notify("\n".join(sharing_lines(result)[-_NOTIFIED_LINES:]), markup=False)


@background()
async def ask_what_to_purge(owner: Widget, project: Path) -> None:
    field = FormField("A folder, a pattern such as *.log, or session-ID", required=True)
    if answer := await owner.app.push_screen_wait(FormDialog("Purge", [field])):
        ask_to_purge(owner, project, answer.values, typed=True)


@background("plan")
async def ask_to_purge(owner: Widget, project: Path, names: Sequence[str], typed: bool = False) -> None:
    """Shows what would go, and asks. With no names, that is everything in ctxtop's store."""
    with BackgroundJob(owner, "Preparing"):
        plan = await to_thread(plan_purge, names, project, everything=not names, typed=typed)
    _purge_if_confirmed(
        owner,
        sections.plan_sections(plan),
        f"Delete {plural(len(plan.sources), 'source')}",
        lambda progress: sections.receipt_sections(purge(plan, project, progress=progress)),
        {source.label for source in plan.sources},
    )


@background("plan")
async def ask_to_purge_context_mode(owner: Widget, engine: Engine, project: Path) -> None:
    with BackgroundJob(owner, "Preparing"):
        await to_thread(require_context_mode)
        plan = await to_thread(prepare_purge, engine, project)
    _purge_if_confirmed(owner, plan.sections, "Purge the whole project", plan.carry_out)


@background()
async def _purge_if_confirmed(
    owner: Widget,
    plan: list[Section],
    question: str,
    carry_out: Callable[[OnProgress], list[Section]],
    labels: Collection[str] = (),
) -> None:
    if _may_ask(owner) and await confirm(owner, "Purge", plan, question):
        with BackgroundJob(owner, "Purging", writes=True) as job:
            receipt = await to_thread(carry_out, job.progress)
        owner.post_message(StoresChanged(labels))
        owner.app.push_screen(MessageDialog("Purge", receipt))


def _may_ask(owner: Widget) -> bool:
    """Getting ready took a moment. If the person has begun to type since, a y must not count as a yes."""
    return not isinstance(owner.app.focused, Input)


# The tab.

_POLL_SECONDS = 2
_ROOM_FOR_A_NAME = 24


class _StoreContents(NamedTuple):
    engine: Engine
    is_own: bool
    """It is ctxtop's, whose sources can be read, exported and purged one by one."""
    sources: list[Source]
    problem: str = ""
    shared: frozenset[str] = frozenset()


class _SourceRow(NamedTuple):
    """A whole store, a folder in it, or one source."""

    store: _StoreContents
    sources: Sequence[Source]
    folder: str = ""

    @property
    def is_store(self) -> bool:
        return self.sources is self.store.sources

    @property
    def source(self) -> Source | None:
        return None if self.folder or self.is_store else self.sources[0]


class SourcesTab(Tab):
    ACTION = "sources"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.contents: list[_StoreContents] | None = None
        self._opened: set[tuple[Path, str]] = set()
        self._problem = ""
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
        return ("index", "share", "purge", "purge_named", "mark", "find", "export")

    def sync(self) -> None:
        if self._changes != self.workspace.store_changes:
            self._changes = self.workspace.store_changes
            self._stamps = None
            self._look()

    @background("sources")
    async def _look(self) -> None:
        """Reads the stores again if any has changed."""
        project = self.workspace.project
        self._looking = True
        try:
            stamps = await to_thread(_stamps, project)
            if stamps == self._stamps:
                return
            self.contents = await to_thread(_read_stores, project)
            self._problem = ""
            self._stamps = stamps
        except Exception as error:
            self.contents = []
            self._problem = f"✗ {describe_failure(error)}"
            self._stamps = None
        finally:
            self._looking = False
        self.redraw()
        if self.has_focus_within and not self.list.current:
            self.post_message(ShowInViewer(None))
        elif self.has_focus_within:
            self.show_current()

    def redraw(self) -> None:
        if self.contents is None:
            return self.list.set_rows(self.text_rows("", "Looking…"))
        rows = []
        for store in self.contents:
            whole = _SourceRow(store, store.sources)
            name = Content.styled(one_line(store.engine.name), KEY)
            rows.append(Row(partial(_draw_group, whole, name), store.engine.path, whole))
            rows += self.text_rows(store.problem, style=BAD) if store.problem else ()
            rows += [*self._folder_rows(store, store.sources, "", 1), note()]
        nothing = self._problem or "Nothing is indexed for this project. Press i to add a file."
        self.list.set_rows(rows or self.text_rows("", nothing))

    def _folder_rows(
        self, store: _StoreContents, held: Sequence[Source], folder: str, depth: int
    ) -> Iterator[Row]:
        """Sources that share a folder, as a session's do too, go under one row."""
        inside = defaultdict[str, list[Source]](list)
        project = f"{self.workspace.project}/"
        for source in held:
            name, slash, _ = source.label.removeprefix(project).removeprefix(folder).partition("/")
            inside[name + slash].append(source)
        for name, group in inside.items():
            key = (store.engine.path, folder + name)
            indent = "  " * depth
            ticked = store.is_own and all(
                MarkedSource(source.label) in self.workspace.marked for source in group
            )
            if len(group) > 1 and name.endswith("/"):
                item = _SourceRow(store, group, folder + name)
                arrow = "▾" if key in self._opened else "▸"
                label = Content.styled(f"{indent}{arrow} {one_line(name)}", ACCENT)
                yield Row(partial(_draw_group, item, label), key, item, ticked)
                if key in self._opened:
                    yield from self._folder_rows(store, group, folder + name, depth + 1)
                continue
            for source in group:
                rest = source.label.removeprefix(project).removeprefix(folder)
                draw = partial(_draw_source, source, store, indent, rest)
                yield Row(draw, (store.engine.path, source.label), _SourceRow(store, [source]), ticked)

    def viewable_for(self, row: Row) -> Viewable:
        item: _SourceRow = row.item
        store = item.store
        source = item.source
        project = self.workspace.project
        if source is None:
            what = f"{plural(len(item.sources), 'source')}. x purges them all"
            more = ", / searches them and m marks them." if store.is_own else "."
            return plain(item.folder or store.engine.name, f"{store.engine.path}\n\n{what}{more}")
        if store.is_own:
            return Viewable(
                f"Custody of {source.label}",
                lambda: custody_text(sources([source.label], project, typed=False).sources[-1]),
            )
        lines = [
            source.file_path or "No file.",
            f"{plural(source.chunks, 'chunk')}; the largest is {byte_size(source.largest_chunk)}.",
        ]
        if is_oversized(source):
            lines.append("A reply shows only a small part of such a chunk.")
        if source.expires_at:
            lines.append(f"context-mode deletes it after {local_time(source.expires_at)}.")
        return plain(source.label, "\n".join(lines))

    def choose(self, row: Row) -> None:
        item: _SourceRow = row.item
        if item.folder:
            self._opened ^= {(item.store.engine.path, item.folder)}
            self.redraw()
        elif item.store.is_own and item.source:
            self.post_message(
                ShowInViewer(viewable_source(self.workspace.project, item.source.label), full_size=True)
            )
        else:
            super().choose(row)

    def markable(self, row: Row) -> list[MarkedSource]:
        return [MarkedSource(source.label) for source in row.item.sources] if row.item.store.is_own else []

    def chosen_labels(self) -> list[str]:
        """The marked sources, or else those of the selected folder."""
        item = self.list.item
        in_folder = item.sources if item and item.folder and item.store.is_own else ()
        return self.workspace.marked_sources or [source.label for source in in_folder]

    def action_index(self) -> None:
        ask_to_index(self, self.workspace)

    def action_share(self) -> None:
        """Shares or unshares the marked sources, or else what the selected row stands for."""
        item: _SourceRow | None = self.list.item
        project = self.workspace.project
        if marked := self.workspace.marked_sources:
            ask_to_share(self, project, marked)
        elif item is None or not item.store.is_own:
            self.notify("Select one of ctxtop's sources to share.")
        elif item.folder and (project / item.folder).is_dir():
            ask_to_share(self, project, [str(project / item.folder)], typed=True)
        else:
            labels = [] if item.is_store else [source.label for source in item.sources]
            ask_to_share(self, project, labels)

    def action_purge_named(self) -> None:
        ask_what_to_purge(self, self.workspace.project)

    def action_purge(self) -> None:
        """Purges the marked sources, or else what the selected row stands for."""
        item: _SourceRow | None = self.list.item
        project = self.workspace.project
        if marked := self.workspace.marked_sources:
            ask_to_purge(self, project, marked)
        elif item is None:
            self.notify("There is nothing to purge.")
        elif not item.store.is_own:
            ask_to_purge_context_mode(self, item.store.engine, project)
        else:
            labels = [] if item.is_store else [source.label for source in item.sources]
            ask_to_purge(self, project, labels)


def _stamps(project: Path) -> list[object]:
    others = engines(project, "context-mode")
    return [sources_stamp(project), *(database_stamp(engine.path) for engine in others)]


def _read_stores(project: Path) -> list[_StoreContents]:
    own = [_read(engine, project, is_own=True) for engine in engines(project, "ctxtop")]
    others = [_read(engine, project, is_own=False) for engine in engines(project, "context-mode")]
    return [store for store in own if store.sources or store.problem] + others


def _read(engine: Engine, project: Path, is_own: bool) -> _StoreContents:
    try:
        newest_first = sorted(engine.sources(), key=lambda source: source.indexed_at, reverse=True)
        shared = shared_labels(project) if is_own else frozenset()
    except CtxtopError as error:
        return _StoreContents(engine, is_own, [], str(error))
    return _StoreContents(engine, is_own, newest_first, shared=shared)


def _draw_group(item: _SourceRow, name: Content, width: int) -> Content:
    size = f"{plural(len(item.sources), 'source')}, {byte_size(sum(source.size for source in item.sources))}"
    if shared := sum(source.label in item.store.shared for source in item.sources):
        size = f"{shared:,} shared of {size}"
    return spread(name, Content.styled(size, DIM), width)


def _draw_source(source: Source, store: _StoreContents, indent: str, name: str, width: int) -> Content:
    flags = Content()
    if source.label in store.shared:
        flags = flags.append_text("shared  ", ACCENT)
    if not store.is_own and is_oversized(source):
        flags = flags.append_text(f"! {byte_size(source.largest_chunk)} chunk  ", BAD)
    if source.expires_at:
        days = (source.expires_at - datetime.now(UTC)).total_seconds() / 86_400
        left = f"{days * 24:.0f} h left" if days < 1 else f"{days:.0f} d left"
        if days <= 0:
            left = "expired"
        flags = flags.append_text(f"{left}  ", WARN if days < 3 else DIM)
    # The name matters most, then the warnings, and the age least.
    for fact, colour in (
        (f"{byte_size(source.size):>6}", ""),
        (f" {ago(source.indexed_at.timestamp()):>10}", DIM),
    ):
        if width - flags.cell_length - len(fact) < _ROOM_FOR_A_NAME:
            break
        flags = flags.append_text(fact, colour)
    flags = flags.rstrip()
    label = fit_path(one_line(name, 400), width - flags.cell_length - len(indent) - 1)
    return spread(Content.styled(indent + label, DIM if source.superseded else ""), flags, width)
