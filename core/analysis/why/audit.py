"""Checks the searches that an agent really made: did each reply hold the word that was wanted?"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from ctxtop.core.analysis.why.history import History
from ctxtop.core.analysis.why.in_session import ToolResult, results_of
from ctxtop.core.analysis.why.searches import AgentSearch, Outcome, context_mode_tool, was_shrunk
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.search.engine import Engine
from ctxtop.core.search.matcher import holds, key_words, query_words
from ctxtop.core.session.session import Session

# Past this many occurrences a word is simply common.
_COUNTED = 20
_WORDS_CHECKED = 16


@dataclass(frozen=True)
class AuditedSearch:
    call: int
    tool: str
    engine: str
    route: str
    query: str
    reply: str
    outcome: Outcome
    word: str
    """The rarest of the query's words that is known to exist, else its longest."""
    has_word: bool
    held_by: str
    """Where else the word is, when the reply lacks it."""
    flagged: bool


@dataclass(frozen=True)
class AuditedRun:
    """One of context-mode's runs of code. It shrank if output was stored or cut, and not sent whole."""

    call: int
    tool: str
    intent: str
    reply_bytes: int
    shrank: bool


@dataclass(frozen=True)
class Audit:
    searches: tuple[AuditedSearch, ...]
    runs: tuple[AuditedRun, ...]
    flagged: int
    runs_that_shrank: int
    notes: tuple[str, ...]


def audit(session: Session, stores: Sequence[Engine], cancelled: IsCancelled | None = None) -> Audit:
    history = History(session, cancelled)
    results = results_of(history)
    made = [
        (n, each) for n, result in enumerate(results) for each in result.searches if each.outcome != "whole"
    ]
    stored, notes = _stored({word for _, search in made for word in _words(search)}, stores)
    earlier = _EarlierResults(results)
    searches = tuple(_check(search, number, earlier, stored) for number, search in made)
    runs = tuple(_run(history, each) for each in results if "execute" in context_mode_tool(each.run.tool))
    flagged, shrank = sum(search.flagged for search in searches), sum(run.shrank for run in runs)
    return Audit(searches, runs, flagged, shrank, (*notes, *session.caveats()))


class _EarlierResults:
    def __init__(self, results: list[ToolResult]) -> None:
        texts = [result.folded + b"\0" for result in results]
        self._results, self._text = results, b"".join(texts)
        self._starts = [0, *accumulate(map(len, texts))]

    def find(self, word: str, before: int) -> tuple[int, str]:
        """How often the results before that one have the word, and the first that does."""
        places: list[int] = []
        while len(places) < _COUNTED:
            at = self._text.find(fold(word), places[-1] + 1 if places else 0, self._starts[before])
            if at < 0:
                break
            places.append(at)
        first = self._results[bisect_right(self._starts, places[0]) - 1] if places else None
        return len(places), f"the result of {first.name}" if first else ""


def _words(search: AgentSearch) -> list[str]:
    words = query_words(search.query.encode(errors="replace").decode())
    return key_words(words)[:_WORDS_CHECKED]


def _stored(words: set[str], stores: Sequence[Engine]) -> tuple[dict[str, tuple[int, str]], list[str]]:
    """Each stored word's count and store, and the stores that could not be read."""
    found, notes = {}, []
    for store in stores if words else ():
        try:
            found.update(
                {word: (count, store.name) for word, count in store.frequencies(sorted(words)).items()}
            )
        except CtxtopError as error:
            notes.append(f"Not read: {error}")
    return found, notes


def _check(
    search: AgentSearch, number: int, earlier: _EarlierResults, stored: dict[str, tuple[int, str]]
) -> AuditedSearch:
    counts, holders = {}, {}
    for word in _words(search):
        count, holder = earlier.find(word, number)
        if word in stored:
            count, holder = max(count, stored[word][0]), f"the {stored[word][1]} store"
        counts[word], holders[word] = max(count, search.shown.lower().count(word.lower())), holder
    word = min(
        counts,
        key=lambda each: (not counts[each], counts[each], holds(search.shown, each), -len(each)),
        default="",
    )
    has_word = bool(word) and holds(search.shown, word)
    held_by = "" if has_word else holders.get(word, "")
    run = search.run
    return AuditedSearch(
        run.call,
        run.tool.name,
        search.engine,
        search.route,
        search.query,
        search.reply,
        search.outcome,
        word,
        has_word,
        held_by,
        bool(held_by) and search.outcome != "unanswered",
    )


def _run(history: History, result: ToolResult) -> AuditedRun:
    run, reply = result.run, history.reply(result.run)
    intent = "; ".join(search.query for search in result.searches)
    return AuditedRun(run.call, run.tool.name, intent, len(reply.encode(errors="replace")), was_shrunk(reply))
