"""Tool rent across many sessions, and the share of them that never called each tool."""

import functools
from collections.abc import Sequence

from msgspec import Struct

from ctxtop.core.analysis.many_sessions import analyse_each
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import Rent, tool_rent
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location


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


def survey_tools(locations: Sequence[Location], prices: PriceList, job: Job) -> SurveyTools:
    tools, servers, skipped = dict[str, ToolUsage](), dict[str, ToolUsage](), list[str]()
    read = 0
    rent_of = functools.partial(tool_rent, number=None, prices=prices, quick=True)
    for found in analyse_each(rent_of, locations, "Reading sessions", job):
        if isinstance(found, str):
            skipped.append(found)
            continue
        read += 1
        for uses, rents in ((tools, found.tools), (servers, found.servers)):
            for rent in rents:
                _add(uses.setdefault(rent.name, ToolUsage(rent.name, rent.server)), rent)
    if not read:
        raise NothingFound(f"No session has a call to measure. {' '.join(skipped[:1])}".strip())
    return SurveyTools(read, tools=_dearest_first(tools), servers=_dearest_first(servers), skipped=skipped)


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
