"""Checks an agent's searches of an index: did each reply hold the word that was wanted?"""

import shlex
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ctxtop.core.analysis.searches.model import CheckedRun, CheckedSearch, Reason, SearchResult
from ctxtop.core.analysis.why.in_session import ToolResult, results_of, run_name
from ctxtop.core.analysis.why.searches import (
    AgentSearch,
    context_mode_tool,
    reply_to,
    was_shrunk,
)
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.matcher import holds, key_words, query_words
from ctxtop.core.search.stores import Engine
from ctxtop.core.session.session import Session

# Past this many occurrences a word is simply common.
_COUNTED = 20
_WORDS_CHECKED = 16
_RESULTS: dict[str, SearchResult] = {"answered": "hits", "empty": "empty"}


class IndexSearches(NamedTuple):
    searches: list[CheckedSearch]
    runs: list[CheckedRun]
    notes: list[str]


def check_index_searches(session: Session, stores: Sequence[Engine], job: Job) -> IndexSearches:
    results = results_of(session, job)
    made = [(number, search) for number, result in enumerate(results) for search in result.real_searches]
    stored, notes = _stored({word for _, search in made for word in _words(search)}, stores)
    earlier = _EarlierResults(results)
    searches = [_check(search, number, earlier, stored, session.reader.id) for number, search in made]
    runs = [_run(session, result) for result in results if "execute" in context_mode_tool(result.run.tool)]
    return IndexSearches(searches, runs, notes)


class _EarlierResults:
    def __init__(self, results: list[ToolResult]) -> None:
        texts = [result.folded + b"\0" for result in results]
        self._results = results
        self._text = b"".join(texts)
        self._starts = [0, *accumulate(map(len, texts))]

    def find(self, word: str, before: int) -> tuple[int, str]:
        """Returns how often the results before number `before` have the word, and names the first."""
        needle = fold(word)
        end = self._starts[before]
        places: list[int] = []
        place = self._text.find(needle, 0, end)
        while place >= 0 and len(places) < _COUNTED:
            places.append(place)
            place = self._text.find(needle, place + 1, end)
        if not places:
            return 0, ""
        first = self._results[bisect_right(self._starts, places[0]) - 1]
        return len(places), f"the result of {run_name(first.run)}"


def _words(search: AgentSearch) -> list[str]:
    words = query_words(search.query.encode(errors="replace").decode())
    return key_words(words)[:_WORDS_CHECKED]


def _stored(words: set[str], stores: Sequence[Engine]) -> tuple[dict[str, tuple[int, str]], list[str]]:
    """Returns each stored word's count and store, and notes on the stores that could not be read."""
    found: dict[str, tuple[int, str]] = {}
    notes = []
    for store in stores if words else ():
        try:
            found |= {word: (count, store.name) for word, count in store.frequencies(sorted(words)).items()}
        except CtxtopError as error:
            notes.append(f"Not read: {error}")
    return found, notes


def _check(
    search: AgentSearch,
    number: int,
    earlier: _EarlierResults,
    stored: dict[str, tuple[int, str]],
    session_id: str,
) -> CheckedSearch:
    counts = {}
    known_from = {}
    for word in _words(search):
        count, known_from[word] = earlier.find(word, number)
        if word in stored:
            stored_count, store = stored[word]
            count = max(count, stored_count)
            known_from[word] = f"the {store} store"
        counts[word] = max(count, search.shown.lower().count(word.lower()))

    def most_wanted_first(word: str) -> tuple[bool, int, bool, int]:
        """The rarest word that exists. Among equals, one that the reply lacks, and then the longest."""
        return not counts[word], counts[word], holds(search.shown, word), -len(word)

    word = min(counts, key=most_wanted_first, default="")
    has_word = bool(word) and holds(search.shown, word)
    held_by = "" if has_word else known_from.get(word, "")
    is_flagged = bool(held_by) and search.outcome != "unanswered"
    result = _RESULTS.get(search.outcome, "error")
    reason: Reason | None = None if result == "hits" else "unknown"
    cause = f"The reply lacks “{word}”, which is in {held_by}." if is_flagged else ""
    return CheckedSearch(
        retry=shlex.join(["ctxtop", "why", search.query, "--session", session_id]) if is_flagged else "",
        tell_agent=f"Your search for `{search.query}` missed. {cause}" if is_flagged else "",
        call=search.run.call,
        tool=search.run.tool.name,
        engine=search.engine,
        route=search.route,
        query=search.query,
        result=result,
        reason=reason,
        cause=cause,
        reply=search.reply,
        outcome=search.outcome,
        word=word,
        has_word=has_word,
        held_by=held_by,
        flagged=is_flagged,
    )


def _run(session: Session, result: ToolResult) -> CheckedRun:
    run = result.run
    reply = reply_to(session, run)
    intent = "; ".join(search.query for search in result.searches)
    return CheckedRun(run.call, run.tool.name, intent, len(reply.encode(errors="replace")), was_shrunk(reply))
