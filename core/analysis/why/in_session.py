"""The last two steps, which only a transcript shows: was the word sent, and is it still in the window?"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from ctxtop.core.analysis.why.model import Trail, WhyStep
from ctxtop.core.analysis.why.record import SessionRecord
from ctxtop.core.analysis.why.searches import AgentSearch, context_mode_tool, run_output, searches_in
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block, Category
from ctxtop.core.search.diagnosis.wording import NO_FIX, command, quoted, search_for
from ctxtop.core.search.findings import Finding, Fix, Stage
from ctxtop.core.search.matcher import Term, holds, is_filler, query_words
from ctxtop.core.session.session import Session, ToolRun


@dataclass(frozen=True)
class ToolResult:
    run: ToolRun
    folded: bytes
    """Its text, less what only repeats the request."""
    searches: tuple[AgentSearch, ...]

    @property
    def name(self) -> str:
        tool = self.run.tool
        return f"{one_line(f'{tool.short_name} {tool.subject}', 50)} (call {self.run.call})"


def results_of(record: SessionRecord) -> list[ToolResult]:
    results = []
    for run in record.runs:
        if re.search(r"\bctxtop (why|audit)\b", run.tool.subject):
            continue  # An explanation repeats the word that it is about.
        searches = tuple(searches_in(record, run))
        if searches:
            text = "\n".join(dict.fromkeys(search.shown for search in searches))
        else:
            text = record.reply(run)
            text = run_output(text) if context_mode_tool(run.tool) else text
        results.append(ToolResult(run, fold(text), searches))
    return results


class SessionExaminer:
    def __init__(self, session: Session, query: str, cancelled: IsCancelled | None = None) -> None:
        self._record = SessionRecord(session, cancelled)
        self._results = results_of(self._record)
        self._query = query
        self.path = session.location.path
        self.agent = session.agent.title

    @cached_property
    def search(self) -> AgentSearch | None:
        """The agent's last search with this query or, failing that, with all of its words."""
        made = [each for result in self._results for each in result.searches if each.outcome != "whole"]
        words = {word for word in query_words(self._query.lower()) if not is_filler(word)}
        same = [each for each in made if each.query.lower().split() == self._query.lower().split()]
        wider = [each for each in made if words and words <= set(query_words(each.query.lower()))]
        return next(reversed(same or wider), None)

    def frequency(self, word: str) -> int:
        needle = fold(word)
        return sum(result.folded.count(needle) for result in self._results)

    def after_search(self, word: str) -> Trail | None:
        """What became of the real search's reply. None if the search itself did not return the word."""
        search = self.search
        if search is None:
            return None
        result = ToolResult(search.run, fold(search.shown), (search,))
        if holds(search.shown, word):
            return self._in_window(word, self._holders(word) or [result])
        if search.outcome == "refused":
            limit = (
                "its limit of 8 searches a minute"
                if "BLOCKED" in search.reply
                else "its cap on one reply's size"
            )
            cause = f"context-mode did not answer the search at call {search.run.call}, because of {limit}."
            finding = Finding(
                Stage.NOT_RETURNED,
                "throttled",
                cause,
                *search_for(search.query, "Search again, with fewer calls and queries."),
            )
            return self._trail(finding, result, WhyStep("ranked", False, one_line(search.reply)))
        if search.outcome == "failed":
            cause = f"The search at call {search.run.call} failed: {one_line(search.reply, 100)}"
            finding = Finding(
                Stage.NOT_RETURNED, "search_failed", cause, *search_for(search.query, "Search again.")
            )
            return self._trail(finding, result, WhyStep("matched", False, "the tool reported an error"))
        # The record of a search repeats the query, so only a reply that says it was cut can count.
        return self._cut(word, [result]) if self._record.was_cut(search.run) else None

    def missed(self, word: str, stored: bool) -> Trail | None:
        """The real reply lacks the word, and no store's present state accounts for it."""
        search = self.search
        if search is None or search.outcome == "unanswered":
            return None
        result, name = ToolResult(search.run, fold(search.shown), (search,)), quoted(word)
        lacks = f"The reply at call {search.run.call} lacks {name}"
        again = search_for(word, f"Search for {name} alone.")
        step = WhyStep("slice", False, f"the real reply, {len(search.reply):,} characters, lacks it")
        if stored:
            unknown = (
                "The store does not record what it held at the time: the word may have been indexed later."
            )
            stage = Stage.NOT_IN_SLICE if search.outcome == "answered" else Stage.NOT_RETURNED
            finding = Finding(
                stage,
                "reply_differs",
                f"{lacks}, although the same search would return it now.",
                *again,
                unknown,
            )
        elif search.route == "intent" and search.outcome == "answered":
            cause = f"{lacks}: a section matched, but the preview shows only the start of its first line."
            unknown = (
                "The output is in no store that was read, so it is not known which word of the query matched."
            )
            finding = Finding(Stage.NOT_IN_SLICE, "first_line_only", cause, *again, unknown)
        else:
            return None
        return self._trail(finding, result, step)

    def never_stored(self, word: str) -> Finding | None:
        """What the session adds when a store has no trace of the word."""
        if holders := self._holders(word):
            first, (fix, action) = holders[0], self._index()
            if context_mode_tool(first.run.tool).startswith("execute") and not any(
                search.outcome != "whole" for search in first.searches
            ):
                cause = (
                    f"{quoted(word)} came back whole from {first.name}, and context-mode stores output "
                    "only above 5,000 bytes with an intent, or 102,400 without."
                )
                return Finding(Stage.NOT_INDEXED, "short_output", cause, fix, action)
            cause = f"{quoted(word)} is in the result of {first.name}, but in no store."
            unknown = "A store that has been deleted since may have held it."
            return Finding(Stage.NOT_INDEXED, "never_indexed", cause, fix, action, unknown)
        return None

    def without_search(self, word: str) -> Trail | None:
        """The word's way through the session's tool results, whatever asked for them."""
        holders = self._holders(word)
        return (
            self._in_window(word, holders)
            if holders
            else self._cut(word, [r for r in self._results if not r.searches])
        )

    def in_messages(self, word: str) -> Trail | None:
        blocks = self._record.messages_holding(word)
        if not blocks:
            return None
        block = self._longest_staying(blocks)
        if block.category is Category.TOOL_RESULTS:
            return self._window_trail(word, block, f"the result of {block.label}")
        where = f"a message ({block.category.label.lower()}), and in no tool result"
        return self._window_trail(word, block, where)

    def _holders(self, word: str) -> list[ToolResult]:
        term = Term(word)
        return [result for result in self._results if term.found_in(result.folded)]

    def _longest_staying(self, blocks: list[Block]) -> Block:
        return max(blocks, key=lambda block: self._record.lifetimes[block].left or float("inf"))

    def _in_window(self, word: str, results: list[ToolResult]) -> Trail:
        carriers = self._record.carriers([result.run for result in results])
        holding = [block for block in carriers if holds(self._record.text(block), word)]
        block = self._longest_staying(holding or list(carriers))
        result = next(result for result in results if result.run is carriers[block])
        return self._window_trail(word, block, f"the result of {result.name}")

    def _window_trail(self, word: str, block: Block, where: str) -> Trail:
        record, name = self._record, quoted(word)
        stay = record.lifetimes[block]
        sent = WhyStep("sent", True, f"in {where}, from call {stay.entered}")
        if stay.left is None:
            finding = Finding(Stage.FOUND, "found", f"{name} is in the window now, in {where}.", NO_FIX)
            return self._trail(finding, stay.entered, sent, WhyStep("window", True, "still there"))
        if stay.entered == stay.left:
            cause = f"{name} came back in {where}, but a compaction took it before call {stay.left}."
            step = WhyStep("window", False, f"compacted on arrival, before call {stay.left}")
            return self._trail(Finding(Stage.DROPPED, "dropped", cause, *self._index()), stay.left, step)
        how = record.how_it_left(stay.left)
        summaries = (each for each in record.messages_holding(word) if each.category is Category.SUMMARY)
        if any(record.lifetimes[each].left is None for each in summaries):
            cause = (
                f"{name} left the window with {where} at call {stay.left}, but the summary still mentions it."
            )
            finding = Finding(Stage.FOUND, "in_summary", cause, *self._index())
            return self._trail(finding, stay.left, sent, WhyStep("window", True, "only in the summary"))
        cause = (
            f"{name} reached the model in {where}, but {how} took it out of the window at call {stay.left}."
        )
        finding = Finding(Stage.DROPPED, "dropped", cause, *self._index())
        if block.category is not Category.TOOL_RESULTS:
            finding = replace(finding, fix="Tell the agent again.", action=None)
        return self._trail(
            finding, stay.left, sent, WhyStep("window", False, f"left at call {stay.left}, in {how}")
        )

    def _cut(self, word: str, results: list[ToolResult]) -> Trail | None:
        for result in reversed(results):
            if copy := self._record.uncut_copy(result.run, word):
                sent = self._record.reply(result.run)
                cause = (
                    f"{quoted(word)} is in the output of {result.name}, "
                    "but the agent cut that before the model saw it."
                )
                fix = (
                    "Ask for less at once, or run the command as "
                    f"{command('ctxtop', 'run', '--find', word, '--', 'COMMAND')}."
                )
                step = WhyStep(
                    "sent", False, f"the model got {len(sent):,} characters without it; it is in {copy}"
                )
                return self._trail(Finding(Stage.NOT_SENT, "cut_by_agent", cause, fix), result, step)
        return None

    def _index(self) -> tuple[str, Fix]:
        location = str(self._record.session.location)
        fix = (
            "Make the session's tool results searchable: "
            f"{command('ctxtop', 'index', '--session', location)}."
        )
        return fix, Fix("index_session", "Index this session's tool results", session=location)

    def _trail(self, finding: Finding, at: ToolResult | int, *steps: WhyStep) -> Trail:
        call = at if isinstance(at, int) else at.run.call
        return Trail(**vars(finding), route="session", title=f"{self.agent} session", steps=steps, call=call)
