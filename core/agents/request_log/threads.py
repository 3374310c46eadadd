"""Sorting a log's requests into conversations: the main one, sub-agents, and errands such as titles."""

from collections import Counter
from collections.abc import Hashable, Iterable

from msgspec import Struct, field

from ctxtop.core.model.records import Block, Call, Category, Compaction, Prompt, Step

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
            if block.category is Category.USER and block not in self.typed:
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
