"""Analysing many sessions so that a call counts once, even where a fork copied it and left no mark."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxtop.core.analysis.many_sessions import Analysis, Result, analyse_each
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session


class _CallsMade(NamedTuple):
    """Sorts an original before its copy, which starts no earlier and goes on for longer."""

    is_subagent: bool
    first_time: str
    last_time: str
    path: str
    thread: str
    identities: list[int]


def analyse_without_copies(
    analysis: Analysis[Result], locations: Sequence[Location], job: Job
) -> Iterator[Result | str]:
    """As `analyse_each`. The few sessions that repeat another's calls are analysed again without those."""
    noting = Analysis(
        name=analysis.name,
        doing=analysis.doing,
        analyse=functools.partial(_with_calls, analysis.analyse),
        result_type=tuple[analysis.result_type, _CallsMade],  # type: ignore[name-defined]
        options=analysis.options,
    )
    results = list(analyse_each(noting, locations, job))
    copies = {}
    seen: set[int] = set()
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


def _with_calls(analyse: Callable[["Session"], Result], session: "Session") -> tuple[Result, _CallsMade]:
    calls = [entry.call for entry in session.ledger.entries]
    made = _CallsMade(
        is_subagent=session.reader.is_subagent,
        first_time=calls[0].timestamp if calls else "",
        last_time=calls[-1].timestamp if calls else "",
        path=str(session.location.path),
        thread=session.location.thread,
        identities=[call.identity for call in calls],
    )
    return analyse(session), made


def _without_calls(analyse: Callable[["Session"], Result], copied: list[int], session: "Session") -> Result:
    from ctxtop.core.session.ledger import Ledger

    session.reader.disown(set(copied))
    session.ledger = Ledger()
    session.ledger.catch_up(session.reader.calls)
    return analyse(session)
