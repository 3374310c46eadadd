"""What each tool's definition costs over a session, against how much the tool was used."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.money import money, total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Block, Category, ToolUse
from ctxtop.core.model.tokens.counting import Basis, Count, count_tokens, estimate_tokens
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.overrides import NO_OVERRIDE, Override
from ctxtop.core.session.session import Session
from ctxtop.core.views.layout import Section, table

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


def rent_sections(rent: ToolRent) -> list[Section]:
    sized = [tool for tool in rent.tools if tool.definition_tokens]
    idle = [tool for tool in sized if not tool.calls]
    lines = []
    if sized:
        dollars = total(tool.rent_usd for tool in sized)
        share = f", {money(dollars)} of the session's {money(rent.cost_usd)}" if dollars is not None else ""
        lines.append(
            f"{plural(len(sized), 'tool')} at {_per_call(sized)} tokens a call."
            f" Over {plural(rent.model_calls, 'call')} that is a rent of"
            f" {short_count(sum(tool.rent_tokens for tool in sized))} tokens{share}."
        )
    if idle:
        lines.append(f"Never called: {len(idle):,} of them, at {_per_call(idle)} tokens a call.")
    if rent.unrecorded_tokens:
        lines.append(
            f"{short_count(rent.unrecorded_tokens)} tokens on every call are a system prompt and"
            " definitions that the agent did not record. To measure an MCP server, use"
            " `ctxtop tools --server COMMAND`."
        )
    note = "Must save: the output that each use has to keep out of the window to pay the tool's rent."
    return [
        table(
            "Servers",
            ("Server", *_HEADINGS),
            ((one_line(s.name, 40), *_cells(s)) for s in rent.servers),
            *lines,
        ),
        table(
            "Tools",
            ("Tool", *_HEADINGS, "Server"),
            ((tool.short_name, *_cells(tool), one_line(tool.server or "", 40)) for tool in rent.tools),
            *(() if rent.tools else ("No tool was recorded or called.",)),
            notes=[note] if sized else [],
            subjects=(tool.definition for tool in rent.tools),
        ),
    ]


_HEADINGS = (">Definition", "State", ">Calls", ">Results", ">Rent", ">Cost", ">Must save")


def _cells(rent: Rent) -> tuple[str, ...]:
    return (
        f"{rent.basis.mark}{rent.definition_tokens:,}" if rent.definition_tokens else "?",
        rent.state.removeprefix("loaded "),
        f"{rent.calls:,}" if rent.calls else "never",
        *(short_count(tokens) if tokens else "-" for tokens in (rent.result_tokens, rent.rent_tokens)),
        money(rent.rent_usd),
        short_count(rent.break_even_tokens) if rent.break_even_tokens else "-",
    )


def _per_call(tools: list[Rent]) -> str:
    largest = max(tools, key=lambda tool: tool.definition_tokens or 0)
    return f"{largest.basis.mark}{sum(tool.definition_tokens or 0 for tool in tools):,}"
