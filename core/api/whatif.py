"""Replaying sessions under other habits and settings."""

import time
from collections.abc import Sequence
from pathlib import Path

from ctxtop.core.agents.discovery import find_session, nothing_found, recent_locations, unreadable_stores
from ctxtop.core.analysis.compare.pairing import transcripts_in
from ctxtop.core.analysis.whatif.changes import rank_changes
from ctxtop.core.analysis.whatif.trial import OUTPUT_CAP_TOKENS, TRIGGERS, Choices
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import plural
from ctxtop.core.model.records import Location
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides, parse_size
from ctxtop.core.session.session import Session
from ctxtop.core.views.page import Page
from ctxtop.core.views.whatif import WhatIf, whatif_report, whatif_sections

__all__ = ["whatif", "whatif_page"]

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
) -> WhatIf:
    """What other habits and settings would have saved.

    `sessions` are open sessions, paths, folders or id prefixes. With none, it replays the project's last
    `days` with sub-agents. `compact_at` and `output_cap` are sizes to try, such as `"150k"`.
    """
    return whatif_page(
        sessions,
        project=project,
        all_projects=all_projects,
        days=days,
        compact_at=compact_at,
        output_cap=output_cap,
        given=given,
    ).document


def whatif_page(
    sessions: Sessions = (),
    *,
    project: str | Path | None = None,
    all_projects: bool = False,
    days: int = DAYS,
    compact_at: int | str | None = None,
    output_cap: int | str | None = None,
    given: Override = NO_OVERRIDE,
    rows: int | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Page[WhatIf]:
    """`whatif`, with its sentences and a table of at most `rows` rows."""
    root = find_project(str(project) if project else None)
    named = [sessions] if isinstance(sessions, Session | str | Path) else sessions
    found, scope = [each for name in named for each in _named(name, root)], ""
    if all_projects or not named:
        found += _recent(None if all_projects else root, days)
        scope = f" from the last {plural(days, 'day')}, sub-agents included"
    choices = Choices(
        triggers=TRIGGERS if compact_at is None else (parse_size(str(compact_at), "--compact-at"),),
        output_cap=OUTPUT_CAP_TOKENS if output_cap is None else parse_size(str(output_cap), "--cap"),
    )
    ranking = rank_changes(list(dict.fromkeys(found)), choices, load_overrides(given), progress, cancelled)
    if scope:
        ranking.skipped[:0] = (problem.message for problem in unreadable_stores())
    report = whatif_report(ranking)
    return Page(report, whatif_sections(report, scope, rows))


def _named(name: Session | str | Path, project: Path) -> list[Session | Location]:
    if isinstance(name, Session):
        return [name]
    if Path(name).is_dir():
        return [listing.location for listing in transcripts_in(Path(name).absolute())[0]]
    return [find_session(str(name), project)]


def _recent(project: Path | None, days: int) -> list[Location]:
    if found := recent_locations(project, time.time() - days * 86_400):
        return found
    if recent_locations(project, 0):
        raise NothingFound(f"No session is from the last {plural(days, 'day')}. --days looks further back.")
    raise nothing_found(project)
