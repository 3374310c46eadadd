"""What each tool's definition costs over a session, against how much the tool was used."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block, Category, ToolUse
from ctxtop.core.model.tokens.counting import Basis, Count, count_tokens, estimate_tokens
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session

BUILT_IN = "Built in"

State = Literal["loaded", "deferred", "loaded on demand", "not recorded"]


@dataclass(frozen=True, slots=True)
class Rent:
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

    definition: Block | None = None

    @property
    def short_name(self) -> str:
        return one_line(self.name.rpartition("__")[2] if self.server else self.name, 40)


@dataclass(frozen=True, slots=True)
class ToolRent:
    model_calls: int
    tools: tuple[Rent, ...]
    """Dearest first, as `servers` are."""
    servers: tuple[Rent, ...]
    unrecorded_tokens: int
    """The part of the prefix that the transcript does not hold."""
    cost_usd: float | None
    """Of the session."""
    result_lifetime: float
    """How many calls carry a result, on average."""


def server_name(tool: ToolUse) -> str | None:
    """Pi has no MCP, so context-mode's tools come to it under bare names."""
    return tool.server or ("context-mode" if tool.name.startswith("ctx_") else None)


def name_tokens(name: str, model: str) -> int:
    """What a deferred tool costs: one line in a list of names."""
    return max(1, estimate_tokens(f"{name}\n", model))


def result_lifetime(carrying: Carrying) -> float:
    results = [each for block, each in carrying.blocks.items() if block.category is Category.TOOL_RESULTS]
    tokens = sum(each.tokens for each in results)
    return sum(each.token_calls for each in results) / tokens if tokens else max(1, carrying.number / 2)


def tool_rent(
    session: Session,
    number: int | None = None,
    given: Override = NO_OVERRIDE,
    cancelled: IsCancelled | None = None,
    *,
    prices: PriceList | None = None,
    quick: bool = False,
) -> ToolRent:
    """Up to a call, by default the last. `quick` takes the ledger's sizes and runs no tokenizer."""
    ledger, prices = session.ledger, prices or PriceList(given)
    if not ledger.entries:
        raise NothingFound("The session has made no call yet, so no tool has cost anything.")
    last = ledger.entry(number or len(ledger.entries))
    entries, model = ledger.entries[: last.number], last.call.model
    carrying = Carrying(ledger, last.number, prices, cancelled)
    deferred = dict(session.reader.deferred_tools)

    made = [
        b.tool for entry in entries for b in entry.call.reply if b.tool and b.category is Category.TOOL_CALLS
    ]
    calls = Counter(tool.name for tool in made)
    known = {tool.name: tool for tool in made} | deferred
    definitions, results = defaultdict[str, list[Block]](list), Counter[str]()
    sizes = {block: carried.tokens for block, carried in carrying.blocks.items()}
    if last.number == len(ledger.entries):
        arrived = ledger.coming(session.reader.tip, model)[0]
        sizes |= {
            block: tokens for block, tokens in arrived.items() if block.category is Category.TOOL_RESULTS
        }
    for block, tokens in sizes.items():
        if block.tool and block.category is Category.TOOL_DEFINITIONS:
            known[block.tool.name] = block.tool
            definitions[block.tool.name].append(block)
        elif block.tool:
            results[block.tool.name] += tokens

    lifetime, tools = result_lifetime(carrying), []
    for name, tool in known.items():
        state: State = "deferred" if name in deferred else "not recorded"
        size = name_tokens(name, model) if name in deferred else 0
        basis, rent, dollars = Basis.ESTIMATED, size * last.number, carrying.prefix_cost(size)
        if versions := definitions.get(name):
            state = "loaded on demand" if name in deferred else "loaded"
            size, basis = _count(session, versions[-1], sizes[versions[-1]], model, quick)
            scale = size / sizes[versions[-1]]
            rent += round(scale * sum(carrying.blocks[block].token_calls for block in versions))
            dollars += scale * sum(carrying.blocks[block].dollars for block in versions)
        tools.append(
            Rent(
                name,
                server_name(tool),
                size or None,
                name in deferred,
                calls[name],
                state,
                basis,
                results[name],
                rent,
                dollars if carrying.priced and size else None,
                break_even_tokens(rent, calls[name], lifetime),
                versions[-1] if versions else None,
            )
        )
    cost = total(prices.cost(entry.call) for entry in entries)
    unrecorded = last.composition[Category.UNRECORDED_PREFIX]
    return ToolRent(last.number, dearest_first(tools), by_server(tools, lifetime), unrecorded, cost, lifetime)


def _count(session: Session, block: Block, in_ledger: int, model: str, quick: bool) -> Count:
    if block.counted is not None and block.counted_for == family_of(model).name:
        return Count(block.counted, Basis.COUNTED)
    if not quick and not block.opaque:
        count = count_tokens(session.reader.text(block), model)
        if count.basis is Basis.COUNTED:
            return count
    return Count(in_ledger, Basis.ESTIMATED)


def break_even_tokens(rent_tokens: int, uses: int, lifetime: float) -> int | None:
    """A token kept out is saved on every call that would have carried it."""
    return round(rent_tokens / max(uses, 1) / lifetime) if rent_tokens else None


def dearest_first(rents: Iterable[Rent]) -> tuple[Rent, ...]:
    return tuple(sorted(rents, key=lambda each: (-each.rent_tokens, -each.result_tokens, each.name)))


def by_server(tools: Iterable[Rent], lifetime: float) -> tuple[Rent, ...]:
    groups = defaultdict(list)
    for tool in tools:
        groups[tool.server].append(tool)
    servers = []
    for server, group in groups.items():
        largest = max(group, key=lambda tool: tool.definition_tokens or 0)
        sized = [tool for tool in group if tool.definition_tokens]
        rent, calls = sum(tool.rent_tokens for tool in group), sum(tool.calls for tool in group)
        servers.append(
            Rent(
                server or BUILT_IN,
                server,
                sum(tool.definition_tokens or 0 for tool in group) or None,
                all(tool.deferred for tool in group),
                calls,
                largest.state,
                largest.basis,
                sum(tool.result_tokens for tool in group),
                rent,
                total(tool.rent_usd for tool in sized) if sized else None,
                break_even_tokens(rent, calls, lifetime),
            )
        )
    return dearest_first(servers)
