"""Where the money, and a plan's limits, went."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ctxtop.core.agents.discovery.caching import ListingCache
from ctxtop.core.agents.discovery.finding import nothing_found, recent_locations
from ctxtop.core.agents.registry import agent_for, agents
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.many_sessions import sessions_named
from ctxtop.core.analysis.usage.bills import Bill, Counted, count_once
from ctxtop.core.analysis.usage.gathering import Gathered, gather_bills, period_locations
from ctxtop.core.analysis.usage.groups import EARLIEST_DAY, By, Group, Period, last_days
from ctxtop.core.analysis.usage.quota import current_readings
from ctxtop.core.analysis.usage.readings import kept_readings
from ctxtop.core.analysis.usage.spending import ChangeEffect, QuotaUse, Spending, effect_of, quota_use
from ctxtop.core.api.visibility import calling_agent, check_sessions, refuse_agent
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, Overrides, load_overrides
from ctxtop.core.views.usage import Usage, period_words, usage_document

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session

    Sessions = Session | str | Path | Sequence[Session | str | Path]

__all__ = [
    "DAYS",
    "By",
    "ChangeEffect",
    "Group",
    "Period",
    "PromptPoints",
    "QuotaUse",
    "Spending",
    "meters",
    "prompt_points",
    "repetition",
    "scan_usage",
    "usage",
]

DAYS = 30

_LATEST_DAY = date(2060, 1, 1)
_LONGEST_WINDOW_SECONDS = 31 * 86_400
# A prompt's text is only in its transcript, which has to be read for it.
_PROMPTS_WITH_TEXT = 20


def usage(
    sessions: Sessions = (),
    *,
    by: str = "cause",
    project: str | Path | None = None,
    all_projects: bool = False,
    days: int | None = None,
    since: date | None = None,
    until: date | None = None,
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Usage:
    """The bill of a period, with sub-agents, by `cause`, `day`, `project`, `model`, `session` or `prompt`.

    `sessions` are open sessions, paths, folders or id prefixes, and count whole unless a period is given.
    With none, it is the project's last 30 days. `since` and `until` are local days, and both are included.
    """
    if by not in tuple(By):
        raise CtxtopError(f"A bill is grouped by one of: {', '.join(By)}.")
    spending = scan_usage(
        sessions,
        project=project,
        all_projects=all_projects,
        days=days,
        since=since,
        until=until,
        given=given,
        progress=progress,
        cancelled=cancelled,
    )
    return usage_document(spending, By(by))


def scan_usage(
    sessions: Sessions = (),
    *,
    project: str | Path | None = None,
    all_projects: bool = False,
    days: int | None = None,
    since: date | None = None,
    until: date | None = None,
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Spending:
    """Reads what `usage` needs. The result can be grouped and narrowed in any way, without reading again."""
    root = find_project(project)
    job = Job(progress, cancelled)
    overrides = load_overrides(given)
    named = sessions if isinstance(sessions, Sequence) and not isinstance(sessions, str) else [sessions]
    if named and all_projects:
        raise CtxtopError("Name sessions or ask for all projects, not both.")
    is_whole = named and days is None and not since and not until
    period = None if is_whole else _period(days, since, until)
    scope = None if all_projects else root
    if period and not named:
        refuse_agent("other sessions")
        locations = period_locations(scope, _start_of(period.before))
        gathered = gather_bills(locations, overrides, job, finds_subagents=False)
    else:
        gathered = _named_bills(named, root, overrides, job)
    spending = Spending(count_once(gathered.bills), period, gathered.skipped)
    spending.add_titles = functools.partial(_add_titles, known={})
    spending.quota = _quota(spending, overrides, job, has_everyone=all_projects)
    if not named:
        try:
            spending.changes = _changes(spending, scope)
        except CtxtopError as error:  # The bill does not depend on their record.
            spending.changes_error = str(error)
    if not spending.rows and not spending.quota:
        raise _nothing_to_show(spending, scope, is_named=bool(named))
    return spending


def _period(days: int | None, since: date | None, until: date | None) -> Period:
    if days is not None and days < 1:
        raise CtxtopError("A period is at least one day long.")
    if days and since:
        raise CtxtopError("Give the period's length or its first day, not both.")
    if any(day and not EARLIEST_DAY <= day < _LATEST_DAY for day in (since, until)):
        raise CtxtopError(f"A date must be from {EARLIEST_DAY} to {_LATEST_DAY}.")
    last = until or date.today()
    first = since or last_days(days or DAYS, last).first
    if first > last:
        raise CtxtopError(f"The period would start on {first}, after it ends on {last}.")
    return Period(first, last)


def _start_of(period: Period) -> float:
    return max(period, Period(EARLIEST_DAY, EARLIEST_DAY)).start_time


def _named_bills(
    named: Sequence[Session | str | Path], root: Path, overrides: Overrides, job: Job
) -> Gathered:
    from ctxtop.core.analysis.usage.splitting import bill_of
    from ctxtop.core.session.session import Session, load_session

    opened = [name for name in named if isinstance(name, Session)]
    unread = [
        place for name in named if not isinstance(name, Session) for place in sessions_named(name, root)
    ]
    check_sessions(unread, root)
    if len(unread) == 1:  # Only an open session can be asked for every kind of sub-agent.
        opened.append(load_session(unread.pop()))
    unread += [child for place in unread for child in agent_for(place.path).subagent_locations(place, 0)]
    unread += [subagent.location for session in opened for subagent in session.reader.subagents()]
    gathered = gather_bills(unread, overrides, job)
    gathered.bills.extend(bill_of(session, PriceList(overrides)) for session in opened)
    return gathered


def _quota(spending: Spending, overrides: Overrides, job: Job, *, has_everyone: bool) -> list[QuotaUse]:
    """Every session of an account moves its meter, so the others of that time are read as well."""
    start = spending.period.start_time
    end = spending.period.end_time
    bills = [session.bill for session in spending.sessions]
    kept = kept_readings(start - _LONGEST_WINDOW_SECONDS)
    if spending.is_whole:
        kept = {agent: kept[agent] for agent in kept.keys() & {bill.agent for bill in bills}}
    readings = [*(bill.readings for bill in bills), *kept.values()]
    times = [reading.time for series in readings for reading in series if start <= reading.time <= end]
    if not times:
        return []
    others: list[Counted] = []
    if not has_everyone and not calling_agent():
        known = {(bill.agent, bill.id) for bill in bills}
        metered = {bill.agent for bill in bills if bill.readings} | kept.keys()
        rest = _bills_of_agents(metered, min(times), {bill.location for bill in bills}, overrides, job)
        own_calls = frozenset(identity for bill in bills for identity in bill.identities)
        others = count_once(bill for bill in rest if (bill.agent, bill.id) not in known)
        for other in others:
            other.copies |= own_calls.intersection(other.bill.identities)
    return quota_use(spending, others, kept)


def _bills_of_agents(
    names: set[str], since: float, known: set[Location], overrides: Overrides, job: Job
) -> list[Bill]:
    """Those of every project since a Unix time, but for the `known` ones."""
    folders = tuple(str(folder) for agent in agents() if agent.name in names for folder in agent.folders())
    locations = (place for place in period_locations(None, since) if str(place.path).startswith(folders))
    unread = [place for place in locations if place not in known]
    return gather_bills(unread, overrides, job, finds_subagents=False).bills


def _changes(spending: Spending, project: Path | None) -> list[ChangeEffect]:
    from ctxtop.core.analysis.whatif.applied import applied_changes

    made = (
        change
        for change in applied_changes(project)
        if spending.period.holds(date.fromtimestamp(change.time))
    )
    return [effect_of(change, spending.sessions) for change in made]


def _nothing_to_show(spending: Spending, project: Path | None, *, is_named: bool) -> CtxtopError:
    if spending.skipped and not spending.sessions:
        return CtxtopError(spending.skipped[0])
    if is_named and spending.is_whole:
        return NothingFound("No call has been made, so there is no bill.")
    if is_named or spending.sessions or recent_locations(project, 0):
        hint = " --days looks further back." if spending.period.last == date.today() else ""
        return NothingFound(f"There is no call for {period_words(spending)}.{hint}")
    return nothing_found(project)


def _add_titles(groups: list[Group], known: dict[object, str]) -> None:
    """Names sessions and prompts by their text, which is not cached. `known` has those read before."""
    sessions = [group.key for group in groups if group.by is By.SESSION and group.key not in known]
    known |= _session_titles(sessions)
    for group in groups[:_PROMPTS_WITH_TEXT]:
        if group.by is By.PROMPT and group.key[1] and group.key not in known:
            known |= _prompt_texts(group.key[0])
    for group in groups:
        group.title = known.get(group.key, "")


def _session_titles(locations: list[Location]) -> dict[object, str]:
    with ListingCache() as cache:
        listings: dict[Location, Listing | None] = {**cache.listings(locations, lambda _: True)}
        for location in locations:
            with suppress(CtxtopError, OSError):
                if location not in listings:
                    listings[location] = cache.read(location, agent_for(location.path).peek)
    return {location: listing.title for location, listing in listings.items() if listing}


def _prompt_texts(location: Location) -> dict[object, str]:
    from ctxtop.core.session.breakdown import prompt_label
    from ctxtop.core.session.session import load_session

    with suppress(CtxtopError, OSError):
        prompts = [prompt for prompt in load_session(location).reader.prompts if not prompt.inherited]
        return {(location, number): prompt_label(prompt) for number, prompt in enumerate(prompts, 1)}
    return {}


# What the app shows beside one session.


def meters(session: Session) -> list[QuotaReading]:
    """What the plan's meters last showed, shortest window first. A window that has ended is left out."""
    kept = kept_readings(time.time() - _LONGEST_WINDOW_SECONDS).get(session.agent.name, [])
    return current_readings([*session.reader.quota_readings, *kept])


class PromptPoints(NamedTuple):
    window_minutes: int
    points: dict[int, float]
    """By the number of the prompt."""


def prompt_points(session: Session) -> PromptPoints | None:
    """What each prompt took of the plan's shortest window. None if no meter moved while the session ran."""
    if not session.reader.quota_readings and session.agent.name not in kept_readings():
        return None
    try:
        moved = [use for use in scan_usage(session).quota if use.own.total]
    except CtxtopError:
        return None
    if not moved:
        return None
    use = min(moved, key=lambda use: (use.meter.limit, use.meter.window_minutes))
    points = {group.key[1]: group.cost_usd for group in use.own.groups(By.PROMPT)}
    return PromptPoints(use.meter.window_minutes, points)


def repetition(session: Session) -> Literal["polling", "looping", ""]:
    """Whether the last few calls only poll, or do the same thing again and again."""
    from ctxtop.core.analysis import call_patterns

    return call_patterns.repetition(session)
