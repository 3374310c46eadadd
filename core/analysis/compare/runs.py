"""Boiling a pair of runs down to a few numbers. This is the part that workers do."""

from collections import Counter
from dataclasses import dataclass

from ctxtop.core.analysis.compare.figures import (
    UnpairedRun,
)
from ctxtop.core.analysis.compare.pairing import RunPair
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import name_tokens
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Block, Call, Category, Location, SubAgent, ToolKind, ToolUse, Usage
from ctxtop.core.session.session import Session, load_session

# Two unrecorded prefixes that differ by less than this are taken to be the same one.
_PREFIX_NOISE = 300

_Definition = tuple[str, int]
"""A tool's name and the length of its definition, which is 0 while it is deferred."""


@dataclass(frozen=True, slots=True)
class RunTotals:
    """Sub-agents included. For a task with several attempts, the mean."""

    cost: float | None
    input: float
    output: float
    calls: float
    tool_using_calls: float
    parallel_calls: float
    own_tokens: float
    """Input that went on definitions which the other arm lacks."""
    own_cost: float | None
    own_per_call: float


@dataclass(frozen=True, slots=True)
class MeasuredPair:
    pair: RunPair
    runs: tuple[RunTotals, RunTotals]
    used: tuple[Counter[str], Counter[str]]
    offered: tuple[frozenset[str], frozenset[str]]
    """An MCP tool that was used was offered, even where the transcript records no definitions."""


def measure_pair(pair: RunPair, prices: PriceList) -> MeasuredPair | list[UnpairedRun]:
    arms = []
    for letter, location in zip("AB", (pair.a, pair.b), strict=True):
        try:
            arms.append(_sessions(location))
        except (CtxtopError, OSError) as error:
            other = UnpairedRun("B", pair.task, str(pair.b), "its partner cannot be used")
            if letter == "B":
                other = UnpairedRun("A", pair.task, str(pair.a), other.why)
            return [UnpairedRun(letter, pair.task, str(location), str(error)), other]
    a, b = arms
    offered = _definitions(a[0]), _definitions(b[0])
    hidden = _unrecorded(b[0]) - _unrecorded(a[0]) if _unrecorded(a[0]) and _unrecorded(b[0]) else 0
    if abs(hidden) < _PREFIX_NOISE:
        hidden = 0
    # Where only one transcript records its definitions, there is nothing to hold them against.
    alike = bool(_unrecorded(a[0])) == bool(_unrecorded(b[0]))
    own = (offered[0] - offered[1], offered[1] - offered[0]) if alike else (set(), set())
    runs = _run(a, own[0], max(0, -hidden), prices), _run(b, own[1], max(0, hidden), prices)
    used = [Counter(tool.name for tool in _tools_used(sessions)) for sessions in arms]
    names = [
        frozenset(name for name, _ in defined if alike)
        | {tool.name for tool in _tools_used(sessions) if _is_extra(tool)}
        for defined, sessions in zip(offered, arms, strict=True)
    ]
    return MeasuredPair(pair, runs, (used[0], used[1]), (names[0], names[1]))


def _sessions(location: Location) -> list[Session]:
    session = load_session(location)
    if not session.ledger.entries:
        raise CtxtopError(f"{location.path.name} holds no model call.")
    return [session, *(load_session(subagent.location) for subagent in _subagents(session))]


def _subagents(session: Session) -> list[SubAgent]:
    """Looking for them can mean opening every file in the folder, so it needs a sign that there are any."""
    has_sign = any(tool.kind is ToolKind.SUBAGENT for tool in _tools_used([session]))
    return session.reader.subagents() if has_sign or not session.agent.folders() else []


def _tools_used(sessions: list[Session]) -> list[ToolUse]:
    asked = (tool for session in sessions for entry in session.ledger.entries for tool in entry.call.asks)
    return [each for tool in asked for each in tool.inner or (tool,)]


def _is_extra(tool: ToolUse) -> bool:
    """Whether it is no tool of the agent's own. context-mode's have no server in an agent without MCP."""
    return bool(tool.server) or tool.name.startswith("ctx_")


def _unrecorded(session: Session) -> int:
    return session.ledger.entries[0].composition[Category.UNRECORDED_PREFIX]


def _key(block: Block) -> _Definition | None:
    return (
        (block.tool.name, block.size) if block.tool and block.category is Category.TOOL_DEFINITIONS else None
    )


def _definitions(session: Session) -> set[_Definition]:
    ledger = session.ledger
    blocks = (block for entry in ledger.entries for block in entry.entered)
    return {key for key in map(_key, blocks) if key} | {(name, 0) for name in session.reader.deferred_tools}


def _run(sessions: list[Session], own: set[_Definition], hidden: int, prices: PriceList) -> RunTotals:
    calls = [entry.call for session in sessions for entry in session.ledger.entries]
    own_sizes = [
        min(tokens, entry.prompt_tokens)
        for session in sessions
        for tokens, entry in zip(
            _own_sizes(session, own, hidden if session is sessions[0] else 0),
            session.ledger.entries,
            strict=True,
        )
    ]
    tools_a_call = [len(call.asks) for call in calls]
    return RunTotals(
        cost=total([prices.session_cost(session) for session in sessions if session.ledger.entries]),
        input=sum(call.usage.prompt for call in calls),
        output=sum(call.usage.output for call in calls),
        calls=len(calls),
        tool_using_calls=sum(count > 0 for count in tools_a_call),
        parallel_calls=sum(count > 1 for count in tools_a_call),
        own_tokens=sum(own_sizes),
        own_cost=total(
            [_cost_of_start(call, tokens, prices) for call, tokens in zip(calls, own_sizes, strict=True)]
        ),
        own_per_call=own_sizes[0],
    )


def _own_sizes(session: Session, own: set[_Definition], hidden: int) -> list[int]:
    """At each call, the tokens of the definitions that the other arm lacks."""
    deferred = (name for name in session.reader.deferred_tools if (name, 0) in own)
    sizes = [hidden + sum(name_tokens(name, session.model) for name in deferred)] * len(
        session.ledger.entries
    )
    for span in session.ledger.spans() if own else ():
        if _key(span.block) in own:
            for number in span.calls:
                sizes[number - 1] += span.tokens
    return sizes


def _cost_of_start(call: Call, tokens: int, prices: PriceList) -> float | None:
    """What a call would have saved without the first tokens of its prompt."""
    whole, rest = prices.rates(call), prices.rates(call, call.usage.prompt - tokens)
    return whole.cost(call.usage) - rest.cost(_without(call.usage, tokens)) if whole and rest else None


def _without(usage: Usage, tokens: int) -> Usage:
    """Definitions open the prompt, so they come out of what was read, then of what was written."""
    read = min(tokens, usage.cache_read)
    written = min(tokens - read, usage.cache_write)
    hour = max(0, usage.cache_write_1h - written)
    return Usage(
        usage.prompt - tokens, usage.output, usage.cache_read - read, usage.cache_write - written, hour
    )
