"""Finds the searches of files that a session made, and how each one ended. Only the transcript is read."""

import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.agents.searching import is_search_tool, requests_of, shell_reply, tool_reply
from ctxtop.core.analysis.searches.commands import MENTIONS_A_SEARCH, search_in
from ctxtop.core.analysis.searches.loosening import Scope, one_file_of
from ctxtop.core.analysis.searches.model import SearchResult
from ctxtop.core.analysis.searches.patterns import line_matcher, plain_words
from ctxtop.core.analysis.searches.project import canonical
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.records import Block
from ctxtop.core.model.searches import Reply, SearchRequest
from ctxtop.core.model.shell import Stage, folder_after, pipelines
from ctxtop.core.model.tools import Outcome, ToolUse
from ctxtop.core.session.session import Session, ToolRun

NOT_RUN = "It did not run."
NO_REPLY = "The transcript has no reply to it."
# These print nothing of their own when they succeed.
_SILENT = frozenset(
    {"cd", "pushd", "popd", "set-location", "export", "set", "mkdir", "true", "test", "[", "sleep"}
)
_COMPLAINT = re.compile(
    r"(?:/[\w/]*/)?(?:rg|[efu]?grep|find|bfs|fatal|Select-String) ?: |\[fd error|regex parse error"
    r"|(?:\(eval\)|(?:/[\w/]*/)?(?:ba|z)?sh):.*(?:not found|no matches found)"
)
_UNPARSED = re.compile(r"(?:\(eval\)|(?:/[\w/]*/)?(?:ba|z)?sh):.*(?:parse|syntax) error")
_NO_FILES = re.compile(r"(?:rg: )?No files were searched|Running with --debug will show")
_ABOUT_ONE_PATH = re.compile(r"No such file|denied|not permitted|Is a dir|warning|binary file|loop")


class MadeSearch(Struct, frozen=True):
    run: ToolRun
    tool: str
    """The agent's name for the tool that made it."""
    request: SearchRequest
    result: SearchResult
    lines: list[str]
    """Its own part of the reply: the matches, or what went wrong."""
    is_sure: bool = True
    """False where it printed nothing or other programs printed too, so that `result` is a judgement."""

    @property
    def output(self) -> str:
        return "\n".join(self.lines)

    def asks_for(self, word: str) -> bool:
        """Whether the word is in the pattern, or the pattern finds the word, in any letter case."""
        request = self.request
        if word.lower() in request.query.replace("\\", "").lower():
            return True
        is_specific = any(part.lower() in word.lower() for part in plain_words(request))
        return is_specific and line_matcher(replace(request, ignores_case=True))(word)


def searches_of(session: Session, job: Job | None = None, first: int = 1) -> list[MadeSearch]:
    """The searches of files from call `first` on, by the agent's own tools or in a shell."""
    searches: list[MadeSearch] = []
    for run in _with_late_output(session, session.tool_runs(first)):
        if job:
            job.check()
        if is_search_tool(session.agent.name, run.tool):
            searches += _by_tool(session, run)
        elif MENTIONS_A_SEARCH.search(run.tool.command):
            for tool in run.tool.inner or (run.tool,):
                searches += _in_shell(session, run, tool)
    return searches


def _with_late_output(session: Session, runs: list[ToolRun]) -> list[ToolRun]:
    """The runs, with the output that a later call collected from a slow search given to that search."""
    joined = []
    running: dict[str, ToolRun] = {}
    for run in runs:
        command = run.tool.command
        started = running.pop(command, None)
        if started and started.tool.name != run.tool.name:
            started.results.extend(run.results)
        else:
            started = run
            joined.append(run)
        if MENTIONS_A_SEARCH.search(command) and any(map(session.reader.is_unfinished, run.results)):
            running[command] = started
    return joined


def _refusal(session: Session, results: list[Block]) -> str:
    """Why nothing was searched. Empty if the tool ran."""
    if not results:
        return NO_REPLY
    was_stopped = session.reader.outcome(results[0]) in (Outcome.REFUSED, Outcome.HOOK)
    return NOT_RUN if was_stopped else ""


def _by_tool(session: Session, run: ToolRun) -> Iterator[MadeSearch]:
    reader = session.reader
    tool = run.tool
    requests = requests_of(session.agent.name, tool, reader.text(run.request))
    refusal = _refusal(session, run.results)
    text = "\n".join(map(reader.text, run.results))
    for request in requests:
        reply = tool_reply(text, request.query)
        is_cut = reply.is_cut or any(map(reader.cut, run.results))
        result = "error" if refusal or run.failed else _result(request, reply.lines, is_cut)
        yield MadeSearch(run, tool.name, request, result, [refusal] if refusal else reply.lines)


def _result(request: SearchRequest, lines: list[str], is_cut: bool) -> SearchResult:
    if not lines or (request.shows == "counts" and all(re.search(r"(?:^|[\s:])0$", line) for line in lines)):
        return "empty"
    return "cut" if is_cut or (request.limit and len(lines) >= request.limit) else "hits"


# Searches in a shell, whose reply may hold the output of other programs too.


class _Step(Struct):
    """One pipeline of a command."""

    stages: list[Stage]
    request: SearchRequest | None
    after: str
    """The operator before it, such as `&&`."""
    lines: list[str] = []
    """What it printed, or what it and its neighbours did."""
    is_alone: bool = True
    """No other program printed any of `lines`."""
    was_echoed: bool | None = None
    """For an `echo` of plain text, whether that is in the reply."""

    @property
    def may_print(self) -> bool:
        if self.request:
            return self.request.shows != "nothing"
        return self.stages[0].program not in _SILENT


def _in_shell(session: Session, run: ToolRun, tool: ToolUse) -> Iterator[MadeSearch]:
    steps = _steps(tool)
    if not any(step.request for step in steps):
        return
    results, is_shared = _results_of(run, tool)
    replies = [shell_reply(session.reader.text(block)) for block in results]
    reply = Reply(
        lines=[line for part in replies for line in part.lines],
        exit_code=next((part.exit_code for part in reversed(replies) if part.exit_code is not None), None),
        is_cut=any(part.is_cut for part in replies) or any(map(session.reader.cut, results)),
    )
    refusal = _refusal(session, run.results)
    is_unfinished = bool(results) and session.reader.is_unfinished(results[-1])
    if reply.lines and _UNPARSED.match(reply.lines[0]):
        refusal = reply.lines[0]
    elif is_unfinished and len(reply.lines) <= 1:  # A line may say where the output will be.
        refusal = NO_REPLY
    _share_out(steps, reply.lines)
    had_hits = False  # The last step was a search that succeeded.
    has_failed = False  # The last step that ran is known to have failed.
    for place, step in enumerate(steps):
        is_skipped = step.after == "&&" and (has_failed or (step.was_echoed is False and not reply.is_cut))
        has_failed = is_skipped or any(line.startswith("cd: ") or " cd: " in line[:30] for line in step.lines)
        follows_success = step.after == "||" and had_hits
        had_hits = False
        if not (request := step.request):
            continue
        if refusal or is_skipped:
            yield MadeSearch(run, tool.name, request, "error", [refusal or NOT_RUN])
            continue
        step.is_alone = step.is_alone and not (is_shared and reply.lines)
        # `find` succeeds whatever it finds, and a pipeline ends as its last program does.
        sets_status = request.program not in ("find", "fd", "Select-String") and len(step.stages) == 1
        exit_code = reply.exit_code if place == len(steps) - 1 else None
        is_sure = step.is_alone
        if request.shows == "nothing":
            if exit_code is None and not reply.is_cut:
                exit_code = _status_shown_by(steps[place + 1 : place + 2], step)
            is_sure = sets_status and exit_code is not None
        result, lines = _shell_result(request, step, exit_code, reply.is_cut)
        if follows_success and result == "empty":
            result = "error"
            lines = [NOT_RUN]
        yield MadeSearch(run, tool.name, request, result, lines, is_sure)
        had_hits = sets_status and result == "hits" and bool(lines)
        has_failed = is_sure and sets_status and result in ("empty", "error")


def _status_shown_by(following: list[_Step], search: _Step) -> int | None:
    """The exit code of a search that prints nothing, where the `echo` after it depends on that."""
    if not following or following[0].was_echoed is None or "!" in search.stages[0].typed[:2]:
        return None
    (echo,) = following
    if echo.after == "&&" or echo.stages[0].typed[0] == "then":
        return 0 if echo.was_echoed else 1
    if echo.after == "||":
        return 1 if echo.was_echoed else 0
    return None


def _steps(tool: ToolUse) -> list[_Step]:
    steps = []
    visited: dict[tuple[int, ...], list[str]] = {(): [tool.folder]}  # By subshell, the present folder last.
    operator = ""
    for stages in pipelines(tool.command):
        first = stages[0]
        outer = first.subshells
        while outer not in visited:
            outer = outer[:-1]
        folders = visited.setdefault(first.subshells, visited[outer][-2:])
        request = search_in(stages, folders[-1])
        if first.program in ("popd", "pop-location") or [first.program, *first.arguments] == ["cd", "-"]:
            folders.append(folders[max(len(folders) - 2, 0)])
        elif (folder := folder_after(first, folders[-1])) != folders[-1]:
            folders.append(folder)
        if request or not first.is_captured:
            steps.append(_Step(stages, request, operator))
        if not first.is_captured:
            operator = stages[-1].operator
    return steps


def _results_of(run: ToolRun, tool: ToolUse) -> tuple[list[Block], bool]:
    """The blocks that hold a command's output, and whether they may hold another command's too."""
    if not run.tool.inner:
        return run.results, False
    if own := [block for block in run.results if block.tool is tool]:
        return own, False
    return [block for block in run.results if block.tool not in run.tool.inner], True


def _share_out(steps: list[_Step], lines: list[str]) -> None:
    """Gives each step its lines. Agents part their programs' output with `echo`, and those lines cut it."""
    waiting: list[_Step] = []
    start = 0
    for step in steps:
        first = step.stages[0]
        if first.program not in ("echo", "printf", "write-output", "write-host") or len(step.stages) > 1:
            waiting.append(step)
            continue
        echoed = " ".join(word for word in first.arguments if word not in ("-e", "-n"))
        echoed = echoed.replace("%s", "").replace("\\n", "").strip()
        if first.outputs:
            continue
        if re.search(r"[$`\\%\n]", echoed):
            waiting.append(step)
        elif echoed:
            end = next((at for at in range(start, len(lines)) if lines[at].strip() == echoed), None)
            is_plain = first.program == "echo" and "\\" not in "".join(first.typed)
            step.was_echoed = end is not None if is_plain else None
            if step.was_echoed is False and step.after == "&&":
                _give(waiting, lines[start:])
                waiting = []
            elif end is not None:
                _give(waiting, lines[start:end])
                waiting = []
                start = end + 1
    _give(waiting, lines[start:])


def _give(steps: list[_Step], lines: list[str]) -> None:
    printing = sum(step.may_print for step in steps)
    for step in steps:
        step.lines = lines
        step.is_alone = printing == int(step.may_print) or not lines


def _shell_result(
    request: SearchRequest, step: _Step, exit_code: int | None, is_cut: bool
) -> tuple[SearchResult, list[str]]:
    printed = [line for line in step.lines if not _NO_FILES.match(line)]
    if len(printed) < len(step.lines):
        exit_code = 1
    complaints = [line for line in printed if _COMPLAINT.match(line)]
    lines = [line for line in printed if not _COMPLAINT.match(line)]
    # A warning about one path leaves the rest searched. After any other, what follows is its own wording.
    if step.is_alone and not all(map(_ABOUT_ONE_PATH.search, complaints)):
        return "error", step.lines
    complaints = [line for line in complaints if not re.search(r"denied|not permitted|warning", line)]
    if request.shows == "nothing":
        return ("empty" if exit_code == 1 else "hits"), []
    if not step.is_alone:
        lines = _own_lines(request, lines)
        complaints = [line for line in complaints if any(name in line for name in (*request.paths, "regex"))]
        is_cut = False
    if not lines and (complaints or (step.is_alone and exit_code not in (None, 0, 1, 123))):
        return "error", complaints or [f"exit code {exit_code}."]
    if not step.is_alone and request.shows in ("counts", "parts"):
        return "hits", lines
    return _result(request, lines, is_cut), lines


def _own_lines(request: SearchRequest, lines: list[str]) -> list[str]:
    """Those lines of a shared reply that this search could have printed."""
    if request.shows == "lines" and not request.obstacle:
        if one_file_of(request):
            return list(filter(line_matcher(request), lines))
        scope = Scope(replace(request, sees_hidden=True))
        named = ((line, re.match(r"([^\s:]+\.\w+):", line)) for line in filter(line_matcher(request), lines))
        return [line for line, name in named if not name or scope.covers(canonical(request.folder, name[1]))]
    if request.shows != "names":
        return lines
    words = [word.lower() for word in plain_words(request)] if request.by_name else []
    names = (line for line in lines if re.fullmatch(r"[^\s:]*(?::[/\\])?[^:]*[./\\][^\s:]*", line))
    return [name for name in names if not words or any(word in name.lower() for word in words)]
