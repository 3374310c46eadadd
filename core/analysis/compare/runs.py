"""Boiling a pair of runs down to a few numbers. This is the part that workers do."""

import re
from collections import Counter
from dataclasses import dataclass

from ctxtop.core.analysis.compare.pairing import Pair, Unpaired
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import name_tokens
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Block, Category, Location, Usage
from ctxtop.core.session.session import Session, load_session

# Two unrecorded prefixes that differ by less than this are taken to be the same one.
_PREFIX_NOISE = 300
_MAY_DELEGATE = re.compile("agent|task|workflow", re.IGNORECASE)

_Definition = tuple[str, int]
"""A tool's name and the length of its definition, which is 0 while it is deferred."""


@dataclass(frozen=True, slots=True)
class Run:
    """Sub-agents included."""

    cost: float | None
    input: int
    output: int
    calls: int
    tool_using_calls: int
    parallel_calls: int
    own_tokens: int
    """Input that went on definitions which the other arm lacks."""
    own_cost: float | None
    own_per_call: int


@dataclass(frozen=True, slots=True)
class Measured:
    task: str
    runs: tuple[Run, Run]
    used: tuple[Counter[str], Counter[str]]
    offered: tuple[frozenset[str], frozenset[str]]


def measure_pair(pair: Pair, prices: PriceList) -> Measured | list[Unpaired]:
    arms = []
    for letter, location in zip("AB", (pair.a, pair.b), strict=True):
        try:
            arms.append(_sessions(location))
        except (CtxtopError, OSError) as error:
            other = Unpaired("B", pair.task, str(pair.b), "its partner cannot be used")
            if letter == "B":
                other = Unpaired("A", pair.task, str(pair.a), other.why)
            return [Unpaired(letter, pair.task, str(location), str(error)), other]
    a, b = arms
    offered = _definitions(a[0]), _definitions(b[0])
    hidden = _unrecorded(b[0]) - _unrecorded(a[0]) if _unrecorded(a[0]) and _unrecorded(b[0]) else 0
    if abs(hidden) < _PREFIX_NOISE:
        hidden = 0
    # Where only one transcript records its definitions, there is nothing to hold them against.
    alike = bool(_unrecorded(a[0])) == bool(_unrecorded(b[0]))
    own = (offered[0] - offered[1], offered[1] - offered[0]) if alike else (set(), set())
    (run_a, used_a), (run_b, used_b) = (
        _run(a, own[0], max(0, -hidden), prices),
        _run(b, own[1], max(0, hidden), prices),
    )
    names = [frozenset(name for name, _ in each if alike) for each in offered]
    return Measured(pair.task, (run_a, run_b), (used_a, used_b), (names[0], names[1]))


def _sessions(location: Location) -> list[Session]:
    session = load_session(location)
    if not session.ledger.entries:
        raise CtxtopError(f"{location.path.name} holds no model call.")
    # Looking for sub-agents can mean opening every file in the folder.
    names = {block.tool.name for call in session.reader.calls for block in call.reply if block.tool}
    delegated = session.reader.subagents() if any(map(_MAY_DELEGATE.search, names)) else []
    return [session, *(load_session(subagent.location) for subagent in delegated)]


def _unrecorded(session: Session) -> int:
    return session.ledger.entries[0].composition[Category.UNRECORDED_PREFIX]


def _key(block: Block) -> _Definition | None:
    return (
        (block.tool.name, block.size) if block.tool and block.category is Category.TOOL_DEFINITIONS else None
    )


def _definitions(session: Session) -> set[_Definition]:
    ledger = session.ledger
    blocks = [*ledger.window(1), *(block for entry in ledger.entries[1:] for block in entry.entered)]
    return {key for key in map(_key, blocks) if key} | {(name, 0) for name in session.reader.deferred_tools}


def _run(
    sessions: list[Session], own: set[_Definition], hidden: int, prices: PriceList
) -> tuple[Run, Counter[str]]:
    used = Counter[str]()
    costs, own_costs, own_sizes, tools_a_call = [], [], [], []
    for session in sessions:
        deferred = session.reader.deferred_tools
        fixed = sum(name_tokens(name, session.model) for name in deferred if (name, 0) in own)
        fixed += hidden if session is sessions[0] else 0
        held: dict[Block, int] = {}
        for entry in session.ledger.entries:
            if own:
                for block in entry.left:
                    held.pop(block, None)
                sizes = session.ledger.window(1) if entry.number == 1 else entry.resized | entry.entered
                held |= {block: tokens for block, tokens in sizes.items() if _key(block) in own}
            call = entry.call
            tokens = min(fixed + sum(held.values()), call.usage.prompt)
            cost = prices.cost(call)
            without = prices.rates(call, call.usage.prompt - tokens)
            costs.append(cost)
            own_costs.append(without and (cost or 0) - without.cost(_without(call.usage, tokens)))
            own_sizes.append(tokens)
            tools = [b.tool.name for b in call.reply if b.tool and b.category is Category.TOOL_CALLS]
            tools_a_call.append(len(tools))
            used.update(tools)
    usages = [entry.call.usage for session in sessions for entry in session.ledger.entries]
    run = Run(
        total(costs),
        sum(usage.prompt for usage in usages),
        sum(usage.output for usage in usages),
        len(usages),
        sum(count > 0 for count in tools_a_call),
        sum(count > 1 for count in tools_a_call),
        sum(own_sizes),
        total(own_costs),
        own_sizes[0],
    )
    return run, used


def _without(usage: Usage, tokens: int) -> Usage:
    """Definitions open the prompt, so they come out of what was read, then of what was written."""
    read = min(tokens, usage.cache_read)
    written = min(tokens - read, usage.cache_write)
    hour = max(0, usage.cache_write_1h - written)
    return Usage(
        usage.prompt - tokens, usage.output, usage.cache_read - read, usage.cache_write - written, hour
    )
