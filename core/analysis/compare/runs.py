"""Boiling a pair of runs down to a few numbers. This is the part that workers do."""

from collections import Counter

from msgspec import Struct

from ctxtop.core.analysis.compare.figures import RunFigures, UnpairedRun
from ctxtop.core.analysis.compare.pairing import RunPair
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import name_tokens, server_name
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Call, Category, Usage
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.session import Session, load_session

# Two unrecorded prefixes that differ by less than this are taken to be the same one.
_PREFIX_NOISE = 300

_Definition = tuple[str, int]
"""A tool's name and the length of its definition, which is 0 while it is deferred."""


class RunTotals(RunFigures):
    """A run's figures, with those that only explain a difference."""

    tool_using_calls: float
    own_tokens: float
    """Input that went on definitions which the other arm lacks."""
    own_cost: float | None
    own_per_call: float


class MeasuredPair(Struct):
    pair: RunPair
    runs: tuple[RunTotals, RunTotals]
    used: tuple[Counter[str], Counter[str]]
    offered: list[set[str]]


def measure_pair(pair: RunPair, prices: PriceList) -> MeasuredPair | list[UnpairedRun]:
    """The figures of both runs, or why neither can be used."""
    arms = {"A": pair.a, "B": pair.b}
    runs = []
    for letter, partner in (("A", "B"), ("B", "A")):
        try:
            runs.append(_Run(arms[letter]))
        except (CtxtopError, OSError) as error:
            return [
                UnpairedRun(letter, pair.task, str(arms[letter]), str(error)),
                UnpairedRun(partner, pair.task, str(arms[partner]), "its partner cannot be used"),
            ]
    a, b = runs
    # Where only one transcript records its definitions, there is nothing to hold them against.
    if bool(a.unrecorded_tokens) != bool(b.unrecorded_tokens):
        a.definitions.clear()
        b.definitions.clear()
    return MeasuredPair(
        pair,
        runs=(a.totals(b, prices), b.totals(a, prices)),
        used=(Counter(tool.name for tool in a.tools), Counter(tool.name for tool in b.tools)),
        offered=[a.offered(), b.offered()],
    )


class _Run:
    """A session and its sub-agents."""

    def __init__(self, location: Location) -> None:
        main = load_session(location)
        entries = main.ledger.entries
        if not entries:
            raise CtxtopError(f"{location.path.name} holds no model call.")
        self.sessions = [main]
        self.tools = _tools_used(main)
        # Looking for sub-agents can mean opening every file in the folder, so it needs a sign of them.
        if any(tool.kind is ToolKind.SUBAGENT for tool in self.tools) or not main.agent.folders():
            for subagent in main.reader.subagents():
                self.sessions.append(load_session(subagent.location))
                self.tools += _tools_used(self.sessions[-1])
        self.unrecorded_tokens = entries[0].composition[Category.UNRECORDED_PREFIX]
        self.definitions = {key for entry in entries for block in entry.entered if (key := _key(block))}
        self.definitions |= {(name, 0) for name in main.reader.deferred_tools}

    def offered(self) -> set[str]:
        """An MCP tool that was used was offered, even where the transcript records no definitions."""
        defined = {name for name, _ in self.definitions}
        return defined | {tool.name for tool in self.tools if server_name(tool)}

    def totals(self, other: "_Run", prices: PriceList) -> RunTotals:
        own = self.definitions - other.definitions
        hidden = self.unrecorded_tokens - other.unrecorded_tokens
        if hidden < _PREFIX_NOISE or not other.unrecorded_tokens:
            hidden = 0
        main, *subagents = self.sessions
        own_sizes = _own_sizes(main, own, hidden)
        for subagent in subagents:
            own_sizes += _own_sizes(subagent, own, 0)
        calls = [entry.call for session in self.sessions for entry in session.ledger.entries]
        tools_a_call = [len(call.asks) for call in calls]
        return RunTotals(
            cost=total(prices.session_cost(session) for session in self.sessions if session.ledger.entries),
            input=sum(call.usage.prompt for call in calls),
            output=sum(call.usage.output for call in calls),
            calls=len(calls),
            tool_using_calls=sum(count > 0 for count in tools_a_call),
            parallel_calls=sum(count > 1 for count in tools_a_call),
            own_tokens=sum(own_sizes),
            own_cost=total(
                _cost_of_start(call, size, prices) for call, size in zip(calls, own_sizes, strict=True)
            ),
            own_per_call=own_sizes[0],
        )


def _tools_used(session: Session) -> list[ToolUse]:
    asked = (tool for entry in session.ledger.entries for tool in entry.call.asks)
    return [used for tool in asked for used in tool.inner or (tool,)]


def _key(block: Block) -> _Definition | None:
    if block.tool and block.category is Category.TOOL_DEFINITIONS:
        return block.tool.name, block.size
    return None


def _own_sizes(session: Session, own: set[_Definition], hidden: int) -> list[int]:
    """At each call, the tokens of the definitions that the other arm lacks."""
    entries = session.ledger.entries
    names = sum(
        name_tokens(name, session.model) for name in session.reader.deferred_tools if (name, 0) in own
    )
    sizes = [hidden + names] * len(entries)
    for span in session.ledger.spans() if own else ():
        if _key(span.block) in own:
            for number in span.calls:
                sizes[number - 1] += span.tokens
    return [min(size, entry.prompt_tokens) for size, entry in zip(sizes, entries, strict=True)]


def _cost_of_start(call: Call, tokens: int, prices: PriceList) -> float | None:
    """What a call would have saved without the first tokens of its prompt."""
    whole = prices.rates(call)
    rest = prices.rates(call, call.usage.prompt - tokens)
    return whole.cost(call.usage) - rest.cost(_without(call.usage, tokens)) if whole and rest else None


def _without(usage: Usage, tokens: int) -> Usage:
    """Definitions open the prompt, so they come out of what was read, then of what was written."""
    read = min(tokens, usage.cache_read)
    written = min(tokens - read, usage.cache_write)
    hour = max(0, usage.cache_write_1h - written)
    return Usage(
        usage.prompt - tokens, usage.output, usage.cache_read - read, usage.cache_write - written, hour
    )
