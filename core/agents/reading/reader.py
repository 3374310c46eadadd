"""What a reader of one agent's format provides, and the parts that all readers share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from ctxtop.core.agents.reading.content import image_pixels, server_of, text_of
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import (
    Address,
    Block,
    Call,
    Category,
    Compaction,
    Listing,
    Location,
    Pointer,
    Prefix,
    Retention,
    Step,
    SubAgent,
    ToolUse,
    Usage,
)
from ctxtop.core.model.tokens import o200k
from ctxtop.core.model.tokens.estimate import shape_of
from ctxtop.core.model.tokens.families import GPT, family_of

DAMAGED = "damaged"

# Usage settles each step anyway, so past this much text an estimate serves and loading stays quick.
_EXACT_CHARACTERS = 4 << 20
_NAME_CHARACTERS = 160
_SUMMARY = "Summary of the earlier conversation"


class Reader(ABC):
    """Turns one session into neutral records, a batch at a time. Loading and following are one job."""

    agent: ClassVar[str]
    title: ClassVar[str]

    # Finding sessions.

    @classmethod
    @abstractmethod
    def recognises(cls, record: dict[str, Any]) -> bool:
        """Whether one of a file's first JSON lines shows that it is this agent's.

        A reader of whole documents is shown the top-level names instead, with the first few records.
        """

    @classmethod
    def folders(cls) -> list[Path]:
        """Where the agent keeps its sessions. Exports and logs have no such place."""
        return []

    @classmethod
    def locations(cls) -> Iterator[Location]:
        """Every session on this machine, found without opening its file."""
        return iter(())

    @classmethod
    def glance(cls, location: Location) -> Listing:
        """Describe a session without reading all of it."""
        return Listing(location.path.stem, cls.agent, location, location.path.stat().st_mtime)

    @classmethod
    def is_filed_under(cls, location: Location, project: Path) -> bool:
        """Whether the path alone says that the session is the project's."""
        return False

    # The agent's limits.

    def usual_windows(self, model: str) -> tuple[int, ...]:
        """The windows that the agent may give a model, likeliest first. Empty if it uses the model's own."""
        return ()

    @abstractmethod
    def compacts_at(self, window_tokens: int) -> int:
        """The prompt size at which the agent compacts by itself. The whole window if it does not."""

    def compaction_window(self, model: str) -> int:
        """A smaller window that the agent compacts within, however large the model's is. Else 0."""
        return 0

    def retention(self, prompt_tokens: int) -> Retention:
        return Retention()

    counts_dropped_thinking: ClassVar[bool] = False
    """Thinking that has left the prompt still counts towards the trigger."""

    # Reading one session.

    def __init__(self, location: Location) -> None:
        self.location = location
        self.id = location.thread or location.path.stem
        self.cwd = ""
        self.model = ""
        self.window_tokens = 0
        self.calls: list[Call] = []
        self.compactions: list[Compaction] = []
        self.prefix = Prefix()
        self.tip = Step(None, [])
        """The newest step of the live branch: what the next call will see."""
        self.deferred_tools: dict[str, ToolUse] = {}
        """Tools that were offered by name alone."""
        self.skipped: Counter[str] = Counter()
        """Records that were passed over: `DAMAGED`, or the name of an unknown type."""
        self.gaps = 0
        """Places where the transcript refers to history that it does not hold."""
        self.unreported = 0
        """Calls whose usage the transcript does not hold."""
        self.amendments = 0
        """Raised whenever the prompt of a call already in `calls` is corrected."""
        self._address: Address | None = None
        self._own_calls = 0
        self._exact_budget = _EXACT_CHARACTERS
        self._prefix_blocks: dict[str, Block] = {}

    @abstractmethod
    def advance(self) -> bool:
        """Take in the next batch. False when there was nothing new. May raise `Replaced`."""

    @property
    @abstractmethod
    def progress(self) -> float:
        """The share of the session that has been read."""

    @abstractmethod
    def load(self, address: Address) -> Any:
        """The record at an address, as plain JSON values."""

    def subagents(self) -> list[SubAgent]:
        return []

    def text(self, block: Block) -> str:
        if block.address is None or not block.size:
            return ""
        try:
            value = self.load(block.address)
            for key in block.pointer:
                value = value[key]
        except (LookupError, TypeError, ValueError, OSError):
            raise CtxtopError(f"{block.address.path} has changed since it was read.") from None
        return text_of(value)

    # Building blocks for subclasses. `value` must be what `pointer` leads to in the current record.

    def _block(
        self,
        category: Category,
        value: Any,
        pointer: Pointer,
        name: str = "",
        tool: ToolUse | None = None,
    ) -> Block:
        text = value if type(value) is str else text_of(value)
        name = name or ("" if tool else text[:_NAME_CHARACTERS])
        block = Block(category, name, shape_of(text), self._address, pointer, tool)
        if self._exact_budget > len(text) and family_of(self.model) is GPT:
            self._exact_budget -= len(text)
            block.counted = o200k.count(text)
        return block

    def _thinking(self, value: Any, pointer: Pointer) -> Block:
        """Stored thinking is empty, summarised or encrypted more often than not."""
        if not value:
            return Block(Category.THINKING, "Hidden thinking", opaque=True)
        block = self._block(Category.THINKING, value, pointer)
        block.opaque = True
        return block

    def _summary(self, value: Any, pointer: Pointer) -> Block:
        """With no text, the summary is one that only the provider can read."""
        if not value:
            return Block(Category.SUMMARY, f"{_SUMMARY} (encrypted)", opaque=True)
        return self._block(Category.SUMMARY, value, pointer, _SUMMARY)

    def _image(self, data: Any, tool: ToolUse | None = None) -> Block:
        pixels = image_pixels(data) if isinstance(data, str) else None
        name = f"image {pixels[0]}×{pixels[1]}" if pixels else "image"
        return Block(Category.IMAGES, name, tool=tool, pixels=pixels, opaque=pixels is None)

    def _system_text(self, value: Any, pointer: Pointer, name: str = "") -> Block:
        """Prefix blocks are recorded again and again; the same text stays the same block."""
        text = text_of(value)
        if text not in self._prefix_blocks:
            self._prefix_blocks[text] = self._block(Category.SYSTEM, text, pointer, name)
        return self._prefix_blocks[text]

    def _definition(self, value: Any, pointer: Pointer, name: str) -> Block:
        text = text_of(value)
        if text not in self._prefix_blocks:
            tool = ToolUse(name, server_of(name))
            self._prefix_blocks[text] = self._block(Category.TOOL_DEFINITIONS, text, pointer, tool=tool)
        return self._prefix_blocks[text]

    def _set_prefix(self, blocks: Iterable[Block], complete: bool) -> None:
        prefix = Prefix(tuple(blocks), complete)
        if prefix != self.prefix:
            self.prefix = prefix

    def _open_step(self) -> Step:
        """The tip, moved on first if a call has already seen it."""
        if self.tip.seen:
            self.tip = self.tip.next()
        return self.tip

    def _call(self, usage: Usage, timestamp: str, saw: Step, reply: list[Block], inherited: bool) -> Call:
        step: Step | None = saw
        while step and not step.seen:
            step.seen = True
            step = step.parent
        call = Call(
            self.model,
            timestamp,
            usage,
            self.prefix,
            saw,
            reply,
            self.gaps > 0,
            "work",
            inherited,
            self.window_tokens,
        )
        self.calls.append(call)
        self._own_calls += not inherited
        return call

    def _compacted(
        self, inherited: bool, automatic: bool | None = None, tokens_before: int = 0
    ) -> Compaction:
        compaction = Compaction(self._own_calls + 1, automatic, tokens_before, replaced=self.tip)
        if not inherited:
            self.compactions.append(compaction)
        return compaction
