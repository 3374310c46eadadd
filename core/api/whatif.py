"""Replaying sessions under other habits and settings, and making one of those changes."""

import time
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from ctxtop.core.agents.discovery.finding import nothing_found, recent_locations, unreadable_stores
from ctxtop.core.analysis.many_sessions import sessions_named
from ctxtop.core.analysis.usage.gathering import period_locations
from ctxtop.core.analysis.usage.groups import last_days
from ctxtop.core.analysis.whatif.applied import AppliedChange, applied_changes
from ctxtop.core.analysis.whatif.ranking import rank_changes
from ctxtop.core.analysis.whatif.trial import OUTPUT_CAP_TOKENS, TRIGGERS, Choices
from ctxtop.core.api.visibility import check_sessions, refuse_agent
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import plural
from ctxtop.core.integrations.install.applying import ChangeReport, make_change, take_back
from ctxtop.core.model.listing import Location
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides, parse_size
from ctxtop.core.session.session import Session
from ctxtop.core.views.whatif import ChangeRow, WhatIf, whatif_report

__all__ = [
    "DAYS",
    "AppliedChange",
    "ChangeReport",
    "applied_changes",
    "apply_change",
    "numbered_change",
    "undo_change",
    "whatif",
]

DAYS = 30

Sessions = Session | str | Path | Sequence[Session | str | Path]


def whatif(
    sessions: Sessions = (),
    *,
    project: str | Path | None = None,
    all_projects: bool = False,
    days: int = DAYS,
    compact_at: int | str | None = None,
    output_cap: int | str | None = None,
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> WhatIf:
    """What other habits and settings would have saved.

    `sessions` are open sessions, paths, folders or id prefixes. With none, it replays the project's last
    `days`. Sub-agents are replayed too. `compact_at` and `output_cap` are sizes to try, such as `"150k"`.
    """
    root = find_project(project)
    found: list[Session | Location] = []
    named = [sessions] if isinstance(sessions, Session | str | Path) else sessions
    for name in named:
        found += [name] if isinstance(name, Session) else sessions_named(name, root)
    takes_recent = all_projects or not named
    if takes_recent:
        found += _recent(None if all_projects else root, days)
    check_sessions((session for session in found if isinstance(session, Location)), root)
    choices = Choices(
        triggers=TRIGGERS if compact_at is None else (parse_size(str(compact_at), "--compact-at"),),
        output_cap=OUTPUT_CAP_TOKENS if output_cap is None else parse_size(str(output_cap), "--cap"),
    )
    ranking = rank_changes(
        list(dict.fromkeys(found)),
        choices,
        load_overrides(given),
        Job(progress, cancelled),
        finds_subagents=bool(named),
    )
    if takes_recent:
        ranking.skipped[:0] = (problem.message for problem in unreadable_stores())
    return whatif_report(ranking)


def numbered_change(report: WhatIf, number: int) -> ChangeRow:
    """The change that is listed under a number, from 1."""
    if not 1 <= number <= len(report.changes):
        raise CtxtopError(f"There is no change {number}: the replay found {len(report.changes)}.")
    return report.changes[number - 1]


def apply_change(
    change: ChangeRow, *, dry_run: bool = False, previewed: ChangeReport | None = None
) -> ChangeReport:
    """Make one of `whatif`'s changes in the agent's settings, after backing the file up.

    With `previewed`, the report of a dry run, any edit but that one is refused. So is an agent's shell.
    """
    refuse_agent("the agents' settings")
    if not change.can_apply:
        raise CtxtopError(f'"{change.title}" is not in a settings file that ctxtop can change. {change.how}')
    applied = AppliedChange(
        time=time.time(),
        kind=change.kind,
        title=change.title,
        agent=change.agent_name,
        project=change.project,
        file=change.path,
        size=change.size,
        subjects=change.subjects,
    )
    return make_change(applied, change.values, dry_run=dry_run, previewed=previewed)


def undo_change(
    *, project: str | Path | None = None, dry_run: bool = False, previewed: ChangeReport | None = None
) -> ChangeReport:
    """Take back the last change that was applied or, with `project`, the last that holds there.

    A file that has not changed otherwise gets its earlier bytes back.
    """
    refuse_agent("the agents' settings")
    root = None if project is None else find_project(project)
    return take_back(root, dry_run=dry_run, previewed=previewed)


def _recent(project: Path | None, days: int) -> list[Location]:
    """The days are local, as a bill's are."""
    if found := period_locations(project, last_days(days, date.today()).start_time):
        return found
    if recent_locations(project, 0):
        raise NothingFound(f"No session is from the last {plural(days, 'day')}. --days looks further back.")
    raise nothing_found(project)
