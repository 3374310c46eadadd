"""What followed a search in the transcript: what the model said, and where it came upon the thing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ctxtop.core.analysis.searches.finding import MadeSearch
from ctxtop.core.analysis.searches.loosening import Scope, fixed_part, one_file_of, roots_of, wide_trial
from ctxtop.core.analysis.searches.model import FoundLater
from ctxtop.core.analysis.searches.patterns import as_plain_text, fault_in, line_matcher, plain_words
from ctxtop.core.analysis.searches.project import canonical
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import ASSISTANT, Block
from ctxtop.core.model.searches import SearchRequest
from ctxtop.core.session.session import Session, ToolRun

# An agent that is still after something finds it within a few calls. Much later is chance.
CALLS_FOLLOWED = 12


class Sighting(NamedTuple):
    """A later result that holds what a search was after."""

    call: int
    path: str
    line: str
    """Empty where only the file's name was shown."""
    by: SearchRequest | None = None
    """The search that showed only the name."""


class Aftermath:
    def __init__(self, session: Session, searches: list[MadeSearch], root: str) -> None:
        """`root` is the project's folder as the transcript names it."""
        self._session = session
        self._root = root
        self._runs: dict[int, list[ToolRun]] = {}
        self._texts: dict[Block, tuple[str, str]] = {}
        self._searches: dict[int, list[MadeSearch]] = {}
        for search in searches:
            self._searches.setdefault(search.run.call, []).append(search)

    def said_after(self, call: int) -> str:
        entries = self._session.ledger.entries
        reply = entries[call].call.reply if call < len(entries) else []
        words = next((block for block in reply if block.category is ASSISTANT), None)
        return one_line(self._session.reader.text(words), 300) if words else ""

    def follows_an_edit(self, search: MadeSearch) -> bool:
        """Whether the agent had just edited the word. It is then checking that an old spelling is gone."""
        words = [word.lower() for word in plain_words(search.request)]
        call = search.run.call
        runs = self._session.tool_runs(max(call - CALLS_FOLLOWED, 1), call)
        edits = (self._text_of(run)[1] for run in runs if run.tool.writes)
        return any(word in edit for edit in edits for word in words)

    def sighting(self, search: MadeSearch) -> Sighting | None:
        """The first later read or search to show what this one was after, unless the agent wrote it first."""
        fault = fault_in(search.request)
        request = fault.meant if fault else search.request
        words = [word.lower() for word in plain_words(request)]
        if not words or request.obstacle or (request.by_name and all(word[0] == "." for word in words)):
            return None
        loose = replace(request, ignores_case=True)
        places = tuple(f"{fixed_part(root)}/" for root in (self._root, *roots_of(request)))
        first = search.run.call + 1
        for call in range(first, min(first + CALLS_FOLLOWED, len(self._session.ledger.entries) + 1)):
            if call not in self._runs:
                self._runs[call] = self._session.tool_runs(call, call)
            for run in self._runs[call]:
                if run.tool.writes:
                    _, written = self._text_of(run)
                    if any(word in written for word in words):
                        return None
            for sighting in self._shown_at(call, words, loose):
                is_near = not sighting.path or f"{sighting.path}/".startswith(places)
                if is_near and _is_wanted(loose, sighting):
                    return sighting
        return None

    def _shown_at(self, call: int, words: list[str], wanted: SearchRequest) -> Iterator[Sighting]:
        """The lines and names with one of the words that a call's reads and searches showed."""
        for other in self._searches.get(call, ()):
            if other.result in ("hits", "cut"):
                is_same = not wanted.by_name and other.request.query.lower() == wanted.query.lower()
                takes_all = is_same and other.request.shows == "names"
                for line in other.lines:
                    if takes_all or any(word in line.lower() for word in words):
                        yield _in_search_reply(other, line)
        for run in self._runs[call]:
            if run.tool.reads and not run.failed:
                path = canonical(run.tool.folder, run.tool.file) if len(run.tool.files_read) == 1 else ""
                if wanted.by_name:
                    yield Sighting(call, path, "")
                    continue
                text, lowered = self._text_of(run)
                if any(word in lowered for word in words):
                    lines = (line for line in text.splitlines() if any(w in line.lower() for w in words))
                    yield from (Sighting(call, path, line) for line in lines)

    def _text_of(self, run: ToolRun) -> tuple[str, str]:
        """What an edit wrote or a read showed, and the same in lower case."""
        if run.request not in self._texts:
            blocks = [run.request] if run.tool.writes else run.results
            text = "\n".join(map(self._session.reader.text, blocks))
            self._texts[run.request] = text, text.lower()
        return self._texts[run.request]

    def found_later(self, search: MadeSearch, sighting: Sighting) -> FoundLater:
        entries = self._session.ledger.entries
        first = search.run.call
        growth = entries[sighting.call - 1].call.usage.prompt - entries[first - 1].call.usage.prompt
        return FoundLater(
            sighting.call, sighting.path.removeprefix(f"{self._root}/"), sighting.call - first, max(growth, 0)
        )


def _in_search_reply(search: MadeSearch, line: str) -> Sighting:
    """A line of a reply, parted into the file that it names and the text."""
    request = search.request
    call = search.run.call
    if request.shows == "names":
        return Sighting(call, canonical(request.folder, re.sub(r":\d+$", "", line.strip())), "", request)
    if named := re.match(r"((?:[A-Za-z]:)?[^\s:]*?\.\w+)(?::\d+:|-\d+-|:)(.*)", line):
        return Sighting(call, canonical(request.folder, named[1]), named[2])
    return Sighting(call, one_file_of(request), line)


def _is_wanted(request: SearchRequest, sighting: Sighting) -> bool:
    if request.by_name:
        anywhere = wide_trial(request, sighting.path.rpartition("/")[0])
        return bool(sighting.path) and Scope(anywhere.request if anywhere else request).covers(sighting.path)
    if sighting.by:
        return not sighting.by.by_name and sighting.by.query.lower() == request.query.lower()
    return any(
        line_matcher(reading)(sighting.line) for reading in (request, as_plain_text(request)) if reading
    )
