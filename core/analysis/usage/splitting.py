"""Splitting every request of a session among its causes, so that they add up to what it cost.

A call that only polls, or that writes a summary, goes to that cause whole. In any other:

- what a cache miss cost over a hit goes to the miss;
- each block that is new pays for being written to the cache;
- every block in the window pays for being carried;
- the reply's blocks pay for the output.
"""

import bisect
from collections import defaultdict
from datetime import date
from operator import attrgetter

import msgspec

from ctxtop.core.analysis.call_patterns import delegates, polled_with
from ctxtop.core.analysis.costs.cache import CacheMiss, find_misses
from ctxtop.core.analysis.costs.compactions import unrecorded_summaries
from ctxtop.core.analysis.costs.prices import PriceList, Rates
from ctxtop.core.analysis.usage.bills import Bill, Details, NamePlace, Part, Request, Slice
from ctxtop.core.analysis.usage.names import hidden, place_of
from ctxtop.core.model.causes import SERVER_MARK, Cause, CauseKind
from ctxtop.core.model.quota import QuotaReading
from ctxtop.core.model.records import (
    PREFIX_CATEGORIES,
    THINKING,
    TOOL_CALLS,
    Address,
    Block,
    Category,
    Charge,
    parse_time,
)
from ctxtop.core.model.subcommands import command_names
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session

_COMPACTION: Cause = (CauseKind.COMPACTION, "")
_THINKING: Cause = (CauseKind.THINKING, "")
_REPLIES: Cause = (CauseKind.MESSAGES, "replies")
_BY_CATEGORY: dict[Category, Cause] = {
    **dict.fromkeys(PREFIX_CATEGORIES, (CauseKind.PREFIX, "")),
    Category.INSTRUCTIONS: (CauseKind.INSTRUCTIONS, ""),
    Category.SUMMARY: _COMPACTION,
    Category.USER: (CauseKind.MESSAGES, "prompts"),
    Category.IMAGES: (CauseKind.MESSAGES, "prompts"),
    Category.ASSISTANT: _REPLIES,
    Category.THINKING: _THINKING,
    Category.TOOL_CALLS: (CauseKind.RESULTS, ""),
    Category.TOOL_RESULTS: (CauseKind.RESULTS, ""),
    Category.UNEXPLAINED: (CauseKind.OTHER, "unexplained"),
}
_BY_PURPOSE: dict[str, Cause] = {
    "summary": _COMPACTION,
    "subagent": (CauseKind.SUBAGENTS, ""),
}
_STANDING = (*PREFIX_CATEGORIES, Category.INSTRUCTIONS)
_BYTES_PER_TOKEN = 4
# A name is shown only if it is dear, and then it is at least this much of some session.
_LEAST_PLACED_SHARE = 0.005
_FIRST_CALL = attrgetter("first_call")


def bill_of(session: Session, prices: PriceList, *, finds_subagents: bool = False) -> Bill:
    """Without `finds_subagents` it lists only those in its own file, since looking for others is slow."""
    reader = session.reader
    splitter = _Splitter(session, prices)
    splitter.split()
    requests = splitter.requests
    prompt_times = [_unix_time(prompt.timestamp) or 0.0 for prompt in splitter.prompts]
    details = Details(requests, prompt_times, splitter.name_places())
    times = [request.time for request in requests]
    subagents = []
    if any(delegates(entry.call) for entry in session.ledger.entries):
        subagents = reader.subagents() if finds_subagents else reader.inline_subagents()
    return Bill(
        path=str(session.location.path),
        thread=session.location.thread,
        agent=session.agent.name,
        id=reader.id,
        parent_id=reader.parent_id,
        cwd=reader.cwd,
        first_time=min(times, default=0.0),
        last_time=max(times, default=0.0),
        slices=splitter.slices,
        identities=[request.identity for request in requests],
        readings=_without_middles(reader.quota_readings),
        subagents=[subagent.location for subagent in subagents],
        packed_details=msgspec.msgpack.encode(details),
    )


def hidden_names(session: Session) -> dict[str, str]:
    """Each file and command that the session's bill may name, by its digest."""
    causes = _Causes(session)
    for entry in session.ledger.entries:
        for block in (*entry.entered, *entry.call.reply):
            causes.of(block)
    return {digest: name for digest, ((_, name), _) in causes.named.items()}


def _unix_time(timestamp: str) -> float | None:
    moment = parse_time(timestamp)
    is_plausible = moment is not None and 2000 < moment.year < 3000
    return moment.timestamp() if moment and is_plausible else None


def _without_middles(readings: list[QuotaReading]) -> list[QuotaReading]:
    """Of the readings at which a meter stood still, only the first and the last say anything."""
    series = defaultdict[tuple[str, int], list[QuotaReading]](list)
    for reading in readings:
        kept = series[reading.limit, reading.window_minutes]
        state = (reading.used_percent, reading.resets_at)
        if len(kept) > 1 and all((old.used_percent, old.resets_at) == state for old in kept[-2:]):
            kept.pop()
        kept.append(reading)
    return [reading for kept in series.values() for reading in kept]


class _Causes:
    """Which cause each block is put down to."""

    def __init__(self, session: Session) -> None:
        self.named: dict[str, tuple[Cause, Address | None]] = {}
        """By its digest, each hidden name with the record that first had it."""
        self._folder = session.reader.cwd.replace("\\", "/").rstrip("/") + "/"
        replies = (block for entry in session.ledger.entries for block in entry.call.reply)
        self._commands = command_names(block.tool for block in replies if block.tool)
        self._of_tool: dict[ToolUse, Cause] = {}

    def of(self, block: Block) -> Cause:
        tool = block.tool
        if tool and block.category is Category.TOOL_DEFINITIONS:
            return CauseKind.PREFIX, tool.server
        if tool:
            if (cause := self._of_tool.get(tool)) is None:
                cause = self._of_tool[tool] = self._of_use(tool, block.address)
            return cause
        if (origin := block.provenance) and origin.kind == "server":
            return CauseKind.PREFIX, origin.names[0] if len(origin.names) == 1 else ""
        return (CauseKind.INSTRUCTIONS, origin.kind) if origin else _BY_CATEGORY[block.category]

    def _of_use(self, tool: ToolUse, record: Address | None) -> Cause:
        if tool.inner:
            causes = {self._of_use(use, record) for use in tool.inner}
            kinds = {kind for kind, _ in causes}
            if len(causes) == 1:
                return causes.pop()
            return kinds.pop() if len(kinds) == 1 else CauseKind.RESULTS, ""
        if tool.kind is ToolKind.SUBAGENT:
            return CauseKind.SUBAGENTS, "reports"
        if tool.kind is ToolKind.EDIT:
            return CauseKind.EDITS, ""
        if tool.reads:
            paths = {read.path for read in tool.files_read}
            if len(paths) > 1:
                return CauseKind.FILES, ""
            return self._hide((CauseKind.FILES, paths.pop().removeprefix(self._folder)), record)
        if tool.command and (program := self._commands.get(tool.command) or tool.program):
            return self._hide((CauseKind.RESULTS, program), record)
        if tool.server:
            return CauseKind.RESULTS, f"{tool.server}{SERVER_MARK}"
        if tool.kind in (ToolKind.OTHER, ToolKind.MCP):  # It may be named after a server or a project.
            return self._hide((CauseKind.RESULTS, tool.name), record)
        return CauseKind.RESULTS, tool.name

    def _hide(self, cause: Cause, record: Address | None) -> Cause:
        kind, name = cause
        digest = hidden(name)
        self.named.setdefault(digest, (cause, record))
        return kind, digest


class _Holding(msgspec.Struct, gc=False):
    """One cause's tokens in the window."""

    tokens: int = 0
    paid_through: float = 0.0
    """The running price of carrying a token, when the cause was last charged for it."""
    largest: int = 0
    """The tokens of its largest block, which came in at `call`."""
    call: int = 0


class _Splitter:
    """Walks the calls once. Carrying is settled only when a cause's tokens change or a slice ends."""

    def __init__(self, session: Session, prices: PriceList) -> None:
        self.slices: list[Slice] = []
        self.requests: list[Request] = []
        self.causes = _Causes(session)
        self.prompts = [prompt for prompt in session.reader.prompts if not prompt.inherited]
        self._session = session
        self._prices = prices
        self._compacted_before = {compaction.before_call for compaction in session.reader.compactions}
        self._places: dict[tuple[date, str], int] = {}
        self._parts: list[dict[Cause, Part]] = []
        """For each slice."""
        self._dearest: dict[tuple[int, Cause], float] = {}
        self._place = 0
        self._time = 0.0
        self._window: dict[Block, tuple[Cause, int]] = {}
        self._holdings = defaultdict[Cause, _Holding](_Holding)
        self._tokens_by_kind = defaultdict[CauseKind, int](int)
        self._carrying_price = 0.0
        """What one token would have cost if every call so far had carried it."""

    def split(self) -> None:
        session = self._session
        entries = session.ledger.entries
        known_times = filter(None, (_unix_time(entry.call.timestamp) for entry in entries))
        self._time = next(known_times, 0.0) or session.location.path.stat().st_mtime
        misses = {miss.call: miss for miss in find_misses(session, len(entries), self._prices)}
        for entry in entries:
            self._take_call(entry, misses.get(entry.number))
        self._settle_all()
        for charge in session.reader.side_charges:
            self._take_charge(charge, charge.identity, charge.after_call)
        for charge in unrecorded_summaries(session):
            last_identity = entries[charge.after_call - 1].call.identity
            self._take_charge(charge, -last_identity, charge.after_call, is_estimate=True)
        for whole, parts in zip(self.slices, self._parts, strict=True):
            whole.parts = [part for part in parts.values() if part.usd > 0]

    def name_places(self) -> dict[str, NamePlace]:
        costs = defaultdict[str, float](float)
        for whole in self.slices:
            for part in whole.parts:
                costs[part.name] += part.usd
        least = _LEAST_PLACED_SHARE * sum(costs.values())
        location = self._session.location
        if location.path.suffix != ".jsonl":
            return {}
        with open(location.path, "rb", buffering=0) as transcript:
            return {
                digest: place_of(cause, record, transcript)
                for digest, (cause, record) in self.causes.named.items()
                if record and costs[digest] > least
            }

    def _take_call(self, entry: Entry, miss: CacheMiss | None) -> None:
        call = entry.call
        identity = call.identity
        charges = call.charges
        own = _own_charge(charges)
        request = self._start_request(own, identity, entry.number)
        request.prompt_tokens = max(1, call.usage.prompt)
        request.standing_tokens = sum(entry.composition[category] for category in _STANDING)
        self.slices[self._place].calls += 1
        self._move_window(entry)
        if entry.number + 1 in self._compacted_before:
            self._part(_COMPACTION).count += 1
        if request.usd:
            self._split_call(entry, miss, request, request.usd)
        for place, charge in enumerate(charges, 1):
            if charge is not own:
                self._take_charge(charge, identity ^ place, entry.number)

    def _split_call(self, entry: Entry, miss: CacheMiss | None, request: Request, usd: float) -> None:
        call = entry.call
        rates = self._prices.rates(call)
        if call.purpose == "summary":
            self._pay_for_event(request, _COMPACTION, usd, count=0)
        elif tool := polled_with(call):
            self._pay_for_event(request, (CauseKind.POLLING, tool), usd)
        elif rates is None or not 0 < rates.cost(call.usage) <= usd * (1 + 1e-9):
            self._pay_for_event(request, (CauseKind.OTHER, "recorded"), usd)
        else:
            self._split_prompt(entry, miss, rates, request)
            self._split_output(entry, rates, request)
            if (fees := usd - rates.cost(call.usage)) > 1e-9:
                self._pay_for_event(request, (CauseKind.OTHER, "fees"), fees)

    def _split_prompt(self, entry: Entry, miss: CacheMiss | None, rates: Rates, request: Request) -> None:
        usage = entry.call.usage
        unpaid = rates.prompt_cost(usage)
        premium = max(0.0, rates.fresh(usage) - rates.cache_read)
        uncached = max(0, usage.prompt - usage.cache_read)
        if miss:
            uncached -= miss.tokens
            unpaid -= miss.tokens * premium
            cause = _cause_of_miss(miss)
            self._pay_for_event(request, cause, miss.tokens * premium, count=cause != _COMPACTION)
        # A new session may find its prefix in the cache already, so that comes last.
        for block in sorted(entry.entered, key=_is_prefix) if uncached else ():
            cause, tokens = self._window[block]
            written = min(tokens, uncached)
            uncached -= written
            unpaid -= written * premium
            self._pay(request, cause, written * premium)
        held = sum(self._tokens_by_kind.values())
        if not held:
            self._pay(request, _BY_CATEGORY[Category.UNEXPLAINED], unpaid)
            return
        price = unpaid / held
        self._carrying_price += price
        by_kind = request.by_kind
        for kind, tokens in self._tokens_by_kind.items():
            if tokens:
                by_kind[kind] = by_kind.get(kind, 0.0) + tokens * price

    def _split_output(self, entry: Entry, rates: Rates, request: Request) -> None:
        """What the reply's visible blocks do not account for is thinking, if the call did any."""
        call = entry.call
        entries = self._session.ledger.entries
        measured = entries[entry.number].entered if entry.number < len(entries) else {}
        written = [
            (self.causes.of(block), measured.get(block) or block.size // _BYTES_PER_TOKEN + 1)
            for block in call.reply
            if block.category is TOOL_CALLS or block.category is Category.ASSISTANT
        ]
        tokens = sum(size for _, size in written)
        has_thought = call.usage.discarded or any(block.category is THINKING for block in call.reply)
        if call.usage.output > tokens and (has_thought or not written):
            written.append((_THINKING if has_thought else _REPLIES, call.usage.output - tokens))
            tokens = call.usage.output
        for cause, size in written:
            part = self._pay(request, cause, call.usage.output * rates.output * size / tokens)
            part.count += 1
            part.call = part.call or entry.number

    def _take_charge(self, charge: Charge, identity: int, call: int, *, is_estimate: bool = False) -> None:
        request = self._start_request(charge, identity, call)
        request.is_estimate = is_estimate
        if request.usd:
            cause = _BY_PURPOSE.get(charge.purpose) or (CauseKind.OTHER, charge.purpose)
            self._pay_for_event(request, cause, request.usd, count=cause != _COMPACTION)
            self.slices[self._place].estimated_usd += request.usd if is_estimate else 0

    def _start_request(self, charge: Charge, identity: int, call: int) -> Request:
        """One with no time of its own is taken to follow the one before at once."""
        self._time = _unix_time(charge.timestamp) or self._time
        self._enter_slice(date.fromtimestamp(self._time), charge.model)
        usd = self._prices.charge_cost(charge)
        prompt = bisect.bisect_right(self.prompts, call, key=_FIRST_CALL)
        request = Request(identity, self._time, self._place, call, prompt, usd, {})
        self.requests.append(request)
        whole = self.slices[self._place]
        whole.usd += usd or 0
        whole.unpriced_calls += usd is None
        return request

    def _enter_slice(self, day: date, model: str) -> None:
        place = self._places.get((day, model))
        if place == self._place:
            return
        self._settle_all()
        if place is None:
            place = self._places[day, model] = len(self.slices)
            self.slices.append(Slice(day, model, []))
            self._parts.append({})
        self._place = place

    def _move_window(self, entry: Entry) -> None:
        window = self._window
        for block in entry.left:
            cause, tokens = window.pop(block)
            self._change_holding(cause, -tokens)
        for block, tokens in entry.resized.items():
            cause, before = window[block]
            window[block] = cause, tokens
            self._change_holding(cause, tokens - before)
        for block, tokens in entry.entered.items():
            cause = self.causes.of(block)
            window[block] = cause, tokens
            holding = self._change_holding(cause, tokens)
            if tokens > holding.largest:
                holding.largest = tokens
                holding.call = entry.number

    def _change_holding(self, cause: Cause, tokens: int) -> _Holding:
        holding = self._holdings[cause]
        self._settle(cause, holding)
        holding.tokens += tokens
        self._tokens_by_kind[cause[0]] += tokens
        if not holding.tokens:
            holding.largest = 0
        return holding

    def _settle(self, cause: Cause, holding: _Holding) -> None:
        if owed := holding.tokens * (self._carrying_price - holding.paid_through):
            part = self._part(cause)
            part.usd += owed
            self._blame(cause, part, holding.call, holding.largest)
        holding.paid_through = self._carrying_price

    def _settle_all(self) -> None:
        for cause, holding in self._holdings.items():
            self._settle(cause, holding)

    def _part(self, cause: Cause) -> Part:
        parts = self._parts[self._place]
        if (part := parts.get(cause)) is None:
            part = parts[cause] = Part(*cause)
        return part

    def _pay(self, request: Request, cause: Cause, usd: float) -> Part:
        part = self._part(cause)
        part.usd += usd
        request.by_kind[cause[0]] = request.by_kind.get(cause[0], 0.0) + usd
        return part

    def _pay_for_event(self, request: Request, cause: Cause, usd: float, count: int = 1) -> None:
        part = self._pay(request, cause, usd)
        part.count += count
        self._blame(cause, part, request.call, usd)

    def _blame(self, cause: Cause, part: Part, call: int, weight: float) -> None:
        """Keeps the call with the greatest weight: a block's tokens, or an event's dollars."""
        if weight > self._dearest.get((self._place, cause), 0):
            self._dearest[self._place, cause] = weight
            part.call = call


def _own_charge(charges: tuple[Charge, ...]) -> Charge:
    """The request whose prompt the window held."""
    return next((charge for charge in reversed(charges) if charge.purpose == "work"), charges[-1])


def _is_prefix(block: Block) -> bool:
    return block.category in PREFIX_CATEGORIES


def _cause_of_miss(miss: CacheMiss) -> Cause:
    match miss.diagnosis.cause:
        case "compaction":
            return _COMPACTION
        case "expiry":
            return CauseKind.COLD_CACHE, ""
        case reason:
            return CauseKind.CACHE_MISS, reason
