"""Gives each empty or cut search its reason, and flags the few that a person should know of."""

import re
from datetime import datetime
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.analysis.searches.aftermath import CALLS_FOLLOWED, Aftermath, Sighting
from ctxtop.core.analysis.searches.finding import NO_REPLY, NOT_RUN, MadeSearch, searches_of
from ctxtop.core.analysis.searches.loosening import (
    Scope,
    command_for,
    fixed_part,
    near_trials,
    roots_of,
    wide_trial,
)
from ctxtop.core.analysis.searches.model import CheckedSearch, FileMatch, Reason, SearchOutcome
from ctxtop.core.analysis.searches.patterns import (
    Fault,
    as_plain_text,
    escaped,
    fault_in,
    filter_fault,
    line_matcher,
)
from ctxtop.core.analysis.searches.project import OutOfTime, Project, Reach, Rejected, canonical, ripgrep
from ctxtop.core.analysis.searches.retrying import Found, Retrial
from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.searches import SearchRequest
from ctxtop.core.session.session import Session

_OUT_OF_TIME = "Not tried again: the time ran out."
_SHARED_REPLY = "Its own output cannot be told apart in the reply, so its result is ctxtop's reading."
_NOT_SHOWN = "Its output was not shown, so it may have found nothing."
_CAUSES: dict[Reason, str] = {
    "bad_filter": "A glob with a slash starts at the top folder, so {globs} selects no file.",
    "syntax": "Its brackets or signs are read as a regular expression, but the text has them as they are.",
    "case": "It is there in another letter case.",
    "filter": "It is only in files that the filter leaves out.",
    "path": "It is not in {paths}, but it is elsewhere.",
    "ignored": "It is only in files that are ignored, which the search passes over.",
    "hidden": "It is only in hidden files, which the search passes over.",
    "multiline": "It is there with a line break or more space in it, which the pattern cannot match.",
    "encoding": "It is in a file that is not UTF-8 text, which the search cannot read.",
    "changed": "The search finds it now, in a file that was written afterwards.",
}
# What an error's wording shows, the first that fits.
_ERRORS: tuple[tuple[Reason, str], ...] = (
    ("multiline", r"literal \S+ is not allowed"),
    ("syntax", r"regex|regular expression|repetition|[Uu]nmatched|not balanced|unrecognized (?:flag|option)"),
    ("bad_filter", r"unrecognized file type|parsing glob|no matches found: -"),
    ("path", r"does not exist|No such file or directory|no matches found|[Cc]annot find path|Is a directory"),
)
# A model says that something is not there, or is pleased that nothing was found.
_DENIAL = re.compile(
    r"(?i)^\W*(?:good|great|perfect|clean|all (?:clean|clear|good))\b"
    r"|\b(?:no|zero|none|nothing|nowhere|never|unused|missing|absent)\b"
    r"|(?:\bnot|n't) (?:\w+ )?"
    r"(?:exist|used|defined|found|present|referenced|called|implemented|set|have|appear)"
)
# The agent chose its path and filter, and may well mean "not in there". It did not choose these.
_UNINTENDED = ("case", "ignored", "hidden", "multiline", "encoding")


class _Verdict(Struct):
    reason: Reason | None
    cause: str = ""
    match: FileMatch | None = None
    mended: SearchRequest | None = None
    could_not_work: bool = False
    is_harmless: bool = False
    """Without its fault, the search finds nothing in the project's files either."""
    notes: list[str] = []


class Explainer:
    """Close it when done, which deletes the earlier versions of files that it has unpacked."""

    def __init__(
        self,
        session: Session,
        searches: list[MadeSearch],
        reach: Reach,
        job: Job | None = None,
        verdicts: "dict[object, _Verdict] | None" = None,
    ) -> None:
        """`verdicts` keeps what trying searches has shown, for a later explainer of the same session."""
        self._verdicts = {} if verdicts is None else verdicts
        self._session = session
        self._reach = reach
        self._job = job or Job()
        self._project = Project(reach, session, self._job) if reach.folder and ripgrep() else None
        self._root = reach.recorded or canonical(session.reader.cwd)
        self._aftermath = Aftermath(session, searches, self._root)
        self._untried = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._project:
            self._project.close()

    def notes(self) -> list[str]:
        """What limited the explanations so far."""
        notes = [self._reach.note] if self._reach.note else []
        if self._reach.folder and not self._project:
            notes.append(
                "ripgrep was not found, so only the transcript was used. Install ctxtop again, or rg."
            )
        if self._untried:
            count = plural(self._untried, "search was", "searches were")
            notes.append(
                f"{count} not tried again within {self._reach.seconds:g} s. --seconds allows longer."
            )
        return notes

    def locate(self, word: str) -> FileMatch | None:
        """Where a word is in the project's files as they are now, in any letter case."""
        request = SearchRequest(program="rg", folder=self._root, patterns=(escaped(word),), sees_hidden=True)
        if self._project is None:
            return None
        try:
            found = Retrial(self._project, request, None, came_back_empty=False).first_found()
        except (OutOfTime, Rejected):
            return None
        return self._fit_to_show(replace(found.match, has_changed=False)) if found else None

    def explain(self, search: MadeSearch) -> CheckedSearch:
        self._job.check()
        request = search.request
        sighting = None
        said = ""
        is_silent = request.shows == "nothing"
        if search.result == "hits":
            verdict = _Verdict(None, _NOT_SHOWN if is_silent and not search.is_sure else "")
        else:
            said = self._aftermath.said_after(search.run.call)
            sighting = self._aftermath.sighting(search) if search.result != "cut" else None
            key = (search.run.request, request, search.result)
            verdict = self._verdicts.get(key) or self._verdict(search)
            if verdict.cause != _OUT_OF_TIME:
                self._verdicts[key] = verdict
            # The transcript may show what no commit has.
            if verdict.reason in ("unknown", "absent") and search.result == "empty" and sighting:
                verdict = self._by_sighting(request, sighting) or _in_spite_of_sighting(verdict)
        # A glob that selects nothing is a fault even beside others that do.
        if search.result in ("hits", "cut") and (fault := filter_fault(request)):
            verdict = _Verdict(verdict.reason, fault.cause, None, fault.meant, could_not_work=True)
        notes = verdict.notes if search.is_sure or is_silent else [*verdict.notes, _SHARED_REPLY]
        is_flagged = verdict.could_not_work
        if sighting is None and _is_misled(search, verdict, said):
            is_flagged = is_flagged or not self._aftermath.follows_an_edit(search)
        if verdict.is_harmless and sighting is None:
            notes = [*notes, "Without that fault it finds nothing either."]
            is_flagged = verdict.reason == "bad_filter"  # What a pattern was meant to be is only a guess.
        retry = command_for(verdict.mended, self._root) if verdict.mended and not request.obstacle else ""
        match = self._fit_to_show(verdict.match) if verdict.match else None
        return CheckedSearch(
            call=search.run.call,
            tool=search.tool,
            query=request.query,
            where=self._where(request),
            result=search.result,
            reason=verdict.reason,
            flagged=is_flagged,
            cause=verdict.cause,
            match=match,
            retry=retry,
            found_later=self._aftermath.found_later(search, sighting) if sighting else None,
            said_next=said,
            tell_agent=_for_the_agent(search, verdict, retry, self._root),
            notes=tuple(notes),
            engine=request.program or self._session.agent.name,
            route="shell" if request.program else "tool",
            reply=search.output,
            outcome=_outcome(search),
            has_word=search.result in ("hits", "cut"),
        )

    # The reason.

    def _verdict(self, search: MadeSearch) -> _Verdict:
        request = search.request
        if search.result == "cut":
            return self._of_cut(search)
        if search.result == "error" and not filter_fault(request):
            return self._of_error(search)
        if fault := fault_in(request):
            return self._of_fault(search, fault)
        try:
            return self._by_trying(search)
        except Rejected as rejection:
            return self._of_rejection(search, str(rejection))

    def _retrial(self, search: MadeSearch, request: SearchRequest) -> Retrial | str:
        """What tries `request` again, or else a clause that says why nothing can."""
        project = self._project
        if request.obstacle:
            return request.obstacle
        if project is None:
            return "the project's files were not read"
        if any(project.relative(fixed_part(root)) is None for root in roots_of(request)):
            return "it looks outside the project"
        return Retrial(project, request, self._time_of(search), came_back_empty=request is search.request)

    def _time_of(self, search: MadeSearch) -> datetime | None:
        return self._session.ledger.entries[search.run.call - 1].call.time

    def _by_trying(self, search: MadeSearch) -> _Verdict:
        request = search.request
        retrial = self._retrial(search, request)
        if isinstance(retrial, str):
            return _Verdict("unknown", f"Not tried again: {retrial}.")
        try:
            if name := retrial.unknown_type():
                cause = f"ripgrep has no type of file called {name}, so nothing was searched."
                return self._of_fault(search, Fault("bad_filter", cause, replace(request, types=())))
            found = retrial.first_found()
            commit = "" if found else retrial.commit
        except OutOfTime:
            self._untried += 1
            return _Verdict("unknown", _OUT_OF_TIME)
        if found is None:
            notes = [f"Files that have changed since were read as of commit {commit[:7]}."] if commit else []
            if self._reach.may_read:
                return _Verdict("absent", "It is in no file that an agent may be shown.")
            if not retrial.has_read_ignored:
                notes.append("The ignored files are too many, and only some were searched.")
            where = "the project" if retrial.has_read_ignored else "the project that is not ignored"
            return _Verdict("absent", f"It matches no file of {where}.", notes=notes)
        if request.piped_through and found.reason in ("unknown", "changed"):
            cause = f"It had matches, and `{one_line(request.piped_through, 60)}` dropped them all."
            return _Verdict("filter", cause, found.match, found.request)
        reason = _unexpected(request, found) if found.reason == "unknown" else found.reason
        if reason == "unknown":
            cause = "The same search finds it now, and nothing shows why it did not then."
            return _Verdict(reason, cause, found.match, found.request)
        cause = found.cause or self._cause(reason, request)
        if reason == "syntax" and found.reason == "unknown":
            cause = "grep does not read \\d as a digit."
        is_broken = search.is_sure and (found.is_fault or reason in ("syntax", "bad_filter"))
        return _Verdict(reason, cause, found.match, found.request, is_broken)

    def _of_fault(self, search: MadeSearch, fault: Fault) -> _Verdict:
        verdict = _Verdict(fault.reason, fault.cause, None, fault.meant, could_not_work=True)
        self._add_match(verdict, search, fault.meant)
        return verdict

    def _add_match(self, verdict: _Verdict, search: MadeSearch, request: SearchRequest) -> None:
        """Looks for the line that a search would have found, had it been `request`."""
        retrial = self._retrial(search, request)
        if isinstance(retrial, str):
            return
        try:
            found = retrial.first_found()
        except Rejected:
            return
        except OutOfTime:
            self._untried += 1
            return
        if found and (search.result == "error" or found.reason not in ("path", "filter")):
            verdict.match = found.match
            verdict.mended = found.request
        else:
            verdict.is_harmless = verdict.could_not_work

    def _of_rejection(self, search: MadeSearch, message: str) -> _Verdict:
        """Some tools answer "no matches" when ripgrep has refused to search."""
        request = search.request
        if request.syntax != "ripgrep" or "regex parse error" not in message:
            return _Verdict("unknown", "Not tried again: ripgrep does not take the pattern.")
        detail = message.strip().splitlines()[-1].removeprefix("error: ")
        cause = f"ripgrep rejects the pattern ({detail}), so nothing was searched."
        return self._of_fault(search, Fault("syntax", cause, _as_text(request)))

    def _of_error(self, search: MadeSearch) -> _Verdict:
        """The model saw the error, so it is not flagged."""
        request = search.request
        message = re.sub(r"</?\w+>", "", search.output)
        reason: Reason = next((reason for reason, mark in _ERRORS if re.search(mark, message)), "unknown")
        is_ours = search.lines in ([NOT_RUN], [NO_REPLY])
        verdict = _Verdict(reason, message if is_ours else f"It failed: {one_line(message, 160)}")
        fault = fault_in(request)
        if reason == "syntax" and "regex" in message:
            verdict.mended = fault.meant if fault else _as_text(request)
        elif reason == "syntax" and request.query.startswith("-"):
            verdict.mended = request
        elif reason in ("multiline", "bad_filter"):
            verdict.mended = fault.meant if fault else replace(request, types=())
        if verdict.mended or reason == "path":
            self._add_match(verdict, search, verdict.mended or request)
        return verdict

    def _of_cut(self, search: MadeSearch) -> _Verdict:
        request = search.request
        cause = "The agent cut the reply short."
        if request.limit and len(search.lines) >= request.limit:
            cause = f"The reply is as long as its limit of {plural(request.limit, 'line')}."
        verdict = _Verdict("cut", cause, None, request)
        retrial = self._retrial(search, request)
        if isinstance(retrial, str) or request.piped_through or request.shows not in ("lines", "names"):
            return verdict
        try:
            if found := retrial.first_unseen(search.lines):
                verdict.match = found.match
                verdict.mended = found.request
            else:
                verdict.notes.append("The files that were there then have no further match now.")
        except Rejected:
            pass
        except OutOfTime:
            self._untried += 1
        return verdict

    def _by_sighting(self, request: SearchRequest, sighting: Sighting) -> _Verdict | None:
        """Tries the loosened searches on the one line that the agent came upon."""
        if not sighting.path or request.types:
            return None
        wide = wide_trial(request, self._root)
        for trial in (None, *near_trials(request), wide):
            tried = trial.request if trial else request
            if request.by_name:
                matches = True
            elif sighting.by:  # The same pattern found the file, perhaps only by ignoring case.
                matches = tried.ignores_case or not sighting.by.ignores_case
            else:
                matches = line_matcher(tried)(sighting.line)
            if matches and Scope(tried).covers(sighting.path):
                if trial is None:
                    return None
                cause = trial.cause or self._cause(trial.reason, request).replace(" only ", " ")
                is_broken = trial.reason in ("syntax", "bad_filter")
                mended = replace(tried, sees_hidden="/." in sighting.path, sees_ignored=False)
                return _Verdict(trial.reason, cause, None, mended, is_broken)
        return None

    def _cause(self, reason: Reason, request: SearchRequest) -> str:
        paths = ", ".join(map(self._short, roots_of(request)))
        if request.by_name and reason == "path":
            return "Such a name is only in another folder."
        return _CAUSES[reason].format(globs=" ".join(request.globs), paths=one_line(paths, 80))

    def _short(self, path: str) -> str:
        return "." if path == self._root else path.removeprefix(f"{self._root}/")

    def _where(self, request: SearchRequest) -> str:
        paths = [self._short(root) for root in roots_of(request)]
        filters = [*request.globs, *request.path_globs, *(f"type {name}" for name in request.types)]
        if request.by_name and not request.patterns:
            filters = [word for word in filters if word.startswith(("!", "type "))]
        return " ".join([*(path for path in paths if path != "." or len(paths) > 1), *filters])

    def _fit_to_show(self, match: FileMatch) -> FileMatch:
        """A person may be sharing the screen. An agent gets only the place, to read under its own rules.

        Masking would not do, since one line from the middle of a private key has no telling shape.
        """
        if is_credential_file(match.path) or self._reach.may_read:
            return replace(match, text="")
        return match


class SearchLog:
    """A growing session's searches. Each is tried again once, and only the newest are explained anew."""

    def __init__(self, session: Session, reach: Reach) -> None:
        self.session = session
        self.notes: list[str] = []
        self.reach = reach
        self._reader = session.reader
        self._verdicts: dict[object, _Verdict] = {}
        self._settled: list[CheckedSearch] = []
        self._settled_calls = 0

    def catch_up(self, job: Job | None = None) -> list[CheckedSearch]:
        """Every search so far."""
        session = self.session
        if session.reader is not self._reader:  # The file was replaced, and has been read again.
            self._reader = session.reader
            self._settled = []
            self._settled_calls = 0
        calls = len(session.ledger.entries)
        made = searches_of(session, job, self._settled_calls + 1)
        # If the time runs out, it should do so on the oldest searches, and on those that had some answer.
        order = sorted(range(len(made)), key=lambda place: (made[place].result == "cut", -place))
        with Explainer(session, made, self.reach, job, self._verdicts) as explainer:
            explained = {place: explainer.explain(made[place]) for place in order}
            self.notes = explainer.notes()
        searches = self._settled + [explained[place] for place in range(len(made))]
        self._settled_calls = max(calls - CALLS_FOLLOWED - 1, self._settled_calls)
        self._settled = [search for search in searches if search.call <= self._settled_calls]
        return searches


def _in_spite_of_sighting(verdict: _Verdict) -> _Verdict:
    if verdict.reason != "absent":
        return verdict
    return _Verdict("unknown", "The project's files do not show it, but the agent came upon it soon after.")


def _as_text(request: SearchRequest) -> SearchRequest:
    return as_plain_text(request) or replace(request, syntax="fixed")


def _unexpected(request: SearchRequest, found: Found) -> Reason:
    """Why a search missed a line that it should have found. An agent's `grep` may be one that skips files."""
    if found.request.sees_ignored:
        return "ignored"
    if request.syntax in ("basic", "extended") and "\\d" in request.query:
        return "syntax"
    return "hidden" if found.request.sees_hidden else "unknown"


def _is_misled(search: MadeSearch, verdict: _Verdict, said: str) -> bool:
    """Whether the model next said that the thing is not there, although it was."""
    match = verdict.match
    if not (search.is_sure and match and verdict.reason in _UNINTENDED):
        return False
    return bool(_DENIAL.search(said)) and (bool(match.commit) or not match.has_changed)


def _for_the_agent(search: MadeSearch, verdict: _Verdict, retry: str, root: str) -> str:
    if not retry or verdict.reason in ("changed", "unknown"):
        return ""
    ending = {"empty": "found nothing", "cut": "was cut short", "error": "failed", "hits": "left files out"}
    place = f" See {verdict.match.place}." if verdict.match else ""
    query = one_line(search.request.query, 80)
    opening = f"Your search for `{query}` {ending[search.result]}."
    start = "" if canonical(search.request.folder) == root else f" in {root}"
    return f"{opening} {verdict.cause}{place} Search again{start} with: {retry}"


def _outcome(search: MadeSearch) -> SearchOutcome:
    if search.result != "error":
        return "empty" if search.result == "empty" else "answered"
    if search.lines == [NO_REPLY]:
        return "unanswered"
    return "refused" if search.lines == [NOT_RUN] else "failed"
