"""Installing in, or uninstalling from, several agents at once."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Literal

from msgspec import Struct

from ctxtop.core.agents.hook_events import DEFAULT_AGENT
from ctxtop.core.agents.integration import Integration
from ctxtop.core.agents.registry import integration_of, integrations
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.install.draft import SettingsDraft
from ctxtop.core.integrations.install.edits import FileEdit, apply, locked


class ChangedFile(Struct):
    path: str
    state: Literal["changed", "new", "removed"]
    lines: list[str]
    """The values that are added (`+`) or removed (`-`), and no others. `~`: an earlier layout returns."""


class InstallReport(Document):
    applied: bool
    agents: list[str]
    changes: list[ChangedFile]
    backups: list[str]
    notes: list[str]


def change_settings(
    step: Callable[[Integration], None],
    draft: SettingsDraft,
    agents: Collection[str],
    *,
    dry_run: bool,
    previewed: InstallReport | None = None,
) -> InstallReport:
    """Run `step`, which adds to `draft`, for each of the agents or else those present. Then write.

    `previewed` is the dry run that the person agreed to. Any other change is refused.
    """
    chosen = {name: integration_of(name) for name in agents or _present_agents()}
    with ExitStack() as held:
        locks = [lock for integration in chosen.values() for lock in integration.locks()]
        for lock in () if dry_run else locks:
            held.enter_context(locked(lock))
        try:
            for integration in chosen.values():
                step(integration)
            edits = draft.edits()
        except CtxtopError as error:
            advice = "Nothing was changed. Mend the file, or pick other agents with --agent."
            raise CtxtopError(f"{str(error).rstrip('.')}. {advice}") from None
        changes = [_described(edit) for edit in edits]
        if previewed and changes != previewed.changes:
            raise CtxtopError("The settings have changed since the preview. Nothing was written; try again.")
        backups = [] if dry_run else apply(edits)
    return InstallReport(
        applied=bool(edits) and not dry_run,
        agents=list(chosen),
        changes=changes,
        backups=[str(backup) for backup in backups],
        notes=draft.notes,
    )


def _present_agents() -> list[str]:
    """The agents that the person uses. On a machine with none, the default one."""
    present = [name for name, integration in integrations().items() if integration.is_present()]
    return present or [DEFAULT_AGENT]


def _described(edit: FileEdit) -> ChangedFile:
    if edit.before is None:
        return ChangedFile(str(edit.path), "new", edit.lines)
    return ChangedFile(str(edit.path), "removed" if edit.after is None else "changed", edit.lines)
