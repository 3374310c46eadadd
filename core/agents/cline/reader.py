"""Cline: one document with every message, and another with the window that the latest compaction left."""

import math
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.agent import as_subagents
from ctxtop.core.agents.cline import limits, schema
from ctxtop.core.agents.cline.messages import ClineMessageReader, ReadTracker, SentResult
from ctxtop.core.agents.cline.schema import RECORD, ClineRecord
from ctxtop.core.agents.reading.content import iso_time
from ctxtop.core.agents.reading.document import DocumentFollower, read_document
from ctxtop.core.agents.reading.jsonl import MALFORMED, Replaced, decode_leniently, decode_lines
from ctxtop.core.agents.reading.reader import DAMAGED, SUMMARY
from ctxtop.core.base.paths import FileStamp, file_stamp
from ctxtop.core.model.fitting import estimate_for
from ctxtop.core.model.listing import Listing, Location, SubAgent
from ctxtop.core.model.records import Address, Block, Category, Step, Usage, parse_time
from ctxtop.core.model.tokens.families import family_of

_FINAL_TOOLS = ("submit_and_exit", "attempt_completion")
# Compactions freed 40% to 83% of the prompt in real runs. A change of tokenizer frees less.
_COMPACTING_FALL = 0.3


class _HeldMessage(Struct, eq=False):
    id: str | None
    address: Address
    may_open_window: bool
    """A compaction may keep the messages from this one on."""
    starts_turn: bool
    blocks: list[Block]
    results: list[SentResult]


class _SavedWindow(Struct):
    """What the side file says that the latest compaction left."""

    after_messages: int
    last_key: str
    messages: list[bytes]


class ClineReader(ClineMessageReader):
    agent = "cline"
    title = "Cline"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._path = schema.messages_file(location.path)
        self._lines = self._document = DocumentFollower(self._path, "messages")
        manifest = schema.manifest_of(self._path)
        self.model = manifest.model
        self.name = manifest.metadata.title
        self._manifest_id = manifest.session_id
        if manifest.cwd:
            self._works_in(manifest.cwd)
        fork = manifest.metadata.fork
        forked = parse_time(fork.forked_at or manifest.started_at) if fork else None
        self._forked_at = forked.timestamp() * 1000 if forked else 0
        self._held: list[_HeldMessage] = []
        """The messages in the window."""
        self._taken = 0
        self._last_id: str | None = None
        self._is_inherited = False
        self._reads = ReadTracker[SentResult]()
        self._saved: _SavedWindow | None = None
        """One that has yet to be reached."""
        self._last_saved: _SavedWindow | None = None
        self._saved_stamp: FileStamp | None = None
        self._saved_messages: list[bytes] = []
        """Those of every side file so far, since the next compaction writes over it."""

    def advance(self) -> bool:
        compacted = not self._is_peeking and self._look_for_compaction()
        return super().advance() or compacted

    def load(self, address: Address) -> Any:
        if address.path == self._path:
            return super().load(address)
        return decode_leniently(self._saved_messages[address.offset])

    def subagents(self) -> list[SubAgent]:
        places = schema.subagent_locations(self._path)
        return as_subagents(ClineReader(place).peek() for place in places)

    def _listing(self) -> Listing:
        """Any of a session's files can be opened, but it is listed by the one with its messages."""
        return replace(super()._listing(), location=Location(self._path), modified=self._path.stat().st_mtime)

    def _take(self, record: ClineRecord) -> None:
        if self._document.is_header(self._address):
            self._take_header(record)
            return
        self._taken = self._taken + 1
        self._last_id = record.id
        self._is_inherited = 0 < (record.ts or 0) < self._forked_at
        time = iso_time(record.ts)
        if record.metadata.display_only:  # An error that was shown to the person.
            self._turn_ends_at(time)
        elif record.role == "assistant":
            self._take_reply(record, time)
        elif record.role in ("user", "tool"):
            self._take_input(record, time)
        else:
            self._skip(record.role, "message")
        self._apply_saved_window()

    def _take_header(self, header: ClineRecord) -> None:
        self.id = header.session_id or self.id
        self._change_setup(version=header.origin.version if header.origin else "")
        if header.agent in ("subagent", "teammate"):
            self.is_subagent = True
            self.parent_id = self._manifest_id
            self.name = ""
        if text := header.system_prompt:
            self._set_prefix([self._system_text(text, ("system_prompt",), "System prompt")], complete=False)

    def _take_input(self, record: ClineRecord, time: str) -> None:
        blocks = self._hold(self._held_form(record))
        self.last_record = time or self.last_record
        if typed := next((block for block in blocks if block.category is Category.USER), None):
            self._prompt(typed, time, inherited=self._is_inherited)
        elif any(block.tool and block.tool.name in _FINAL_TOOLS and not block.failed for block in blocks):
            self._turn_ends_at(time)

    def _take_reply(self, record: ClineRecord, time: str) -> None:
        if record.model_info:
            self.model = record.model_info.id or self.model
            self._change_setup(provider=record.model_info.provider)
        usage = record.metrics.neutral() if record.metrics else Usage(0, reported=False)
        message = self._held_form(record)
        if not self._blank_outdated_reads() and self._shows_lost_compaction(usage):
            self._restore_lost_compaction(usage.prompt)
        call = self._call(usage, time, self.tip, self._billed(message.blocks, usage), self._is_inherited)
        self._note_cost(call, record.metrics.cost if record.metrics else None)
        self._hold(message)

    def _billed(self, reply: list[Block], usage: Usage) -> list[Block]:
        """The blocks that the output count covers. It leaves out reasoning that the provider counts apart."""
        visible = [block for block in reply if block.category is not Category.THINKING]
        if len(visible) == len(reply):
            return list(reply)
        family = family_of(self.model)
        least, most = (sum(family.estimate(block.shape) for block in blocks) for blocks in (visible, reply))
        framing = family.call_framing * sum(1 for block in visible if block.tool)
        if usage.output > (least + most) / 2 + framing:
            return list(reply)
        for block in reply:
            block.opaque = block.opaque and not block.size
        return visible

    def _held_form(self, record: ClineRecord) -> _HeldMessage:
        assert self._address
        opens = record.role == "assistant" or record.starts_turn
        return _HeldMessage(record.id, self._address, opens, record.starts_turn, *self._blocks_of(record))

    def _hold(self, message: _HeldMessage) -> list[Block]:
        self._held.append(message)
        self._open_step().blocks += message.blocks
        self._note_reads(message)
        return message.blocks

    # Reads that later ones overtook.

    def _note_reads(self, message: _HeldMessage) -> None:
        for result in message.results:
            for query, size in result.reads.items():
                if query not in result.outdated:
                    self._reads.note(result, query, size)

    def _blank_outdated_reads(self) -> bool:
        originals: dict[SentResult, Block] = {}
        for result, query in self._reads.due():
            originals.setdefault(result, result.block)
            self._blank(result, query)
        if originals:
            swaps = {old: result.block for result, old in originals.items()}
            for message in self._held:
                message.blocks = [swaps.get(block, block) for block in message.blocks]
            self.tip = self.tip.next(tuple(swaps))
            self.tip.blocks += swaps.values()
        return bool(originals)

    # Compactions.

    def _look_for_compaction(self) -> bool:
        path = schema.compaction_file(self._path)
        stamp = file_stamp(path)
        if stamp == self._saved_stamp:
            return False
        try:
            document = read_document(path)
            count = msgspec.json.decode(document.fields["source_message_count"], type=int)
        except (OSError, LookupError, ValueError):
            return False
        if not document.is_whole:
            return False
        messages = [bytes(raw) for raw in document.items("messages")]
        saved = _SavedWindow(count, document.text("source_last_message_key"), messages)
        self._saved_stamp = stamp
        if saved == self._last_saved:
            return False
        if count < self._taken:
            raise Replaced
        self._saved = self._last_saved = saved
        return self._apply_saved_window()

    def _apply_saved_window(self) -> bool:
        saved = self._saved
        if saved is None:
            return False
        # The id is the surer sign, since a damaged message is not counted.
        if saved.last_key.startswith("id:"):
            is_reached = saved.last_key == f"id:{self._last_id}"
        else:
            is_reached = saved.after_messages == self._taken
        if not is_reached:
            return False
        self._saved = None
        originals = {message.id: message for message in self._held if message.id}
        kept = []
        for text in saved.messages:
            self._address = Address(schema.compaction_file(self._path), len(self._saved_messages), len(text))
            self._saved_messages.append(text)
            try:
                (record,) = decode_lines([text], RECORD)
                original = originals.get(record.id or "")
                is_same = original and self.load(original.address).get("content") == record.content
                kept.append(original if original and is_same else self._held_form(record))
            except MALFORMED:
                self.skipped[DAMAGED] += 1
        self._restart_with(kept)
        return True

    def _shows_lost_compaction(self, usage: Usage) -> bool:
        """Only the latest compaction is on disk. Each earlier one shows as a fall in the prompt."""
        if not (self._saved and self.calls and usage.reported):
            return False
        last = self.calls[-1].usage
        return last.reported and usage.prompt < last.prompt * (1 - _COMPACTING_FALL)

    def _restore_lost_compaction(self, prompt_tokens: int) -> None:
        """The summary is gone, but what was kept follows from the mode that the latest compaction shows."""
        assert self._saved and self._address
        held = self._held
        if any(record.is_summary for record in decode_lines(self._saved.messages[:1], RECORD)):
            kept = held[self._first_kept_by_summary() :]
        else:
            first = self._first_that_fits(prompt_tokens)
            prompts = (message for message in held[:first] if message.starts_turn)
            kept = [_without_summaries(message) for message in prompts]
            kept += held[first:]
        summary = Block(Category.SUMMARY, f"{SUMMARY} (no longer on disk)", opaque=True)
        self._restart_with([_HeldMessage(None, self._address, False, False, [summary], []), *kept])

    def _first_kept_by_summary(self) -> int:
        """Cline keeps the latest turn, and at least so much by its own estimate."""
        held = self._held
        first = len(self._held)
        tokens = 0
        while first and tokens < limits.RECENT_TOKENS:
            first -= 1
            text = msgspec.json.encode(self.load(held[first].address)).decode()
            tokens += math.ceil(len(text) / limits.CHARACTERS_PER_TOKEN)
        last_turn = max((index for index, message in enumerate(held) if message.starts_turn), default=0)
        first = min(first, last_turn or first)
        while first and not held[first].may_open_window:
            first -= 1
        return first

    def _first_that_fits(self, prompt_tokens: int) -> int:
        """With no model to summarise, it keeps as many of the newest messages as there is room for."""
        family = family_of(self.model)
        first = self.calls[0]
        last = self.calls[-1]

        def size(blocks: list[Block]) -> int:
            return sum(estimate_for(block, family).tokens for block in blocks)

        # The session's own growth corrects the estimates.
        estimated_growth = size(last.saw.window()) - size(first.saw.window())
        scale = (last.usage.prompt - first.usage.prompt) / max(1, estimated_growth)
        misses = {len(self._held): prompt_tokens}
        tokens = first.usage.prompt
        for index in reversed(range(len(self._held))):
            tokens += round(size(self._held[index].blocks) * scale)
            if self._held[index].may_open_window:
                misses[index] = abs(tokens - prompt_tokens)
        return min(misses, key=misses.__getitem__)

    def _restart_with(self, kept: list[_HeldMessage]) -> None:
        blocks = [block for message in kept for block in message.blocks]
        # Only the agent compacts in the middle of a turn.
        automatic = True if self.activity.state == "working" else None
        compaction = self._compacted(inherited=self._is_inherited, automatic=automatic)
        compaction.summary = next((block for block in blocks if block.category is Category.SUMMARY), None)
        self.tip = Step(None, blocks)
        self._held = kept
        self._reads = ReadTracker[SentResult]()
        for message in kept:
            self._note_reads(message)


def _without_summaries(message: _HeldMessage) -> _HeldMessage:
    blocks = [block for block in message.blocks if block.category is not Category.SUMMARY]
    return replace(message, blocks=blocks)
