"""What `install` and `uninstall` changed, or would change."""

from typing import Literal

from msgspec import Struct

from ctxtop.core.base.document import Document
from ctxtop.core.integrations.install.change import SettingsChange

_STATES = {"changed": "", "new": " (new)", "removed": " (removed)"}


class ChangedFile(Struct):
    path: str
    state: Literal["changed", "new", "removed"]
    lines: list[str]
    """The values that are added (`+`) or removed (`-`), and no others."""


class InstallReport(Document):
    applied: bool
    agents: list[str]
    changes: list[ChangedFile]
    backups: list[str]
    notes: list[str]


def install_report(change: SettingsChange, notes: list[str], *, dry_run: bool) -> InstallReport:
    return InstallReport(
        applied=bool(change.edits) and not dry_run,
        agents=change.agents,
        changes=[
            ChangedFile(
                path=str(edit.path),
                state="new" if edit.before is None else "removed" if edit.after is None else "changed",
                lines=edit.lines,
            )
            for edit in change.edits
        ],
        backups=[str(backup) for backup in change.backups],
        notes=notes,
    )


def preview_lines(report: InstallReport) -> list[str]:
    files = ["\n  ".join([f"{each.path}{_STATES[each.state]}", *each.lines]) for each in report.changes]
    return [*files, *report.notes] if files else [*report.notes, "Nothing to change."]
