"""Setting ctxtop up: adding it to the agents, checking that it works, what it saved, and the demo."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from ctxtop.core.agents.install.integration import Part
from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.base.errors import CtxtopError, check_choices
from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.demo import Demo, staged_demo
from ctxtop.core.integrations.doctor import Check, examine
from ctxtop.core.integrations.install.change import InstallReport, SettingsDraft, change_settings
from ctxtop.core.integrations.savings import SavingsReport, session_savings
from ctxtop.core.views.install import DoctorReport

__all__ = [
    "PARTS",
    "Check",
    "Demo",
    "DoctorReport",
    "InstallReport",
    "SavingsReport",
    "doctor",
    "install",
    "savings",
    "staged_demo",
    "uninstall",
]


# Adding ctxtop to the agents on this machine, and taking it out again.

PARTS: tuple[Part, ...] = ("hook", "mcp", "status")


def install(
    *,
    only: Collection[Part] = PARTS,
    agents: Collection[str] = (),
    replace_status_line: bool = False,
    auto_compact: bool | None = None,
    dry_run: bool = False,
    previewed: InstallReport | None = None,
) -> InstallReport:
    """Add the hook, the MCP server and the status line to the named agents, or else to those present.

    With `auto_compact`, Claude Code and Pi compact unasked at good moments. None leaves that as it is, which
    at first is off.

    Each file is backed up first. If one cannot be changed, none is. With `previewed`, the report of a dry
    run, any change but that one is refused.
    """
    check_choices("part", list(only), PARTS)
    if auto_compact is not None and "hook" not in only:
        raise CtxtopError("Compacting unasked is a setting of the hook. Add --only hook.")
    draft = SettingsDraft(only, replace_status_line=replace_status_line, auto_compact=auto_compact)
    return change_settings(
        lambda agent: agent.install(draft),
        draft,
        agents,
        dry_run=dry_run,
        previewed=previewed,
        backups_beside=True,
    )


def uninstall(
    *,
    only: Collection[Part] = PARTS,
    agents: Collection[str] = (),
    dry_run: bool = False,
    previewed: InstallReport | None = None,
) -> InstallReport:
    """Remove what `install` added.

    A file that has not changed otherwise gets its earlier bytes back, and its backups are deleted. Any other
    backups move to ctxtop's data folder.
    """
    check_choices("part", list(only), PARTS)
    draft = SettingsDraft(only)
    return change_settings(
        lambda agent: agent.uninstall(draft), draft, agents, dry_run=dry_run, previewed=previewed, tidy=True
    )


# Checking that everything ctxtop needs works.


def doctor(
    project: str | os.PathLike[str] | None = None, *, on_check: Callable[[Check], None] | None = None
) -> DoctorReport:
    """Check the machine, the agents' sessions, the stores and what is installed. Nothing is changed.

    `on_check` is given each result as it comes.
    """
    checks = []
    for check in examine(find_project(project)):
        checks.append(check)
        if on_check:
            on_check(check)
    return DoctorReport(ok=all(check.status != "failed" for check in checks), checks=checks)


# What ctxtop saved a session.


def savings(session: SessionOrName, project: str | os.PathLike[str] | None = None) -> SavingsReport:
    """The tokens that ctxtop kept out of a session, less all that it added.

    By default, `project` is the session's own.
    """
    session = opened(session)
    return session_savings(session, find_project(project, Path(session.reader.cwd)))
