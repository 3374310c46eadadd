"""Tool rent across many sessions, and the share of them that never called each tool."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import Rent, ToolRent, tool_rent
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.workers import in_parallel
from ctxtop.core.model.records import Location
from ctxtop.core.session.session import load_session


class ToolUsage(Struct):
    """One tool, or one server, over all the sessions."""

    name: str
    server: str | None
    definition_tokens: int | None = None
    """In the first session given that records it."""
    deferred: bool = False
    calls: int = 0
    sessions_offered: int = 0
    """Those whose transcript shows it on offer. One that only shows a call cannot show an idle tool."""
    sessions_never_called: int = 0
    never_called_share: float | None = None
    result_tokens: int = 0
    rent_tokens: int = 0
    rent_usd: float | None = None


@dataclass(frozen=True, slots=True)
class ToolSurvey:
    sessions: int
    tools: list[ToolUsage]
    servers: list[ToolUsage]
    skipped: list[str]
    """Why each of the others could not be read."""


def survey_tools(
    locations: Sequence[Location],
    prices: PriceList,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> ToolSurvey:
    tools, servers, skipped = dict[str, ToolUsage](), dict[str, ToolUsage](), list[str]()
    job = functools.partial(_rent_of, prices=prices)
    for found in in_parallel(job, locations, "Reading sessions", progress, cancelled):
        if isinstance(found, str):
            skipped.append(found)
            continue
        for uses, rents in ((tools, found.tools), (servers, found.servers)):
            for rent in rents:
                _add(uses.setdefault(rent.name, ToolUsage(rent.name, rent.server)), rent)
    if len(skipped) == len(locations):
        raise NothingFound(f"No session has a call to measure. {' '.join(skipped[:1])}".strip())
    read = len(locations) - len(skipped)
    return ToolSurvey(read, tools=_dearest_first(tools), servers=_dearest_first(servers), skipped=skipped)


def _rent_of(location: Location, prices: PriceList) -> ToolRent | str:
    try:
        return tool_rent(load_session(location), None, prices, quick=True)
    except (CtxtopError, OSError) as error:
        return str(error) if str(location.path) in str(error) else f"{location}: {error}"


def _add(usage: ToolUsage, rent: Rent) -> None:
    usage.calls += rent.calls
    usage.result_tokens += rent.result_tokens
    if rent.definition_tokens is None:
        return
    if not usage.sessions_offered:
        usage.definition_tokens, usage.deferred, usage.rent_usd = rent.definition_tokens, rent.deferred, 0
    usage.sessions_offered += 1
    usage.sessions_never_called += not rent.calls
    usage.never_called_share = usage.sessions_never_called / usage.sessions_offered
    usage.rent_tokens += rent.rent_tokens
    usage.rent_usd = total((usage.rent_usd, rent.rent_usd))


def _dearest_first(usages: dict[str, ToolUsage]) -> list[ToolUsage]:
    return sorted(usages.values(), key=lambda usage: (-usage.rent_tokens, -usage.calls))
