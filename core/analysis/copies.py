"""Analysing many sessions so that a call counts once, even where a fork copied it and left no mark."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.agents.registry import agent_for
from ctxtop.core.analysis.many_sessions import Analysis, Result, analyse_each
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.model.records import Call, Charge
    from ctxtop.core.session.session import Session


class _CallsMade(NamedTuple):
    """Sorts an original before its copy, which starts no earlier and goes on for longer."""

    is_subagent: bool
    first_time: str
    last_time: str
    path: str
    thread: str
    identities: list[int]
    subagents: list[Location]


def analyse_without_copies(
    analysis: Analysis[Result],
    locations: Sequence[Location],
    job: Job,
    *,
    finds_subagents: bool = False,
    counted: Iterable[int] = (),
) -> Iterator[Result | str]:
    """As `analyse_each`. The few sessions that repeat another's calls are analysed again without those.

    With `finds_subagents`, the results of their sub-agents follow. `counted` has the identities of calls
    that the caller has counted already.
    """
    noting = Analysis(
        name=analysis.name,
        doing=analysis.doing,
        analyse=functools.partial(_with_calls, analysis.analyse, finds_subagents),
        result_type=tuple[analysis.result_type, _CallsMade],  # type: ignore[name-defined]
        options=(analysis.options, finds_subagents),
    )
    results: list[tuple[Result, _CallsMade] | str] = []
    asked: set[Location] = set()
    while locations:
        found = list(analyse_each(noting, locations, job))
        results += found
        if not finds_subagents:
            break
        asked.update(map(_resolved, locations))
        subagents = [child for location in locations for child in _filed_subagents(location)]
        subagents += [
            child for result in found if not isinstance(result, str) for child in result[1].subagents
        ]
        locations = [child for child in subagents if _resolved(child) not in asked]
    copies = {}
    seen = set(counted)
    for made in sorted(result[1] for result in results if not isinstance(result, str)):
        copies[made.path, made.thread] = sorted(seen.intersection(made.identities))
        seen.update(made.identities)
    for result in results:
        if isinstance(result, str):
            yield result
            continue
        whole, made = result
        if copied := copies[made.path, made.thread]:
            again = analysis._replace(
                name=f"{analysis.name} without copies",
                analyse=functools.partial(_without_calls, analysis.analyse, copied),
                options=(analysis.options, copied),
            )
            yield from analyse_each(again, [Location(Path(made.path), made.thread)], job)
        else:
            yield whole


def _resolved(location: Location) -> Location:
    return Location(Path(os.path.realpath(location.path)), location.thread)


def _filed_subagents(location: Location) -> list[Location]:
    """Those that are found by where they are kept, even if no call asked for them."""
    try:
        return agent_for(location.path).subagent_locations(location, 0)
    except (CtxtopError, OSError):
        return []


def _with_calls(
    analyse: Callable[["Session"], Result], finds_subagents: bool, session: "Session"
) -> tuple[Result, _CallsMade]:
    from ctxtop.core.analysis.call_patterns import delegates

    calls = [entry.call for entry in session.ledger.entries]
    # Looking for sub-agents is slow, and most sessions start none.
    subagents = session.reader.subagents() if finds_subagents and any(map(delegates, calls)) else []
    requests: list[Call | Charge] = [*calls, *session.reader.side_charges]
    made = _CallsMade(
        is_subagent=session.reader.is_subagent,
        first_time=calls[0].timestamp if calls else "",
        last_time=calls[-1].timestamp if calls else "",
        path=str(session.location.path),
        thread=session.location.thread,
        identities=[request.identity for request in requests],
        subagents=[subagent.location for subagent in subagents],
    )
    return analyse(session), made


def _without_calls(analyse: Callable[["Session"], Result], copied: list[int], session: "Session") -> Result:
    from ctxtop.core.session.ledger import Ledger

    identities = set(copied)
    reader = session.reader
    reader.disown(identities)
    reader.side_charges = [charge for charge in reader.side_charges if charge.identity not in identities]
    session.ledger = Ledger()
    session.ledger.catch_up(session.reader.calls)
    return analyse(session)
