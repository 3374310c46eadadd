"""A session as a list of tool calls with their results, and when each was in the window."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from ctxtop.core.analysis.why.files import first_holding
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.model.records import Block, Category, ToolUse
from ctxtop.core.search.context_mode.matches import occurrences
from ctxtop.core.search.context_mode.words import holds
from ctxtop.core.session.session import Session

_CUT_MARK = re.compile(r"truncated|<persisted-output>|output too large|full output", re.IGNORECASE)
_SAVED_COPY = re.compile(r"Full output(?: saved to)?: ([^\n\]]+)")
_MESSAGES = (Category.USER, Category.ASSISTANT, Category.INSTRUCTIONS, Category.SUMMARY)


@dataclass(eq=False)
class ToolExchange:
    tool: ToolUse
    call: int
    """The call in which the model asked for it."""
    request: Block | None = None
    results: list[Block] = field(default_factory=list)


class History:
    """A view of a session as it is now."""

    def __init__(self, session: Session, cancelled: IsCancelled | None = None) -> None:
        self.session, self._reader, self._cancelled = session, session.reader, cancelled
        self.presence = session.block_lifetimes()
        self._sent: dict[str, list[str]] = {}
        self._lines: dict[str, list[str]] = {}
        self._compactions = {compaction.before_call for compaction in session.reader.compactions}

    def text(self, block: Block) -> str:
        if self._cancelled and self._cancelled():
            raise Cancelled
        return self._reader.text(block)

    @cached_property
    def exchanges(self) -> list[ToolExchange]:
        asked_in = {
            block: entry.number for entry in self.session.ledger.entries for block in entry.call.reply
        }
        found: dict[object, ToolExchange] = {}
        for block in dict.fromkeys((*asked_in, *self.presence)):
            if block.tool and block.category in (Category.TOOL_CALLS, Category.TOOL_RESULTS):
                call = asked_in.get(block) or max(1, self.presence[block].entered - 1)
                exchange = found.setdefault(block.tool.id or block, ToolExchange(block.tool, call))
                if block.category is Category.TOOL_RESULTS:
                    exchange.results.append(block)
                elif exchange.request is None:
                    exchange.request = block
        return sorted(found.values(), key=lambda exchange: exchange.call)

    def first_results(self, exchange: ToolExchange) -> list[Block]:
        """The result as it first arrived. Later blocks are copies that a compaction kept or shortened."""
        return [block for block in exchange.results if block.address == exchange.results[0].address]

    def reply(self, exchange: ToolExchange) -> str:
        return "\n".join(map(self.text, self.first_results(exchange)))

    def messages_holding(self, word: str) -> list[Block]:
        return [
            block for block in self.presence if block.category in _MESSAGES and holds(self.text(block), word)
        ]

    def how_it_left(self, call: int) -> str:
        return "a compaction" if call in self._compactions else "a rewind or the clearing of old results"

    def uncut_copy(self, exchange: ToolExchange, sent: str, word: str) -> str:
        """Where the tool's whole output is, if it has the word and the model was sent less."""
        address = exchange.results[0].address if exchange.results else None
        if address is None or exchange.tool.writes:
            return ""
        if self._has_more_output(self.session.reader.load(address), sent, word):
            return "the transcript's display copy"
        if not _CUT_MARK.search(sent):
            return ""
        if saved := _SAVED_COPY.search(sent):
            named = Path(saved[1].strip())
            moved = address.path.with_suffix("") / "tool-results" / named.name
            if found := first_holding([named, moved], word):
                return str(found.path)
        logged = any(self._has_more_output(record, sent, word) for record in self._records_of(exchange, word))
        return "a record of the transcript that the model is not sent" if logged else ""

    def _has_more_output(self, record: Any, sent: str, word: str) -> bool:
        # The short, one-line strings of a record are its folder, branch and the like.
        output = (text for text in _strings(record) if "\n" in text or len(text) > max(len(sent), 300))
        if not _CUT_MARK.search(sent):  # Then only a longer copy of the same text shows that it was cut.
            output = (text for text in output if sent.strip()[:40] in text)
        passages = (
            text[max(0, start - 30) : end + 30]
            for text in output
            for start, end in islice(occurrences(text, [word]), 1)
        )
        # A record can also repeat the request, or the whole conversation.
        return any(not self._was_sent(passage, word) for passage in passages)

    def _was_sent(self, passage: str, word: str) -> bool:
        if word not in self._sent:
            texts = (self.text(block) for block in self.presence)
            self._sent[word] = [
                part for text in texts if holds(text, word) for part in (text, *_strings(decoded(text)))
            ]
        return any(passage in text for text in self._sent[word])

    def _records_of(self, exchange: ToolExchange, word: str) -> list[Any]:
        """The JSON objects that name the tool call, from the transcript's lines that have the word."""
        if not exchange.tool.id or (exchange.request and holds(self.text(exchange.request), word)):
            return []
        if word not in self._lines:
            spellings = {word.lower(), json.dumps(word)[1:-1].lower()}
            with self.session.location.path.open(encoding="utf-8", errors="replace") as lines:
                self._lines[word] = [
                    line for line in lines if any(each in line.lower() for each in spellings)
                ]
        records = [decoded(line) for line in self._lines[word] if exchange.tool.id in line]
        return [
            part for part in _parts(records) if isinstance(part, dict) and exchange.tool.id in part.values()
        ]


def decoded(text: str) -> Any:
    """The value that a text spells in JSON, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _strings(value: Any) -> Iterator[str]:
    return (part for part in _parts(value) if isinstance(part, str))


def _parts(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
