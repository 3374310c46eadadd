"""Logs of raw requests to Anthropic and OpenAI, which hold every byte that the model was sent."""

from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from ctxtop.core.agents.prompt_text import NOT_TYPED
from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.agents.reading.document import DocumentFollower, read_document
from ctxtop.core.agents.reading.jsonl import MALFORMED, decode_leniently
from ctxtop.core.agents.reading.opening import is_json_lines
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.agents.registry import agents
from ctxtop.core.agents.request_log.exchanges import (
    LISTS,
    Exchange,
    ProviderReply,
    RequestBody,
    StoredBlob,
    holds_exchanges,
    reply_of,
)
from ctxtop.core.agents.request_log.items import (
    HiddenText,
    RequestItemReader,
    as_sent,
    asks_for_summary,
    found_by_provider,
    is_hosted,
)
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.fitting import estimate_for, share_out
from ctxtop.core.model.listing import Location, SubAgent
from ctxtop.core.model.records import (
    Address,
    Block,
    Call,
    Category,
    Compaction,
    Pointer,
    Prefix,
    Prompt,
    Step,
    Usage,
)
from ctxtop.core.model.tokens.families import family_of, forgets_thinking

# Sorting a log's requests into conversations: the main one, sub-agents, and errands such as titles.

# Models repeat short remarks, so only longer ones tell conversations apart.
_TELLING_BYTES = 80


class Thread(Struct, eq=False):
    name: str
    title: str
    is_delegated: bool
    """Its first message is the argument of a tool call in another conversation."""
    calls: list[Call] = []
    compactions: list[Compaction] = []
    tip: Step = field(default_factory=lambda: Step(None, []))
    window: dict[Block, int] = {}
    """What the tip holds, with our own count of each block."""
    counted: int = 0
    fresh_thinking: set[Block] = set()
    stale_thinking: int = 0
    """Tokens of thinking from before the person last wrote. Clients send it; some models never see it."""
    dropped: set[Block] = set()
    repeats: Counter[Block] = field(default_factory=Counter)
    opening: list[Block] = []
    """The system prompt and tools that came as input, which a chained request does not repeat."""
    summarised: bool = False
    has_tools: bool = False
    spent: int = 0
    gaps: int = 0
    prompts: list[Prompt] = []
    typed: set[Block] = set()
    """The blocks of those prompts."""

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return bool(self.calls) and not self.is_delegated, self.has_tools, self.spent

    @property
    def last_work(self) -> Call | None:
        """The latest call that wrote no summary."""
        return next((call for call in reversed(self.calls) if call.purpose == "work"), None)

    def note_compaction(self, summary: Block | None, automatic: bool | None) -> None:
        before = self.last_work.usage.prompt if self.last_work else 0
        self.compactions.append(Compaction(len(self.calls) + 1, automatic, before, summary, self.tip))

    def extend(self, arrivals: dict[Block, int], dropped: tuple[Block, ...] = ()) -> None:
        for block in dropped:
            tokens = self.window.pop(block)
            self.counted -= tokens
            if block.category is Category.THINKING and block not in self.fresh_thinking:
                self.stale_thinking -= tokens
            self.fresh_thinking.discard(block)
        self.window |= arrivals
        self.counted += sum(arrivals.values())
        self.dropped.update(dropped)
        for block in arrivals:
            if block.category is Category.THINKING:
                self.fresh_thinking.add(block)
            elif block.category is Category.USER:
                self.stale_thinking += sum(self.window[thought] for thought in self.fresh_thinking)
                self.fresh_thinking.clear()
        self.tip = self.tip.next(dropped)
        self.tip.blocks += arrivals

    def note_prompts(self, arrivals: Iterable[Block], timestamp: str) -> None:
        """Each new message of the person's is a prompt, however many blocks it has."""
        in_message = False
        for block in arrivals:
            if block.category is Category.USER and block not in self.typed and block.name != NOT_TYPED:
                self.typed.add(block)
                if not in_message:
                    self.prompts.append(Prompt(block, timestamp, len(self.calls) + 1))
                in_message = True
            elif block.category not in (Category.INSTRUCTIONS, Category.IMAGES):
                in_message = False

    def restart(self, window: dict[Block, int]) -> None:
        self.window = {}
        self.dropped = set()
        self.fresh_thinking = set()
        self.counted = self.stale_thinking = 0
        self.extend(window)
        self.tip = Step(None, list(window))


class Threads:
    def __init__(self) -> None:
        self.all: list[Thread] = []
        self._by_mark: dict[Hashable, Thread] = {}
        self._last_working: Thread | None = None

    def find(
        self, scope: Hashable, system: Hashable, blocks: list[Block], summarising: bool
    ) -> Thread | None:
        """The conversation that a request continues. Requests in different scopes never share one."""
        said = (block for block in reversed(blocks) if _is_telling(block))
        if found := next(filter(None, (self._by_mark.get((scope, block)) for block in said)), None):
            return found
        first = first_message(blocks)
        if found := self._by_mark.get((scope, system, first)):
            return found
        if summarising:  # Some agents ask with a system prompt of its own and the history rewritten.
            return self._last_working
        alike = self._by_mark.get((scope, system, "latest"))
        if any(block.category is Category.SUMMARY for block in blocks):
            last = self._last_working
            return alike or (last if last and last.summarised else None)
        if alike and alike.summarised:
            return alike
        answered = any(block.category in (Category.ASSISTANT, Category.TOOL_CALLS) for block in blocks)
        return self._by_mark.get((scope, "answered", first)) if answered else None

    def start(self, title: str, is_delegated: bool) -> Thread:
        self.all.append(Thread(str(len(self.all) + 1), title, is_delegated))
        return self.all[-1]

    def note_request(self, thread: Thread, scope: Hashable, system: Hashable, blocks: list[Block]) -> None:
        first = first_message(blocks)
        for mark in ((scope, system, first), (scope, system, "latest"), (scope, "answered", first)):
            self._by_mark[mark] = thread
        if thread.has_tools:
            self._last_working = thread

    def note_said(self, thread: Thread, scope: Hashable, blocks: list[Block]) -> None:
        self._by_mark.update({(scope, block): thread for block in blocks if _is_telling(block)})


def first_message(blocks: list[Block]) -> Block | None:
    """The first that a person wrote or, failing that, the last that came before any reply."""
    first = None
    for block in blocks:
        if block.category in (Category.USER, Category.SUMMARY):
            return block
        if block.category in (Category.ASSISTANT, Category.THINKING, Category.TOOL_CALLS):
            break
        first = block
    return first


def _is_telling(block: Block) -> bool:
    return block.category is Category.TOOL_CALLS or (
        block.category is Category.ASSISTANT and block.size > _TELLING_BYTES
    )


# Reading the requests.

_BLOB_MARK = "__claude_tap_blob_ref__"
# Claude Code asks what the person might type next with the whole conversation, which does not keep it.
_SUGGESTION = "[SUGGESTION MODE"

_SEALED = (Category.THINKING, Category.SUMMARY)


class _RequestBlocks(NamedTuple):
    prefix: list[Block]
    opening: list[Block]
    blocks: list[Block]
    summarising: bool


class RequestLogReader(RequestItemReader):
    agent = "raw"
    title = "API request log"
    decoder = msgspec.json.Decoder(Exchange, strict=False)
    can_skip_middle = False  # Which conversation is the main one shows only in the whole log.

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        if not is_json_lines(location.path) and holds_exchanges(read_document(location.path)):
            self._lines = DocumentFollower(location.path, *LISTS)
        self.id = Path(str(location)).name
        self._threads = Threads()
        self._shown: Thread | None = None
        self._blobs: dict[str, StoredBlob] = {}
        self._decoded: dict[tuple[str, int], list[Block]] = {}
        """The blocks of each item by the hash of its bytes, which spares decoding it on every request."""
        self._copies: dict[tuple[Block, int], Block] = {}
        self._thinking_tokens: dict[Block, int] = {}
        self._responses: dict[str, tuple[Thread, Step]] = {}
        self._warm_ups: dict[str, _RequestBlocks] = {}
        self._hidden = HiddenText()
        self._loaded: tuple[Address, Any] | None = None

    def origin(self, model: str) -> Origin:
        """The client is known by how its system prompt starts."""
        starts = [block.name.lstrip() for block in self.prefix.blocks if not block.tool]
        known = (
            agent.name
            for agent in agents()
            if any(start.startswith(agent.prompt_openings) for start in starts)
        )
        return msgspec.structs.replace(super().origin(model), client=next(known, ""))

    def subagents(self) -> list[SubAgent]:
        """Every other conversation in the log."""
        return [
            SubAgent(Location(self.location.path, thread.name), thread.title)
            for thread in self._threads.all
            if thread is not self._shown and thread.calls and not self.location.thread
        ]

    def load(self, address: Address) -> Any:
        """Only what the model read and wrote. The rest of a record can hold credentials."""
        loaded = self._loaded
        if loaded is None or loaded[0] != address:
            exchange: Exchange = self._record_at(address, self.decoder)
            exchange = exchange.record or exchange
            body = exchange.request_body() or RequestBody()
            record = {
                "system": self._value(body.system or body.instructions),
                "tools": as_sent(self._value(body.tools)),
                "input": [as_sent(self._item(raw)) for raw in _input_of(body)],
                "output": as_sent(reply_of(exchange).items),
            }
            loaded = self._loaded = address, record
        return loaded[1]

    def advance(self) -> bool:
        advanced = super().advance()
        threads = self._threads.all
        name = self.location.thread
        if name:
            shown = next((thread for thread in threads if thread.name == name), None)
            if shown is None and not advanced:
                raise CtxtopError(f"{self.location.path} has no conversation {name}.")
        else:
            shown = max(threads, key=lambda thread: thread.rank, default=None) if advanced else self._shown
        if shown:
            self.amendments += shown is not self._shown
            self._shown = shown
            self.calls = shown.calls
            self.compactions = shown.compactions
            self.tip = shown.tip
            self.gaps = shown.gaps
            self.prompts = shown.prompts
            if shown.calls:
                self.model = shown.calls[-1].model
                self.last_record = shown.calls[-1].timestamp
                self.prefix = (shown.last_work or shown.calls[-1]).prefix
        return advanced

    def _take(self, exchange: Exchange) -> None:
        exchange = exchange.record or exchange
        if isinstance(self._lines, DocumentFollower) and self._lines.is_header(self._address):
            self._blobs = exchange.blobs or {}
        elif not exchange.request and not exchange.body:
            self.skipped["untyped"] += 1
        body = exchange.request_body() if exchange.is_model_call else None
        if body is None or (body.messages is None and body.input is None):
            if body and body.contents:
                self.skipped["Gemini request"] += 1
            return
        reply = reply_of(exchange)
        if reply.failed and body.generate is not False:
            return
        self.model = body.model or reply.model
        request = self._request(body, exchange.asks_for_compaction)
        if body.generate is False:
            self._warm_ups[reply.id] = request
        else:
            self._take_call(body, request, reply, exchange.time)

    # From a request to blocks.

    def _request(self, body: RequestBody, summarising: bool) -> _RequestBlocks:
        system = body.system or body.instructions
        prefix = self._cached("system", system, ("system",)) + self._cached("tools", body.tools, ("tools",))
        items = _input_of(body)
        opening: list[Block] = []
        blocks: list[Block] = []
        opens = not body.previous_response_id or body.previous_response_id in self._warm_ups
        has_system = any(block.category is Category.SYSTEM for block in prefix)
        for index, raw in enumerate(items):
            found = self._cached("opening" if opens and not has_system else "item", raw, ("input", index))
            opens = opens and all(b.category in (Category.SYSTEM, Category.TOOL_DEFINITIONS) for b in found)
            has_system = has_system or (opens and any(b.category is Category.SYSTEM for b in found))
            (opening if opens else blocks).extend(found)
        if warm_up := self._warm_ups.get(body.previous_response_id or "?"):
            opening = warm_up.opening + opening
            blocks = warm_up.blocks + blocks
        summarising |= bool(items) and len(items[-1]) < 200 and b'"compaction_trigger"' in bytes(items[-1])
        asking = [block for block in (*prefix, *opening) if not block.tool]
        for block in reversed(blocks):
            if block.category not in (Category.USER, Category.INSTRUCTIONS):
                break
            asking.append(block)
        return _RequestBlocks(prefix, opening, blocks, summarising or any(map(asks_for_summary, asking)))

    def _cached(self, kind: str, raw: Raw, at: Pointer) -> list[Block]:
        key = (kind, hash(bytes(raw)))
        if (blocks := self._decoded.get(key)) is None:
            value = self._value(raw) if kind in ("system", "tools") else self._item(raw)
            blocks = self._decoded[key] = self._blocks_of(kind, value, at)
        return blocks

    def _blocks_of(self, kind: str, value: Any, at: Pointer) -> list[Block]:
        """An item that cannot be read is in every later request too, and must not cost them all."""
        try:
            if kind == "system":
                return self._content("opening", value, at)
            if kind == "tools":
                return list(self._definitions(value, at))
            return self._item_blocks(value, at, kind == "opening")
        except MALFORMED:
            self.skipped[DAMAGED] += 1
            return [Block(Category.UNEXPLAINED, "Damaged item", opaque=True)]

    def _value(self, raw: Raw) -> Any:
        value = decode_leniently(raw) if raw else None
        if isinstance(value, dict) and _BLOB_MARK in value:
            blob = self._blobs.get(value[_BLOB_MARK]["hash"])
            return decode_leniently(blob.payload) if blob else None
        return value

    def _item(self, raw: Raw) -> dict[str, Any]:
        item = self._value(raw)
        return item if isinstance(item, dict) else {"type": "missing"}

    # From blocks to a call.

    def _take_call(self, body: RequestBody, request: _RequestBlocks, reply: ProviderReply, time: str) -> None:
        if request.summarising:
            self._summaries.update(hash(text) for item in reply.items for text in _texts(item))
        said: list[Block] = []
        for index, item in enumerate(reply.items):
            said += self._blocks_of("item", item, ("output", index))
        if said and self._edits.summaries.issuperset(said):  # The provider compacted, and stopped there.
            request = request._replace(summarising=True)
        scope = str((body.client_metadata or {}).get("thread_id"))
        thread = self._place(body, request, scope, self._as_seen(body, request, reply, said))
        if not request.summarising:
            thread.note_prompts(thread.tip.blocks, time)
        said = [block for block in said if block not in self._edits.summaries or block not in thread.window]
        self._threads.note_said(thread, scope, said)

        blocks = [*request.prefix, *thread.opening]
        if reply.usage:
            blocks += self._hidden.for_tools(blocks, self.model)
        prefix = Prefix(tuple(dict.fromkeys(blocks)), complete=True)
        if thread.calls and thread.calls[-1].prefix == prefix:
            prefix = thread.calls[-1].prefix
        own_count = thread.counted + sum(map(self._count, prefix.blocks))
        own_count -= thread.stale_thinking if forgets_thinking(self.model) else 0
        if found := found_by_provider(reply.items, said):
            thread.extend({found: 0})

        usage = reply.usage or Usage(max(own_count, 1), sum(map(self._count, said)), reported=False)
        self._size_thinking(said, usage, reply.thinking_tokens)
        written = self._sized(thread, said)
        call = Call(self.model, time, usage, prefix, thread.tip, list(written), thread.gaps > 0)
        call.purpose = "summary" if request.summarising else "work"
        call.own_count = own_count
        call.setup = self.setup
        call.billed = reply.charges(self.model, time)
        self._note_provider_compaction(thread, call)
        call.after_prompt = bool(thread.prompts) and thread.prompts[-1].first_call > len(thread.calls)
        thread.calls.append(call)
        thread.tip.seen = True
        thread.summarised = request.summarising
        thread.spent += usage.prompt
        thread.extend(written)
        if reply.id:
            self._responses[reply.id] = thread, thread.tip

    def _note_provider_compaction(self, thread: Thread, call: Call) -> None:
        """A call that compacted on its way is billed for the prompt that it began with too."""
        before = next((charge.usage.prompt for charge in call.billed if charge.purpose == "summary"), 0)
        if before and thread.compactions and thread.compactions[-1].before_call > len(thread.calls):
            thread.compactions[-1].tokens_before = before

    def _as_seen(
        self, body: RequestBody, request: _RequestBlocks, reply: ProviderReply, said: list[Block]
    ) -> list[Block]:
        """The request's messages as the model saw them, after what the provider did to them."""
        # A reply that opens with a summary and goes on was written from that summary alone.
        if len(said) > 1 and said[0] in self._edits.summaries:
            return said[:1]
        blocks = self._edits.from_last_summary(request.blocks)
        return self._edits.applied(blocks, body.edit_rules, reply.edits) if reply.edits else blocks

    def _place(self, body: RequestBody, request: _RequestBlocks, scope: str, seen: list[Block]) -> Thread:
        """Find the request's conversation, and move that conversation's tip to what the model saw."""
        blocks = request.blocks
        previous = body.previous_response_id
        if previous in self._responses:
            thread, step = self._responses[previous]
            if step is not thread.tip:
                thread.restart({block: self._count(block) for block in step.window()})
            thread.extend(self._sized(thread, blocks))
            return thread
        if blocks and blocks[-1].name.startswith(_SUGGESTION):
            scope = _SUGGESTION
        system = tuple(block for block in (*request.prefix, *request.opening) if not block.tool)
        thread = self._threads.find(scope, system, blocks, request.summarising) or self._start(blocks, scope)
        thread.gaps += bool(previous) and previous not in self._warm_ups
        thread.opening = request.opening
        if not request.summarising:
            tools = (block for block in (*request.prefix, *request.opening) if block.tool)
            if scope != _SUGGESTION and not all(map(is_hosted, tools)):
                thread.has_tools = True
            self._threads.note_request(thread, scope, system, blocks)

        thread.repeats.clear()
        window = self._sized(thread, seen)
        arrivals = {block: tokens for block, tokens in window.items() if block not in thread.window}
        dropped = tuple(block for block in thread.window if block not in window)
        self._threads.note_said(thread, scope, list(arrivals))
        written = set(thread.calls[-1].reply) if thread.summarised else set()
        summaries = [b for b in window if b.category is Category.SUMMARY and (b in arrivals or b in written)]
        shrunk = thread.summarised and 2 * len(dropped) > len(thread.window)
        compacted = bool(thread.calls and dropped and (summaries or shrunk) and not request.summarising)
        if compacted:
            by_provider = not self._edits.summaries.isdisjoint(summaries)
            thread.note_compaction(next(iter(summaries), None), automatic=by_provider or None)
        if compacted or not thread.dropped.isdisjoint(arrivals):
            thread.restart(window)
        else:
            thread.extend(arrivals, dropped)
        return thread

    def _start(self, blocks: list[Block], scope: str) -> Thread:
        first = first_message(blocks)
        title = first.label if first else "Request"
        if scope == _SUGGESTION:
            title = "Suggested prompts"
        return self._threads.start(title, is_delegated=first in self._delegated)

    def _sized(self, thread: Thread, blocks: list[Block]) -> dict[Block, int]:
        """The same text may be in a window twice, and is then two blocks."""
        sized = {}
        repeats = thread.repeats
        known = thread.window
        for block in blocks:
            if repeat := repeats.get(block, 0):
                repeats[block] += 1
                if (block, repeat) not in self._copies:
                    self._copies[block, repeat] = msgspec.structs.replace(block)
                block = self._copies[block, repeat]
            else:
                repeats[block] = 1
            sized[block] = known.get(block) or self._count(block)
        return sized

    # Our own count, which uses no figure that the provider gave for a prompt.

    def _count(self, block: Block) -> int:
        return self._thinking_tokens.get(block) or estimate_for(block, family_of(self.model), 1).tokens

    def _size_thinking(self, said: list[Block], usage: Usage, tokens: int | None) -> None:
        """Its text is sealed, so it is as large as it was when the model wrote it."""
        sealed = [block for block in said if block.opaque and block.category in _SEALED]
        self._longest_output = max(self._longest_output, usage.output)
        for block in sealed:
            block.most_tokens = usage.output
        if not sealed:
            usage.discarded = min(tokens or 0, usage.output)
            return
        if not tokens or sealed[0].category is Category.SUMMARY:
            tokens = usage.output - sum(self._count(block) for block in said if not block.opaque)
        self._thinking_tokens.update(zip(sealed, share_out(max(tokens, 0), [1] * len(sealed)), strict=True))


def _input_of(body: RequestBody) -> list[Raw]:
    if isinstance(body.input, str):
        return [Raw(msgspec.json.encode({"role": "user", "content": body.input}))]
    return body.messages or body.input or []


def _texts(item: dict[str, Any]) -> list[str]:
    content = item.get("content") if item.get("role") == "assistant" else None
    return [text_of(part) for part in (content if isinstance(content, list) else [content])]
