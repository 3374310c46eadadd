"""The last two steps, which only a transcript shows: was the word sent, and is it still in the window?"""

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from ctxtop.core.analysis.searches.project import Reach
from ctxtop.core.analysis.why.file_searches import FileSearches
from ctxtop.core.analysis.why.model import SessionTrail, WhyStep
from ctxtop.core.analysis.why.searches import (
    AgentSearch,
    context_mode_tool,
    reply_to,
    run_output,
    searches_in,
)
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block, Category
from ctxtop.core.search.diagnosis import NO_FIX, command, index_here, quoted, search_for
from ctxtop.core.search.findings import Finding, FixAction, Question, Stage
from ctxtop.core.search.matcher import Term, holds, is_filler, query_words
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.transcripts.fates import BlockFates
from ctxtop.core.search.transcripts.kept import kept_texts
from ctxtop.core.search.transcripts.outputs import CutWord, SavedOutputs, kept_out_digest
from ctxtop.core.session.session import Session, ToolRun

_MESSAGES = (Category.USER, Category.ASSISTANT, Category.INSTRUCTIONS, Category.SUMMARY)
_MAY_BE_INDEXED_LATER = (
    "The store does not record what it held at the time: the word may have been indexed later."
)
_MATCH_NOT_KNOWN = (
    "The output is in no store that was read, so it is not known which word of the query matched."
)


class ToolResult(Struct, frozen=True):
    run: ToolRun
    folded: bytes
    """Its text, less what only repeats the request."""
    searches: list[AgentSearch]

    @property
    def real_searches(self) -> list[AgentSearch]:
        """The searches, less those of a run whose output came back whole."""
        return [search for search in self.searches if search.outcome != "whole"]


def run_name(run: ToolRun) -> str:
    return f"{one_line(f'{run.tool.short_name} {run.tool.subject}', 50)} (call {run.call})"


def results_of(session: Session, job: Job) -> list[ToolResult]:
    results = []
    for run in session.tool_runs():
        job.check()
        if re.search(r"\bctxtop (why|audit)\b", run.tool.subject):
            continue  # An explanation repeats the word that it is about.
        searches = searches_in(session, run)
        if searches:
            text = "\n".join(dict.fromkeys(search.shown for search in searches))
        else:
            text = reply_to(session, run)
            text = run_output(text) if context_mode_tool(run.tool) else text
        results.append(ToolResult(run, fold(text), searches))
    return results


def has_searched(session: Session, question: Question, job: Job) -> bool:
    """Whether the agent searched for what the question is about, by any tool."""
    if FileSearches(session, question, Reach(), job).made:
        return True
    made = [search for run in session.tool_runs() for search in searches_in(session, run)]
    return _last_search_for(question.query, made) is not None


def _last_search_for(query: str, searches: list[AgentSearch]) -> AgentSearch | None:
    """Returns the last search of an index with this query or, failing that, with all of its words."""
    query = query.lower()
    made = [search for search in searches if search.outcome != "whole"]
    words = {word for word in query_words(query) if not is_filler(word)}
    same = [search for search in made if search.query.lower().split() == query.split()]
    wider = [search for search in made if words and words <= set(query_words(search.query.lower()))]
    return next(reversed(same or wider), None)


class SessionExaminer:
    def __init__(
        self, session: Session, question: Question, stores: Sequence[Store], reach: Reach, job: Job
    ) -> None:
        """`stores` are those that the caller may see."""
        self._session = session
        self._stores = stores
        self._job = job
        self._fates = BlockFates(session)
        self._results = results_of(session, self._job)
        self.path = session.location.path
        self.agent = session.agent.title
        made = [search for result in self._results for search in result.searches]
        self.search = _last_search_for(question.query, made)
        self.file_searches = FileSearches(session, question, reach, self._job)

    def notes(self, has_stores: bool) -> list[str]:
        session = f"Session {one_line(self._session.reader.id, 40)}"
        if search := self.search:
            asked = f"searched {search.engine} for {quoted(search.query)}"
            return [f"{session}: at call {search.run.call} the agent {asked}."]
        if self.file_searches.made:
            return [f"{session}: {one_line(self._session.title, 60)}"]
        predictions = ", so the stores' replies are predictions" if has_stores else ""
        return [f"{session}: the agent made no search for this{predictions}."]

    def frequency(self, word: str) -> int:
        needle = fold(word)
        return sum(result.folded.count(needle) for result in self._results)

    def after_search(self, word: str) -> SessionTrail | None:
        """Returns what became of the real search's reply, or None if that search did not return the word."""
        search = self.search
        assert search
        call = search.run.call
        if holds(search.shown, word):
            return self._in_window(word, self._runs_with(word) or [search.run])
        if search.outcome == "refused":
            is_throttled = "BLOCKED" in search.reply
            limit = "limit of 8 searches a minute" if is_throttled else "cap on one reply's size"
            cause = f"context-mode did not answer the search at call {call}, because of its {limit}."
            again = search_for(search.query, "Search again, with fewer calls and queries.")
            finding = Finding(Stage.NOT_RETURNED, "throttled", cause, *again)
            return self._trail(finding, call, WhyStep("ranked", False, one_line(search.reply)))
        if search.outcome == "failed":
            cause = f"The search at call {call} failed: {one_line(search.reply, 100)}"
            again = search_for(search.query, "Search again.")
            finding = Finding(Stage.NOT_RETURNED, "search_failed", cause, *again)
            return self._trail(finding, call, WhyStep("matched", False, "the tool reported an error"))
        # The record of a search repeats the query, so only a reply that says it was cut can count.
        was_cut = any(map(self._session.reader.cut, search.run.results))
        return self._cut(word, [search.run]) if was_cut else None

    def missed(self, word: str, stored: bool) -> SessionTrail | None:
        """Explains a real reply that lacks the word, where no store's present state accounts for that."""
        search = self.search
        assert search
        lacks = f"The reply at call {search.run.call} lacks {quoted(word)}"
        if stored and search.outcome != "unanswered":
            stage = Stage.NOT_IN_SLICE if search.outcome == "answered" else Stage.NOT_RETURNED
            cause = f"{lacks}, although the same search would return it now."
            again = search_for(search.query, "Search again.")
            finding = Finding(stage, "reply_differs", cause, *again, _MAY_BE_INDEXED_LATER)
        elif search.route == "intent" and search.outcome == "answered":
            cause = f"{lacks}: a section matched, but the preview shows only the start of its first line."
            finding = Finding(
                Stage.NOT_IN_SLICE, "first_line_only", cause, *index_here(None), _MATCH_NOT_KNOWN
            )
        else:
            return None
        step = WhyStep("slice", False, f"the real reply, {len(search.reply):,} characters, lacks it")
        return self._trail(finding, search.run.call, step)

    def never_stored(self, word: str) -> Finding | None:
        """Explains a word that a tool returned and no store has. Returns None if no tool returned it."""
        first = next(iter(self._results_with(word)), None)
        if first is None:
            return None
        if context_mode_tool(first.run.tool).startswith("execute") and not first.real_searches:
            cause = (
                f"{quoted(word)} came back whole from {run_name(first.run)}, and context-mode stores output "
                "only above 5,000 bytes with an intent, or 102,400 without."
            )
            return Finding(Stage.NOT_INDEXED, "short_output", cause, *self._index())
        cause = f"{quoted(word)} is in the result of {run_name(first.run)}, but in no store now."
        unknown = "A store may have held it, and purged or evicted it since."
        return Finding(Stage.NOT_INDEXED, "never_indexed", cause, *self._index(), unknown)

    def in_results(self, word: str) -> SessionTrail | None:
        """Follows the word through the session's tool results, whatever asked for them."""
        if runs := self._runs_with(word):
            return self._in_window(word, runs)
        others = [result.run for result in self._results if not result.searches]
        return self._kept_out(word, others) or self._cut(word, others)

    def in_messages(self, word: str) -> SessionTrail | None:
        """Follows the word through messages, and through results that no call asked for, as in a fork."""
        asked_for = self._result_blocks(self._session.tool_runs())
        categories = (*_MESSAGES, Category.TOOL_RESULTS)
        blocks = [block for block in self._blocks_with(word, categories) if block not in asked_for]
        if not blocks:
            return None
        block = self._last_to_leave(blocks)
        if block.category is Category.TOOL_RESULTS:
            return self._window_trail(word, block, f"the result of {block.label}")
        where = f"a message ({block.category.label.lower()}), and in no tool result"
        return self._window_trail(word, block, where)

    def _results_with(self, word: str) -> list[ToolResult]:
        term = Term(word)
        return [result for result in self._results if term.found_in(result.folded)]

    def _runs_with(self, word: str) -> list[ToolRun]:
        return [result.run for result in self._results_with(word)]

    def _blocks_with(self, word: str, categories: tuple[Category, ...]) -> list[Block]:
        term = Term(word)
        blocks = (block for block in self._fates.lifetimes if block.category in categories)
        return [block for block in blocks if term.found_in(fold(self._text(block)))]

    def _text(self, block: Block) -> str:
        self._job.check()
        return self._session.reader.text(block)

    def _result_blocks(self, runs: list[ToolRun]) -> dict[Block, ToolRun]:
        """Returns the blocks of the runs' results, with the copies that a compaction kept or shortened."""
        lifetimes = self._fates.lifetimes
        blocks = {block: run for run in runs for block in run.results if block in lifetimes}
        by_id = {run.tool.id: run for run in runs if run.tool.id}
        for block in lifetimes:
            if block.category is Category.TOOL_RESULTS and block.tool and block.tool.id in by_id:
                blocks[block] = by_id[block.tool.id]
        return blocks

    def _last_to_leave(self, blocks: list[Block]) -> Block:
        return max(blocks, key=lambda block: self._fates.lifetimes[block].left or float("inf"))

    def _in_window(self, word: str, runs: list[ToolRun]) -> SessionTrail:
        run_of = self._result_blocks(runs)
        with_word = [block for block in run_of if holds(self._text(block), word)]
        block = self._last_to_leave(with_word or list(run_of))
        return self._window_trail(word, block, f"the result of {run_name(run_of[block])}")

    def _window_trail(self, word: str, block: Block, where: str) -> SessionTrail:
        name = quoted(word)
        entered, left, _ = self._fates.lifetimes[block]
        sent = WhyStep("sent", True, f"in {where}, from call {entered}")
        if left is None:
            finding = Finding(Stage.FOUND, "found", f"{name} is in the window now, in {where}.", NO_FIX)
            return self._trail(finding, entered, sent, WhyStep("window", True, "still there"))
        if entered == left:
            cause = f"{name} came back in {where}, but a compaction took it before call {left}."
            step = WhyStep("window", False, f"compacted on arrival, before call {left}")
            return self._trail(Finding(Stage.DROPPED, "dropped", cause, *self._index()), left, step)
        if any(map(self._fates.in_window, self._blocks_with(word, (Category.SUMMARY,)))):
            cause = f"{name} left the window with {where} at call {left}, but the summary still mentions it."
            finding = Finding(Stage.FOUND, "in_summary", cause, *self._index())
            return self._trail(finding, left, sent, WhyStep("window", True, "only in the summary"))
        was_compacted = self._fates.fate(block) == "dropped"
        how = "a compaction" if was_compacted else "a rewind or the clearing of old results"
        cause = f"{name} reached the model in {where}, but {how} took it out of the window at call {left}."
        fix = self._index() if block.category is Category.TOOL_RESULTS else ("Tell the agent again.", None)
        step = WhyStep("window", False, f"left at call {left}, in {how}")
        return self._trail(Finding(Stage.DROPPED, "dropped", cause, *fix), left, sent, step)

    def _kept_out(self, word: str, runs: list[ToolRun]) -> SessionTrail | None:
        """Returns a trail for the last of the runs whose result has the word and was replaced by the hook."""
        for run in reversed(runs):
            for block in run.results:
                if kept_out_digest(self._text(block)) and holds(self._kept_text(block), word):
                    cause = (
                        f"{quoted(word)} is in the output of {run_name(run)}, "
                        "but ctxtop's hook sent the model a short record in place of that."
                    )
                    fix = "Tell the agent to look for it with ctxtop's search, or to repeat the call."
                    step = WhyStep("sent", False, "the model got a record without it")
                    return self._trail(Finding(Stage.NOT_SENT, "kept_out", cause, fix), run.call, step)
        return None

    def _kept_text(self, block: Block) -> str:
        return self._saved_outputs.whole_result(self._session, block)

    @cached_property
    def _saved_outputs(self) -> SavedOutputs:
        return SavedOutputs(kept=kept_texts(self._session.location, self._stores))

    def _cut(self, word: str, runs: list[ToolRun]) -> SessionTrail | None:
        """Returns a trail for the last of the runs from whose output the agent cut the word, if any."""
        cut_word = CutWord(self._session, word, self._job)
        for run in reversed(runs):
            self._job.check()
            if place := cut_word.place_in(run):
                in_output = f"{quoted(word)} is in the output of {run_name(run)}"
                cause = f"{in_output}, but the agent cut that before the model saw it."
                through_ctxtop = command("ctxtop", "run", "--find", word, "--", "COMMAND")
                fix = f"Ask for less at once, or run the command as {through_ctxtop}."
                sent = len(reply_to(self._session, run))
                step = WhyStep(
                    "sent", False, f"the model got {sent:,} characters without it; it is in {place}"
                )
                return self._trail(Finding(Stage.NOT_SENT, "cut_by_agent", cause, fix), run.call, step)
        return None

    def _index(self) -> tuple[str, FixAction]:
        """Returns the advice to index this session's results, and the action that does it."""
        session = str(self._session.location)
        index = command("ctxtop", "index", "--session", session)
        title = "Index this session's tool results"
        action = FixAction("index_session", title, path=None, query="", session=session, store=None)
        return f"Make the session's tool results searchable: {index}.", action

    def _trail(self, finding: Finding, call: int, *steps: WhyStep) -> SessionTrail:
        return SessionTrail(finding, f"{self.agent} session", list(steps), call)
