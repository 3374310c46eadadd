"""Tool rent across many sessions, and the share of them that never called each tool."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.many_sessions import Analysis, analyse_each
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import Rent, tool_rent
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.session import Session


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


class SurveyTools(Document):
    sessions: int
    tools: list[ToolUsage]
    servers: list[ToolUsage]
    skipped: list[str]
    """Why each of the others could not be read."""


class _SessionRents(NamedTuple):
    tools: list[Rent]
    servers: list[Rent]


def survey_tools(locations: Sequence[Location], overrides: Overrides, job: Job) -> SurveyTools:
    rents_of = functools.partial(_rents_of, prices=PriceList(overrides))
    analysis = Analysis("tools", "Reading sessions", rents_of, _SessionRents, options=overrides)
    tools: dict[str, ToolUsage] = {}
    servers: dict[str, ToolUsage] = {}
    skipped = []
    read = 0
    for found in analyse_each(analysis, locations, job):
        if isinstance(found, str):
            skipped.append(found)
            continue
        read += 1
        for usages, rents in ((tools, found.tools), (servers, found.servers)):
            for rent in rents:
                _add(usages.setdefault(rent.name, ToolUsage(rent.name, rent.server)), rent)
    if not read:
        raise NothingFound(f"No session has a call to measure. {' '.join(skipped[:1])}".strip())
    return SurveyTools(read, tools=_dearest_first(tools), servers=_dearest_first(servers), skipped=skipped)


def _rents_of(session: Session, prices: PriceList) -> _SessionRents:
    rent = tool_rent(session, None, prices, quick=True)
    return _SessionRents(rent.tools, rent.servers)


def _add(usage: ToolUsage, rent: Rent) -> None:
    usage.calls += rent.calls
    usage.result_tokens += rent.result_tokens
    if rent.definition_tokens is None:
        return
    if not usage.sessions_offered:
        usage.definition_tokens = rent.definition_tokens
        usage.deferred = rent.deferred
        usage.rent_usd = 0
    usage.sessions_offered += 1
    usage.sessions_never_called += not rent.calls
    usage.never_called_share = usage.sessions_never_called / usage.sessions_offered
    usage.rent_tokens += rent.rent_tokens
    usage.rent_usd = total((usage.rent_usd, rent.rent_usd))


def _dearest_first(usages: dict[str, ToolUsage]) -> list[ToolUsage]:
    return sorted(usages.values(), key=lambda usage: (-usage.rent_tokens, -usage.calls))
