"""Replaying sessions under other habits and settings."""

import time
from collections.abc import Sequence
from pathlib import Path

from ctxtop.core.agents.discovery.finding import nothing_found, recent_locations, unreadable_stores
from ctxtop.core.analysis.many_sessions import sessions_named
from ctxtop.core.analysis.whatif.ranking import rank_changes
from ctxtop.core.analysis.whatif.trial import OUTPUT_CAP_TOKENS, TRIGGERS, Choices
from ctxtop.core.api.visibility import check_sessions
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import plural
from ctxtop.core.model.listing import Location
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides, parse_size
from ctxtop.core.session.session import Session
from ctxtop.core.views.whatif import WhatIf, whatif_report

__all__ = ["DAYS", "whatif"]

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
    `days` with sub-agents. `compact_at` and `output_cap` are sizes to try, such as `"150k"`.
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
        list(dict.fromkeys(found)), choices, load_overrides(given), Job(progress, cancelled)
    )
    if takes_recent:
        ranking.skipped[:0] = (problem.message for problem in unreadable_stores())
    return whatif_report(ranking)


def _recent(project: Path | None, days: int) -> list[Location]:
    if found := recent_locations(project, max(0, int(time.time()) - days * 86_400)):
        return found
    if recent_locations(project, 0):
        raise NothingFound(f"No session is from the last {plural(days, 'day')}. --days looks further back.")
    raise nothing_found(project)
