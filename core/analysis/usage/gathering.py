"""Finding the bills of many sessions.

A run that finds every bill cached needs no reader, so those are imported only on demand.
"""

import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.agents.discovery.finding import recent_locations
from ctxtop.core.agents.registry import agents
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.many_sessions import Analysis, analyse_each
from ctxtop.core.analysis.usage.bills import Bill
from ctxtop.core.analysis.usage.names import read_in_place
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.model.causes import Cause
from ctxtop.core.model.listing import Location
from ctxtop.core.session.overrides import Overrides

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session


class Gathered(NamedTuple):
    bills: list[Bill]
    skipped: list[str]
    """Why each of the other transcripts could not be read."""


def period_locations(project: Path | None, since: float) -> list[Location]:
    """The sessions and sub-agents that were written to after a Unix time."""
    found = recent_locations(project, since)
    # Some releases put a sub-agent's file among the sessions' own, under a name that does not say whose.
    folders = {os.path.dirname(location.path) for location in found}
    for agent in agents():
        for file in agent.side_files() if any(map(os.path.exists, agent.folders())) else ():
            is_loose = not file.session and not file.is_output and os.path.dirname(file.path) in folders
            if is_loose and file_stamp(file.path).modified >= since:
                found.append(Location(Path(file.path)))
    return found


def gather_bills(
    locations: Sequence[Location], overrides: Overrides, job: Job, *, finds_subagents: bool = True
) -> Gathered:
    """The bills of these sessions, and of the sub-agents that they started.

    Turn `finds_subagents` off for `period_locations`, which has their files already.
    """
    work = functools.partial(_bill_of, prices=PriceList(overrides), finds_subagents=finds_subagents)
    name = "usage of a family" if finds_subagents else "usage"
    zone = (time.tzname, time.timezone, time.altzone)
    analysis = Analysis(name, "Reading sessions", work, Bill, options=(overrides, zone))
    gathered = Gathered([], [])
    asked: set[Location] = set()
    while locations:
        asked.update(locations)
        subagents = []
        for found in analyse_each(analysis, locations, job):
            if isinstance(found, str):
                gathered.skipped.append(found)
            else:
                gathered.bills.append(found)
                subagents += found.subagents
        locations = [location for location in subagents if location not in asked]
    return gathered


def _bill_of(session: "Session", prices: PriceList, finds_subagents: bool) -> Bill:
    from ctxtop.core.analysis.usage.splitting import bill_of

    return bill_of(session, prices, finds_subagents=finds_subagents)


def revealed(cause: Cause, bills: list[Bill]) -> str:
    """The hidden name of a cause that these bills have. Empty if their transcripts have changed since."""
    if name := read_in_place(cause, bills):
        return name
    from ctxtop.core.analysis.usage.splitting import hidden_names
    from ctxtop.core.session.session import load_session

    shortest = min(bills, key=lambda bill: len(bill.identities))
    try:
        return hidden_names(load_session(shortest.location)).get(cause[1], "")
    except (CtxtopError, OSError):
        return ""
