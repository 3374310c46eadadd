"""A session's tool calls and messages: when each was in the window, and what was cut from it."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tools import OutputCut
from ctxtop.core.search.context_mode.matches import contains, occurrences
from ctxtop.core.search.diagnosis.files import first_holding
from ctxtop.core.search.matcher import Term, holds
from ctxtop.core.session.session import Session, ToolRun

_MESSAGES = (Category.USER, Category.ASSISTANT, Category.INSTRUCTIONS, Category.SUMMARY)


class SessionRecord:
    """A view of a session as it is now."""

    def __init__(self, session: Session, cancelled: IsCancelled | None = None) -> None:
        self.session, self._job = session, Job(None, cancelled)
        self.lifetimes = session.block_lifetimes()
        self.runs = session.tool_runs()
        self._sent, self._lines = cache(self._sent_with), cache(self._lines_with)

    def text(self, block: Block) -> str:
        self._job.check()
        return self.session.reader.text(block)

    def reply(self, run: ToolRun) -> str:
        return "\n".join(map(self.text, run.results))

    def carriers(self, runs: list[ToolRun]) -> dict[Block, ToolRun]:
        """The blocks that held the runs' results, with the copies that a compaction kept or shortened."""
        by_id = {run.tool.id: run for run in runs if run.tool.id}
        first = {block: run for run in runs for block in run.results if block in self.lifetimes}
        results = (block for block in self.lifetimes if block.category is Category.TOOL_RESULTS)
        return first | {
            block: by_id[block.tool.id] for block in results if block.tool and block.tool.id in by_id
        }

    def messages_holding(self, word: str) -> list[Block]:
        """Results count too if no call of this session asked for them, as in a fork."""
        term, asked = Term(word), self.carriers(self.runs)
        kinds = (*_MESSAGES, Category.TOOL_RESULTS)
        blocks = (block for block in self.lifetimes if block.category in kinds and block not in asked)
        return [block for block in blocks if term.found_in(fold(self.text(block)))]

    def cuts(self, run: ToolRun) -> list[OutputCut]:
        """The marks by which the agent says that it shortened the run's results."""
        return [cut for block in run.results if (cut := self.session.reader.cut(block))]

    def uncut_copy(self, run: ToolRun, word: str) -> str:
        """Where the tool's whole output is, if it has the word and the model was sent less."""
        address = run.results[0].address if run.results else None
        if address is None or run.tool.writes:
            return ""
        sent, cuts = self.reply(run), self.cuts(run)
        # Without a mark, only a longer copy of the same text shows that it was cut.
        start = "" if cuts else sent.strip()[:40].partition("\n")[0]
        if self._has_more_output(self.session.reader.load(address), len(sent), start, word):
            return "the transcript's display copy"
        if found := first_holding((cut.saved_at for cut in cuts if cut.saved_at), word):
            return str(found.path)
        records = self._records_of(run, word) if cuts else []
        logged = any(self._has_more_output(record, len(sent), start, word) for record in records)
        return "a record of the transcript that the model is not sent" if logged else ""

    def _has_more_output(self, record: Any, sent: int, start: str, word: str) -> bool:
        # The short, one-line strings of a record are its folder, branch and the like.
        output = (
            text
            for text in _strings(record)
            if ("\n" in text or len(text) > max(sent, 300)) and start in text
        )
        passages = (
            text[max(0, low - 30) : high + 30]
            for text in output
            for low, high in islice(occurrences(text, [word]), 1)
        )
        # A record can also repeat the request, or the whole conversation.
        return any(all(passage not in text for text in self._sent(word)) for passage in passages)

    def _sent_with(self, word: str) -> list[str]:
        texts = (text for block in self.lifetimes if contains(text := self.text(block), word))
        return [part for text in texts for part in (text, *_strings(decoded(text)))]

    def _lines_with(self, word: str) -> list[str]:
        spellings = {word.lower(), json.dumps(word)[1:-1].lower()}
        with self.session.location.path.open(encoding="utf-8", errors="replace") as lines:
            return [line for line in lines if any(each in line.lower() for each in spellings)]

    def _records_of(self, run: ToolRun, word: str) -> list[Any]:
        """The JSON objects that name the tool call, from the transcript's lines that have the word."""
        if not run.tool.id or holds(self.text(run.request), word):
            return []
        records = [decoded(line) for line in self._lines(word) if run.tool.id in line]
        return [part for part in _parts(records) if isinstance(part, dict) and run.tool.id in part.values()]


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
