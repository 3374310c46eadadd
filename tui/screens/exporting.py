"""Marking and exporting: choose what and where, and never replace a file unasked."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from ctxtop.core.api import export as exports
from ctxtop.core.api.export import ExportItem, address_item, block_item, call_items, hit_item
from ctxtop.core.api.session import Entry
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.records import Block
from ctxtop.core.views.layout import Section
from ctxtop.tui.jobs import BackgroundJob, run_job
from ctxtop.tui.screens.panes import PaneScreen
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, FormValues, MessageDialog
from ctxtop.tui.workspace import MarkedSource, Marks

_WHERE = "File: .md, .json, .txt or .csv. Leave it empty for the clipboard"

Render = Callable[[str], exports.Export]


def mark_selection(screen: PaneScreen) -> None:
    _toggle_marks(screen, _selected(screen))


def mark_call(screen: PaneScreen) -> None:
    watched = screen.watched
    _toggle_marks(screen, {watched.entry: watched.session} if watched.entry else {})


def _selected(screen: PaneScreen) -> Marks:
    tab = screen.pane.front
    things = tab.markable(tab.list.current) if tab and tab.list.current else ()
    return {each: screen.watched.session for each in things if not isinstance(each, Block) or each.size}


def _toggle_marks(screen: PaneScreen, chosen: Marks) -> None:
    if not chosen:
        screen.notify("There is no text here to mark.")
    elif chosen.keys() <= screen.workspace.marked.keys():
        _unmark(screen, chosen)
    else:
        screen.workspace.marked |= chosen
        _show_marks(screen)


def _unmark(screen: PaneScreen, chosen: Marks) -> None:
    for key in chosen:
        screen.workspace.marked.pop(key, None)
    _show_marks(screen)


def _show_marks(screen: PaneScreen) -> None:
    for pane in screen.panes:
        for tab in pane.tabs:
            tab.redraw()
    screen.update_keys()


def ask_to_export(screen: PaneScreen) -> None:
    workspace, selected, marked = screen.workspace, _selected(screen), dict(screen.workspace.marked)
    choices: dict[str, Render] = {}
    for name, chosen in (
        (f"The {plural(len(marked), 'marked item')}", marked),
        ("The selected row", selected),
    ):
        if chosen:
            choices[name] = _of_items(partial(_items_of, chosen, workspace.project))
    session, number = workspace.watched.session, workspace.watched.number
    if session and number:
        choices[f"What entered at call {number}"] = _of_items(
            lambda: call_items(session, number, only_new=True)
        )
        choices[f"The whole window of call {number}"] = _of_items(lambda: call_items(session, number))
        choices["The ledger of every call, as CSV"] = lambda _: exports.render_ledger(session)
    if not choices:
        return screen.notify("There is nothing to export yet.")

    def answered(answer: FormValues | None) -> None:
        if answer is None:
            return
        render, typed = list(choices.values())[answer.choice], answer.values[0]
        path = workspace.path_of(typed) if typed else None
        start = partial(_export, screen, render, path, marked if answer.choice == 0 else {})
        if path and path.is_file():
            warning = Section(one_line(str(path), 200), ("This file exists.",))
            screen.app.push_screen(
                MessageDialog("Export", [warning], "Replace it"),
                lambda yes: start() if yes else None,
            )
        else:
            start()

    screen.app.push_screen(FormDialog("Export", [FormField(_WHERE)], list(choices)), answered)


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


def _export(screen: PaneScreen, render: Render, path: Path | None, marks: Marks) -> None:
    def work(_: BackgroundJob) -> tuple[exports.Export, bool]:
        export = render(exports.form_for(path))
        if path:
            exports.save(export, path)
        return export, bool(path) or exports.copy_to_clipboard(export.text)

    def done(outcome: tuple[exports.Export, bool]) -> None:
        export, delivered = outcome
        _unmark(screen, marks)
        if not delivered:  # As over SSH. Most terminals accept it themselves.
            screen.app.copy_to_clipboard(export.text)
        where = path or ("the clipboard" if delivered else "the terminal's clipboard")
        screen.notify(one_line(f"Exported {export.summary}, to {where}", 300), markup=False)

    run_job(screen, "export", work, done, doing="Exporting", writes=True)
