"""Indexing, sharing and purging from the app: ask, do it in a worker, and say what came of it."""

from asyncio import to_thread
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from textual.widget import Widget
from textual.widgets import Input

from ctxtop.core.api.engines import Engine, index_in_context_mode, prepare_purge, require_context_mode
from ctxtop.core.api.share import share, unshare
from ctxtop.core.api.store import index, plan_purge, purge, sources
from ctxtop.core.base.jobs import OnProgress
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.views import sources as sections
from ctxtop.core.views.layout import Section
from ctxtop.core.views.sharing import OVERRIDES_RULES, sharing_lines
from ctxtop.tui.jobs import BackgroundJob, background
from ctxtop.tui.messages import StoresChanged
from ctxtop.tui.widgets.dialogs import FormDialog, FormField, MessageDialog, confirm, confirm_context_mode
from ctxtop.tui.workspace import Workspace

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
