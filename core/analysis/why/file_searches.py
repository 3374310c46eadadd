"""The agent's own searches of files for a word, by any tool. `audit` gives their reasons."""

import re

from msgspec.structs import replace

from ctxtop.core.analysis.searches.explaining import Explainer
from ctxtop.core.analysis.searches.finding import MadeSearch, searches_of
from ctxtop.core.analysis.searches.model import CheckedSearch, Reason
from ctxtop.core.analysis.searches.project import Reach
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import one_line
from ctxtop.core.search.diagnosis import NO_FIX, find_in_file, quoted
from ctxtop.core.search.findings import Finding, InFile, Question, Stage
from ctxtop.core.search.matcher import Query, holds
from ctxtop.core.session.session import Session

_MOST_EXPLAINED = 5  # Each miss is tried again with ripgrep.
# The other reasons, `absent` and `unknown`, leave the stage to the rest of the evidence.
_STAGES: dict[Reason | None, Stage] = {
    "changed": Stage.STALE,
    "bad_filter": Stage.WRONG_SCOPE,
    "filter": Stage.WRONG_SCOPE,
    "path": Stage.WRONG_SCOPE,
    "ignored": Stage.WRONG_SCOPE,
    "hidden": Stage.WRONG_SCOPE,
    "syntax": Stage.NO_MATCH,
    "case": Stage.NO_MATCH,
    "multiline": Stage.NO_MATCH,
    "encoding": Stage.NO_MATCH,
    "cut": Stage.NOT_RETURNED,
}
_ENDINGS = {"hits": "had hits", "empty": "found nothing", "cut": "was cut short", "error": "failed"}


class FileSearches:
    """Those of a session's searches of files that asked for a question's word, or for all of its keywords."""

    def __init__(self, session: Session, question: Question, reach: Reach, job: Job) -> None:
        self._session = session
        self._reach = reach
        self._job = job
        self._all = [] if question.names_an_index else searches_of(session, job)
        shown = (search for search in self._all if search.is_sure or search.request.shows != "nothing")
        about = [search for search in shown if _is_about(search, question)]
        # A search for `parseSession` says little about `session`, if there was one for the word itself.
        self.made = [search for search in about if _has_whole_words(search, question)] or about

    def explain(self) -> tuple[list[CheckedSearch], list[str]]:
        """Returns the last search and the latest misses before it, newest first, and notes on the rest."""
        if not self.made:
            return [], []
        last, *earlier = reversed(self.made)
        misses = [search for search in earlier if search.result != "hits"]
        chosen = [last, *misses][:_MOST_EXPLAINED]
        with Explainer(self._session, self._all, self._reach, self._job) as explainer:
            checked = list(map(explainer.explain, chosen))
            notes = explainer.notes() if any(search.reason for search in checked) else []
        if len(chosen) < len(self.made):
            notes.append(f"The agent searched for it {len(self.made):,} times. `ctxtop audit` has them all.")
        return checked, notes

    def locate(self, word: str) -> InFile | None:
        """Returns where the project's files have a word. ripgrep reads far more of them than Python could."""
        if self._reach.folder is None:
            return None
        with Explainer(self._session, [], self._reach, self._job) as explainer:
            match = explainer.locate(word)
        return find_in_file(self._reach.folder / match.path, word) if match else None

    def verdict(self, word: str, last: CheckedSearch, in_window: Finding | None, rest: Finding) -> Finding:
        """Returns the verdict that the `last` search leads to.

        `in_window` is what became of the word in the session's results, and `rest` is the verdict without
        this search.
        """
        request = self.made[-1].request
        asked = f"{one_line(request.program or last.tool, 30)} for {quoted(last.query)}"
        ending = f"At call {last.call} the agent's {asked} {_ENDINGS[last.result]}"
        if in_window and last.result in ("hits", "cut") and holds(last.reply, word):
            return replace(in_window, cause=f"{ending}. {in_window.cause}")
        if last.result == "hits" and request.shows != "lines" and "|" not in request.query and not in_window:
            wanted = request.shows if request.shows in ("names", "counts") else "less than whole lines"
            cause = f"{ending}. It asked only for {wanted}, so the lines were not sent."
            return Finding(Stage.FOUND, "names_only", cause, NO_FIX)
        if last.result == "hits":
            return replace(rest, cause=f"{ending}, but shows no {quoted(word)}. {rest.cause}")
        assert last.reason
        if last.reason not in _STAGES and rest.stage is Stage.FOUND:  # It was seen, but not by this search.
            stage = Stage.ABSENT if last.reason == "absent" else Stage.NO_MATCH
            return Finding(stage, last.reason, f"{ending}. {last.cause} {rest.cause}", _fix(last))
        if last.reason not in _STAGES:
            # ripgrep has read the whole project, which settles what a look at some files leaves open.
            unknown = "" if last.reason == "absent" and rest.reason == "no_store" else rest.unknown
            return replace(rest, cause=f"{ending}. {rest.cause}", unknown=unknown)
        return Finding(_STAGES[last.reason], last.reason, f"{ending}. {last.cause}", _fix(last))


def _is_about(search: MadeSearch, question: Question) -> bool:
    if question.word and search.asks_for(question.word):
        return True
    return all(search.asks_for(term.word) for term in Query(question.query).keywords)


def _has_whole_words(search: MadeSearch, question: Question) -> bool:
    pattern = fold(re.sub(r"\\[A-Za-z]", " ", search.request.query).replace("\\", ""))
    return all(term.stands_in(pattern) for term in Query(question.word or question.query).keywords)


def _fix(search: CheckedSearch) -> str:
    """Only a search that has been seen to find the line is recommended."""
    if search.match and search.retry:
        run = f"the agent run `{search.retry}`, which finds {search.match.place}."
        may_be_meant = search.reason in ("path", "filter") and not search.flagged
        return f"If it was meant to look further, have {run}" if may_be_meant else f"Have {run}"
    if search.found_later:
        return f"Nothing to fix: the agent found it at call {search.found_later.call}."
    if search.reason == "absent":
        return "Nothing to fix: the search was right to find nothing."
    return "None is known to work. If the project is in another place now, name it with --project."
