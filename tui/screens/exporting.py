"""Exporting: choose what and where, and never replace a file unasked."""

from asyncio import to_thread
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ctxtop.core.api import export as exports
from ctxtop.core.api.export import ExportItem, block_item, call_items
from ctxtop.core.api.session import Entry
from ctxtop.core.api.stored_items import address_item, hit_item
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.records import Block
from ctxtop.core.views.export import Export, form_for, render_ledger
from ctxtop.core.views.layout import Section
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, confirm
from ctxtop.tui.workspace import BackgroundJob, MarkedSource, Marks, background

_WHERE = "File: .md, .json, .txt or .csv. Leave it empty for the clipboard"

Render = Callable[[str], Export]


@background()
async def ask_to_export(screen: PaneScreen) -> None:
    marked = dict(screen.workspace.marked)
    if not (choices := _choices(screen, marked)):
        return screen.notify("There is nothing to export yet.")
    answer = await screen.app.push_screen_wait(FormDialog("Export", [FormField(_WHERE)], list(choices)))
    if not answer:
        return
    render = list(choices.values())[answer.choice]
    typed = answer.values[0]
    path = screen.workspace.path_of(typed) if typed else None
    warning = Section(one_line(str(path), 200), ("This file exists.",))
    if path and path.is_file() and not await confirm(screen, "Export", [warning], "Replace it"):
        return
    with BackgroundJob(screen, "Exporting", writes=True):
        export = await to_thread(_export, render, path)
        delivered = bool(path) or await to_thread(exports.copy_to_clipboard, export.text)
    if answer.choice == 0:
        screen.set_marks(marked, False)
    if not delivered:  # As over SSH. Most terminals accept it themselves.
        screen.app.copy_to_clipboard(export.text)
    where = path or ("the clipboard" if delivered else "the terminal's clipboard")
    screen.notify(one_line(f"Exported {export.summary}, to {where}", 300), markup=False)


def _export(render: Render, path: Path | None) -> Export:
    export = render(form_for(path))
    if path:
        exports.save(export, path)
    return export


def _choices(screen: PaneScreen, marked: Marks) -> dict[str, Render]:
    """What there is to export, by name. Marked items come first."""
    project = screen.workspace.project
    selected = screen.selection()
    session = screen.watched.session
    number = screen.watched.number
    choices: dict[str, Render] = {}
    if marked:
        choices[f"The {plural(len(marked), 'marked item')}"] = _of_items(lambda: _items_of(marked, project))
    if selected:
        choices["The selected row"] = _of_items(lambda: _items_of(selected, project))
    if session and number:
        choices[f"What entered at call {number}"] = _of_items(
            lambda: call_items(session, number, only_new=True)
        )
        choices[f"The whole window of call {number}"] = _of_items(lambda: call_items(session, number))
        choices["The ledger of every call, as CSV"] = lambda _: render_ledger(session)
    return choices


def _of_items(read: Callable[[], Iterable[ExportItem]]) -> Render:
    return lambda form: exports.render_items(read(), form)


def _items_of(marks: Marks, project: Path) -> Iterator[ExportItem]:
    for thing, session in marks.items():
        if isinstance(thing, MarkedSource):
            yield hit_item(project, thing.hit) if thing.hit else address_item(project, thing.label)
        elif session and isinstance(thing, Block):
            yield block_item(session, thing)
        elif session and isinstance(thing, Entry):
            yield from call_items(session, thing.number, only_new=True)
