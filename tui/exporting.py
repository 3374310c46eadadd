"""Exporting from the app: choose what and where, and never replace a file unasked."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

from textual.widget import Widget

from ctxtop.core.display import one_line, plural
from ctxtop.core.export import destinations, formats
from ctxtop.core.export.items import Item, call_items
from ctxtop.core.sections import Section
from ctxtop.tui.jobs import Job, run_job
from ctxtop.tui.screens.dialogs import Answer, Ask, Field, Notice
from ctxtop.tui.tabs.base import Exportable, Workspace

_WHERE = "File: .md, .json, .txt or .csv. Leave it empty for the clipboard"

Render = Callable[[str], formats.Export]


def ask_to_export(owner: Widget, workspace: Workspace, selected: Exportable) -> None:
    choices: dict[str, Render] = {}
    for name, chosen in (
        (f"The {plural(len(workspace.marked), 'marked item')}", workspace.marked),
        ("The selected row", selected),
    ):
        if chosen:
            choices[name] = _of_items(*chosen.values())
    session, number = workspace.watched.session, workspace.watched.number
    if session and number:
        choices[f"What entered at call {number}"] = _of_items(
            lambda: call_items(session, number, only_new=True)
        )
        choices[f"The whole window of call {number}"] = _of_items(lambda: call_items(session, number))
        choices["The ledger of every call, as CSV"] = lambda _: formats.render_ledger(session)
    if not choices:
        return owner.notify("There is nothing to export yet.")

    def answered(answer: Answer | None) -> None:
        if answer is None:
            return
        render, typed = list(choices.values())[answer.choice], answer.values[0]
        path = workspace.path_of(typed) if typed else None
        if path and path.is_file():
            warning = Section(one_line(str(path), 200), ("This file exists.",))
            owner.app.push_screen(
                Notice("Export", [warning], "Replace it"),
                lambda yes: _export(owner, render, path) if yes else None,
            )
        else:
            _export(owner, render, path)

    owner.app.push_screen(Ask("Export", [Field(_WHERE)], list(choices)), answered)


def _of_items(*readers: Callable[[], Iterable[Item]]) -> Render:
    return lambda form: formats.render_items(chain.from_iterable(read() for read in readers), form)


def _export(owner: Widget, render: Render, path: Path | None) -> None:
    def work(_: Job) -> tuple[formats.Export, bool]:
        export = render(formats.form_for(path))
        if path:
            destinations.save(export, path)
        return export, bool(path) or destinations.copy_to_clipboard(export)

    def done(outcome: tuple[formats.Export, bool]) -> None:
        export, delivered = outcome
        if not delivered:  # As over SSH. Most terminals accept it themselves.
            owner.app.copy_to_clipboard(export.text)
        where = path or ("the clipboard" if delivered else "the terminal's clipboard")
        owner.notify(one_line(f"Exported {export.summary}, to {where}", 300), markup=False)

    run_job(owner, "export", work, done, exclusive=False)
