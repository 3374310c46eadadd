"""Tool rent across many sessions, and the share of them that never called each tool."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import Rent, ToolRent, tool_rent
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.workers import in_parallel
from ctxtop.core.model.records import Location
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import load_session


@dataclass(frozen=True, slots=True)
class Use:
    """One tool, or one server, over all the sessions."""

    name: str
    server: str | None
    definition_tokens: int | None
    """In the first session given that records it."""
    deferred: bool
    calls: int
    sessions_offered: int
    """Those whose transcript shows it on offer. One that only shows a call cannot show an idle tool."""
    sessions_never_called: int
    result_tokens: int
    rent_tokens: int
    rent_usd: float | None

    @property
    def never_called_share(self) -> float | None:
        return self.sessions_never_called / self.sessions_offered if self.sessions_offered else None


@dataclass(frozen=True, slots=True)
class Survey:
    sessions: int
    tools: tuple[Use, ...]
    servers: tuple[Use, ...]
    skipped: tuple[str, ...]
    """Why each of the others could not be read."""


def survey_tools(
    locations: Sequence[Location],
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Survey:
    tools, servers, skipped = dict[str, Use](), dict[str, Use](), list[str]()
    job = functools.partial(_rent_of, prices=PriceList(given))
    for found in in_parallel(job, locations, "Reading sessions", progress, cancelled):
        if isinstance(found, str):
            skipped.append(found)
            continue
        for uses, rents in ((tools, found.tools), (servers, found.servers)):
            for rent in rents:
                uses[rent.name] = _with(uses.get(rent.name), rent)
    if len(skipped) == len(locations):
        raise NothingFound(f"No session has a call to measure. {' '.join(skipped[:1])}".strip())
    ranked = (sorted(u.values(), key=lambda use: (-use.rent_tokens, -use.calls)) for u in (tools, servers))
    return Survey(len(locations) - len(skipped), tuple(next(ranked)), tuple(next(ranked)), tuple(skipped))


def _rent_of(location: Location, prices: PriceList) -> ToolRent | str:
    try:
        return tool_rent(load_session(location), prices=prices, quick=True)
    except (CtxtopError, OSError) as error:
        return str(error) if str(location.path) in str(error) else f"{location}: {error}"


def _with(use: Use | None, rent: Rent) -> Use:
    use = use or Use(rent.name, rent.server, None, rent.deferred, 0, 0, 0, 0, 0, None)
    use = replace(use, calls=use.calls + rent.calls, result_tokens=use.result_tokens + rent.result_tokens)
    if rent.definition_tokens is None:
        return use
    return replace(
        use,
        definition_tokens=use.definition_tokens or rent.definition_tokens,
        deferred=use.deferred if use.sessions_offered else rent.deferred,
        sessions_offered=use.sessions_offered + 1,
        sessions_never_called=use.sessions_never_called + (not rent.calls),
        rent_tokens=use.rent_tokens + rent.rent_tokens,
        rent_usd=total((use.rent_usd, rent.rent_usd)) if use.sessions_offered else rent.rent_usd,
    )
