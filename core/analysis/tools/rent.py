"""What each tool costs, in one session and across many: its definition on every call, and its results."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.copies import analyse_without_copies
from ctxtop.core.analysis.costs.carrying import Carried, Carrying
from ctxtop.core.analysis.costs.money import total
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.many_sessions import Analysis
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import Basis, Count, count_tokens, estimate_tokens
from ctxtop.core.model.tokens.families import GPT, family_of
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.session.overrides import Overrides
from ctxtop.core.session.session import Session

# What each tool costs over a session: its definition on every call, and its calls and results.

_BUILT_IN = "Built in"

State = Literal["loaded", "deferred", "loaded on demand", "not recorded"]


class Rent(Struct, frozen=True):
    """One tool, or all the tools of one server."""

    name: str
    server: str | None
    definition_tokens: int | None
    """What it adds to a call: only its name while it is deferred. None if the agent does not record it."""
    deferred: bool
    calls: int
    state: State
    basis: Basis
    result_tokens: int
    rent_tokens: int
    """Definition tokens times the model calls that carried them."""
    rent_usd: float | None
    break_even_tokens: int | None
    """The output that each use must keep out of the window to pay the rent. If never used, one use."""
    use_tokens: int
    """The tokens of its calls and results, times the model calls that carried them."""
    cost_usd: float | None
    """Of its definition, calls and results together."""
    short_name: str


class SessionTools(Document):
    tools: list[Rent]
    """Dearest first, as `servers` are."""
    servers: list[Rent]
    model_calls: int
    unrecorded_tokens: int
    """The part of the prefix that the transcript does not hold."""
    cost_usd: float | None
    """Of the session, with its sub-agents. Up to an earlier call, of its own calls."""


class ToolRent(SessionTools):
    """The document, with what only its sentences and tables need."""

    definitions: dict[str, Block]
    """The last of each tool's, by its name."""
    unrecorded_usd: float | None


def server_name(tool: ToolUse) -> str | None:
    """Pi has no MCP, so context-mode's tools come to it under bare names."""
    return tool.server or ("context-mode" if tool.name.startswith("ctx_") else None)


@functools.lru_cache(4096)  # Many sessions offer the same hundreds of tools.
def name_tokens(name: str, model: str) -> int:
    """What a deferred tool costs: one line in a list of names."""
    return max(1, estimate_tokens(f"{name}\n", model))


def result_lifetime(carrying: Carrying) -> float:
    results = [
        carried for block, carried in carrying.blocks.items() if block.category is Category.TOOL_RESULTS
    ]
    tokens = sum(result.tokens for result in results)
    return sum(result.token_calls for result in results) / tokens if tokens else max(1, carrying.number / 2)


def tool_rent(session: Session, number: int | None, prices: PriceList, *, quick: bool = False) -> ToolRent:
    """Up to a call, by default the last. `quick` leaves out Claude's tokenizer, which is slow."""
    ledger = session.ledger
    if not ledger.entries:
        raise NothingFound("The session has made no call yet, so no tool has cost anything.")
    last = ledger.entry(number or len(ledger.entries))
    entries = ledger.entries[: last.number]
    model = last.call.model
    carrying = Carrying(ledger, last.number, prices)
    deferred = dict(session.reader.deferred_tools)

    asked = (
        b.tool for entry in entries for b in entry.call.reply if b.tool and b.category is Category.TOOL_CALLS
    )
    made = [use for tool in asked for use in tools_used(tool)]
    calls = Counter(tool.name for tool in made)
    known = {tool.name: tool for tool in made} | deferred
    definitions = defaultdict[str, list[Block]](list)
    traffic = defaultdict[str, list[Carried]](list)
    results = Counter[str]()
    for block, carried in carrying.blocks.items():
        if block.tool and block.category is Category.TOOL_DEFINITIONS:
            known[block.tool.name] = block.tool
            definitions[block.tool.name].append(block)
        elif block.tool:
            if not block.tool.inner:  # A report may come from work that an earlier session started.
                known.setdefault(block.tool.name, block.tool)
            traffic[_charged_to(block.tool)].append(carried)
            results[_charged_to(block.tool)] += 0 if block.category is Category.TOOL_CALLS else carried.tokens
    if last.number == len(ledger.entries):
        for block, tokens in ledger.coming(session.reader.tip, model)[0].items():
            if block.tool and block.category is Category.TOOL_RESULTS:
                results[_charged_to(block.tool)] += tokens

    lifetime = result_lifetime(carrying)
    tools = []
    for name, tool in known.items():
        state: State = "deferred" if name in deferred else "not recorded"
        size = name_tokens(name, model) if name in deferred else 0
        basis = Basis.ESTIMATED
        rent = size * last.number
        dollars = carrying.prefix_cost(size)
        if versions := definitions.get(name):
            state = "loaded on demand" if name in deferred else "loaded"
            in_ledger = carrying.blocks[versions[-1]].tokens
            size, basis = _count(session, versions[-1], in_ledger, model, quick=quick)
            scale = size / max(1, in_ledger)
            rent += round(scale * sum(carrying.blocks[block].token_calls for block in versions))
            dollars += scale * sum(carrying.blocks[block].dollars for block in versions)
        tools.append(
            Rent(
                name=name,
                server=server_name(tool),
                definition_tokens=size or None,
                deferred=name in deferred,
                calls=calls[name],
                state=state,
                basis=basis,
                result_tokens=results[name],
                rent_tokens=rent,
                rent_usd=dollars if carrying.priced and size else None,
                break_even_tokens=break_even_tokens(rent, calls[name], lifetime),
                use_tokens=sum(carried.token_calls for carried in traffic[name]),
                cost_usd=dollars + sum(carried.dollars for carried in traffic[name])
                if carrying.priced
                else None,
                short_name=tool.short_name,
            )
        )
    unrecorded = last.composition[Category.UNRECORDED_PREFIX]
    return ToolRent(
        model_calls=last.number,
        tools=_dearest_first(tools),
        servers=_by_server(tools, lifetime),
        definitions={name: versions[-1] for name, versions in definitions.items()},
        unrecorded_tokens=unrecorded,
        unrecorded_usd=carrying.prefix_cost(unrecorded) if carrying.priced else None,
        cost_usd=prices.session_cost(session, number),
    )


def tools_used(tool: ToolUse) -> tuple[ToolUse, ...]:
    """The tools that one call used: those that a script ran, and the tool that ran the script."""
    uses = tool.inner or (tool,)
    runner = tool.via or (tool.name if tool.inner else "")
    return (ToolUse(runner), *uses) if runner else uses


def _charged_to(tool: ToolUse) -> str:
    """The tool whose output a result is. A script that ran only one tool stands for that tool."""
    names = {use.name for use in tool.inner}
    if len(names) > 1:
        return tool.via or tool.name
    return names.pop() if names else tool.name


def _count(session: Session, block: Block, in_ledger: int, model: str, *, quick: bool) -> Count:
    if block.counted is not None and block.counted_for == family_of(model).name:
        return Count(block.counted, Basis.COUNTED)
    if not block.opaque and (not quick or family_of(model) is GPT):
        count = count_tokens(session.reader.text(block), model)
        if count.basis is Basis.COUNTED:
            return count
    return Count(in_ledger, Basis.ESTIMATED)


def break_even_tokens(rent_tokens: int, uses: int, lifetime: float) -> int | None:
    """A token kept out is saved on every call that would have carried it."""
    return round(rent_tokens / max(uses, 1) / lifetime) if rent_tokens else None


def _dearest_first(rents: Iterable[Rent]) -> list[Rent]:
    def order(rent: Rent) -> tuple[float, int, int, str]:
        return -(rent.cost_usd or 0), -rent.rent_tokens - rent.use_tokens, -rent.result_tokens, rent.name

    return sorted(rents, key=order)


def _by_server(tools: Iterable[Rent], lifetime: float) -> list[Rent]:
    groups = defaultdict(list)
    for tool in tools:
        groups[tool.server].append(tool)
    servers = []
    for server, group in groups.items():
        largest = max(group, key=lambda tool: tool.definition_tokens or 0)
        sized = [tool for tool in group if tool.definition_tokens]
        rent = sum(tool.rent_tokens for tool in group)
        calls = sum(tool.calls for tool in group)
        servers.append(
            Rent(
                name=server or _BUILT_IN,
                server=server,
                definition_tokens=sum(tool.definition_tokens or 0 for tool in group) or None,
                deferred=all(tool.deferred for tool in group),
                calls=calls,
                state=max(group, key=lambda tool: (tool.calls, tool.definition_tokens or 0)).state,
                basis=largest.basis,
                result_tokens=sum(tool.result_tokens for tool in group),
                rent_tokens=rent,
                rent_usd=total(tool.rent_usd for tool in sized) if sized else None,
                break_even_tokens=break_even_tokens(rent, calls, lifetime),
                use_tokens=sum(tool.use_tokens for tool in group),
                cost_usd=total(tool.cost_usd for tool in group),
                short_name=server or _BUILT_IN,
            )
        )
    return _dearest_first(servers)


# Tool rent across many sessions, and the share of them that never called each tool.


class ToolUsage(Struct):
    """One tool, or one server, over all the sessions."""

    name: str
    server: str | None
    definition_tokens: int | None = None
    """The most that it was in any session."""
    deferred: bool = False
    calls: int = 0
    sessions_offered: int = 0
    """Those whose transcript shows it on offer. One that only shows a call cannot show an idle tool."""
    sessions_never_called: int = 0
    never_called_share: float | None = None
    result_tokens: int = 0
    rent_tokens: int = 0
    rent_usd: float | None = None
    """Of its definition alone."""
    use_tokens: int = 0
    cost_usd: float | None = None
    """Of its definition, calls and results together, in the sessions that have a price."""


class SurveyTools(Document):
    sessions: int
    tools: list[ToolUsage]
    servers: list[ToolUsage]
    skipped: list[str]
    """Why each of the others could not be read."""
    subagents: int = 0
    """Their calls and costs are counted, but they are not among the sessions that never called a tool."""


class _SessionRents(NamedTuple):
    tools: list[Rent]
    servers: list[Rent]
    is_subagent: bool


def survey_tools(
    locations: Sequence[Location], overrides: Overrides, job: Job, *, finds_subagents: bool
) -> SurveyTools:
    """Turn `finds_subagents` off if `locations` has their files already."""
    rents_of = functools.partial(_rents_of, prices=PriceList(overrides))
    analysis = Analysis("tools", "Reading sessions", rents_of, _SessionRents, options=overrides)
    tools: dict[str, ToolUsage] = {}
    servers: dict[str, ToolUsage] = {}
    skipped = []
    sessions = []
    for found in analyse_without_copies(analysis, locations, job, finds_subagents=finds_subagents):
        if isinstance(found, str):
            skipped.append(found)
        else:
            sessions.append(found)
    for found in sessions:
        for usages, rents in ((tools, found.tools), (servers, found.servers)):
            for rent in rents:
                _add(usages.setdefault(rent.name, ToolUsage(rent.name, rent.server)), rent, found.is_subagent)
    if not sessions:
        raise NothingFound(f"No session has a call to measure. {' '.join(skipped[:1])}".strip())
    subagents = sum(found.is_subagent for found in sessions)
    return SurveyTools(
        sessions=len(sessions) - subagents,
        subagents=subagents,
        tools=_by_cost(tools),
        servers=_by_cost(servers),
        skipped=skipped,
    )


def _rents_of(session: Session, prices: PriceList) -> _SessionRents:
    rent = tool_rent(session, None, prices, quick=True)
    return _SessionRents(rent.tools, rent.servers, session.reader.is_subagent)


def _add(usage: ToolUsage, rent: Rent, is_subagent: bool) -> None:
    usage.calls += rent.calls
    usage.result_tokens += rent.result_tokens
    usage.use_tokens += rent.use_tokens
    if rent.cost_usd is not None:
        usage.cost_usd = (usage.cost_usd or 0) + rent.cost_usd
    if rent.definition_tokens is None:
        return
    if rent.definition_tokens > (usage.definition_tokens or 0):
        usage.definition_tokens = rent.definition_tokens
        usage.deferred = rent.deferred
    if not is_subagent:
        usage.sessions_offered += 1
        usage.sessions_never_called += not rent.calls
        usage.never_called_share = usage.sessions_never_called / usage.sessions_offered
    usage.rent_tokens += rent.rent_tokens
    if rent.rent_usd is not None:
        usage.rent_usd = (usage.rent_usd or 0) + rent.rent_usd


def _by_cost(usages: dict[str, ToolUsage]) -> list[ToolUsage]:
    def order(usage: ToolUsage) -> tuple[float, int, int]:
        return -(usage.cost_usd or 0), -usage.rent_tokens - usage.use_tokens, -usage.calls

    return sorted(usages.values(), key=order)
