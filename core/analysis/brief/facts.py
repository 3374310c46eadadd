"""What a compaction must not lose, as of one call."""

import re
from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.agents.prompt_text import PromptText, split_prompt
from ctxtop.core.analysis.brief.words import Request, Rule, Typed, main_requests, standing_rules
from ctxtop.core.analysis.failures.checks import (
    check_names,
    check_result,
    has_committed,
    leaves_open,
    output_of,
)
from ctxtop.core.analysis.failures.finding import ReportedFailure, first_failure
from ctxtop.core.model.records import ASSISTANT, Block
from ctxtop.core.model.shell import join_path, programs
from ctxtop.core.model.tools import Todo, ToolKind
from ctxtop.core.session.session import Session, ToolRun

_RECENT_CALLS = 600
_LAST_MOMENTS = 3  # A command that is no check counts as failing only if it is among these last calls.
_STILL_FAILING_CALLS = 80  # A check that has not been run again for this long was given up.
# On 48 real compactions, the 20 files first by this order held 91% of those that were read again.
_FADING_CALLS = 30
_EDIT_WEIGHT = 2
_SCRATCH = re.compile(
    r"^/(?:private/)?var/(?:folders|tmp)/|^\$|[._-](?:tmp|bak|orig)(?:\.\w+)?$"
    r"|(?:^|/)(?:\.?tmp|[Tt]emp|\.?scratch(?:pad)?|\.git|test-results)(?:/|$)"
)
# Outside the project, such folders hold libraries, caches and saved output. A plan or a skill is Markdown.
_NOT_THE_PERSONS = re.compile(r"/(?:\.\w[^/]*|node_modules|site-packages|pkg/mod)/(?!.*\.md$)|/\.?cache/")
# The first line of a commit's message, given after `-m` directly or through a here-document.
_COMMIT_SUBJECT = re.compile(
    r"""\bcommit\b[^\n]*? (?:-F ?- <<\S+\s+(.+)|-\w*m ?(["'])(?:\$\(cat <<\S+\s+)?((?:(?!\2).)+))"""
)
# These end with 1 when they find nothing or a difference, and nobody needs them repeated.
_LOOKING = re.compile(r"(?:grep|rg|ls|find|cat|diff|which|head|tail|sed|wc|ps|pgrep|git diff)?$")


class FileInUse(NamedTuple):
    path: str
    """From the session's folder, if it is inside that."""
    edited: bool
    block: Block


class OpenFailure(NamedTuple):
    command: str
    failure: ReportedFailure | None
    block: Block


class Commit(NamedTuple):
    subject: str
    call: int


class Facts(Struct, frozen=True):
    rules: list[Rule]
    requests: list[Request]
    """The most telling first."""
    prompts: list[Typed]
    todos: list[Todo]
    files: list[FileInUse]
    """Those most likely to be needed again come first."""
    worked: list[str]
    failing: list[OpenFailure]
    """Like `worked`, the latest first."""
    commits: list[Commit]
    """Oldest first."""
    last_reply: str
    """What the agent said, if it then waited for the person."""


def facts_at(session: Session, call: int | None = None) -> Facts:
    """Uses nothing later than the results of `call`. By default that is the last one."""
    last = len(session.ledger.entries) if call is None else session.ledger.entry(call).number
    prompts = _typed(session, call)
    runs = session.tool_runs(max(1, last - _RECENT_CALLS), last)
    worked, failing = _commands(session, runs, last)
    todos = [todo for todo in session.todos(last) if todo.status != "completed"]
    last_reply = _last_reply(session, last)
    is_answered = bool(last_reply) and not (prompts and prompts[-1].first_call > last)
    is_unfinished = not is_answered or bool(failing or todos)
    editing_calls = [run.call for run in runs if run.tool.files_written]
    return Facts(
        rules=standing_rules(prompts),
        requests=main_requests(prompts, editing_calls, last, is_unfinished=is_unfinished),
        prompts=prompts,
        todos=todos,
        files=_files(runs, last, session.folders),
        worked=worked,
        failing=failing,
        commits=_commits(session, runs),
        last_reply=last_reply,
    )


def _last_reply(session: Session, last: int) -> str:
    calls = (entry.call for entry in reversed(session.ledger.entries[:last]))
    call = next((call for call in calls if call.purpose == "work"), None)
    if call is None or not call.ends_turn:
        return ""
    return "\n".join(session.reader.text(block) for block in call.reply if block.category is ASSISTANT)


def _typed(session: Session, call: int | None) -> list[Typed]:
    """The prompts up to a call, less those that the person took back by rewinding."""
    reader = session.reader
    lifetimes = session.block_lifetimes() if session.just_rewound else session.ledger.lifetimes()
    compacted = {compaction.before_call for compaction in reader.compactions}
    typed = []
    for prompt in reader.prompts:
        lifetime = lifetimes.get(prompt.block)
        left = lifetime.left if lifetime else None
        if left is not None and (call is None or left <= call):
            was_compacted_away = left in compacted or left + 1 in compacted
            if not was_compacted_away:
                continue
        if call is None or prompt.first_call <= call:
            text = PromptText(prompt.command) if prompt.command else split_prompt(reader.text(prompt.block))
            if text.typed or text.plan:
                typed.append(Typed(text.typed, prompt.block, prompt.first_call, text.plan, text.is_handover))
    return typed


def _files(runs: list[ToolRun], last: int, folders: list[str]) -> list[FileInUse]:
    """The files that still exist and are no scratch files. `folders` are those that the session worked in."""
    scores = defaultdict[str, float](float)
    files: dict[str, FileInUse] = {}
    # The outermost is the project, as an agent's shell moves in and out of its folders.
    project = min(folders, key=len, default="").replace("\\", "/").rstrip("/")
    for run in runs:
        if run.failed:
            continue
        weight = 1 / (1 + (last - run.call) / _FADING_CALLS) ** 2
        written = run.tool.files_written
        for path in (*(read.path for read in run.tool.files_read), *written):
            name = path.removeprefix(f"{project}/") if project else path
            is_outside = bool(project) and name == path
            # What a command writes outside the project is its log or its scratch file.
            is_edit = path in written and not (is_outside and run.tool.kind is ToolKind.SHELL)
            if _SCRATCH.search(name) or (is_outside and not is_edit and _NOT_THE_PERSONS.search(name)):
                continue
            scores[path] += weight * (_EDIT_WEIGHT if path in written else 1)
            if is_edit or path not in files:
                files[path] = FileInUse(name, is_edit, run.request)
        for path in _removed(run):
            files.pop(path, None)
    return [files[path] for path in sorted(files, key=scores.__getitem__, reverse=True)]


def _removed(run: ToolRun) -> list[str]:
    """The files that a command deleted by name, as an agent does with its trial scripts."""
    if "rm " not in run.tool.command:
        return []
    removals = (words[1:] for words in programs(run.tool.command) if words[0] == "rm")
    return [join_path(run.tool.folder, word) for words in removals for word in words]


def _commits(session: Session, runs: list[ToolRun]) -> list[Commit]:
    commits = []
    for run in runs:
        found = list(_COMMIT_SUBJECT.finditer(run.tool.command)) if "commit" in run.tool.command else []
        if found and has_committed(session, run):
            commits += [Commit((subject[1] or subject[3]).rstrip(". "), run.call) for subject in found]
    return commits


def _commands(session: Session, runs: list[ToolRun], last: int) -> tuple[list[str], list[OpenFailure]]:
    """The last run of each check decides whether it works or is still failing, as far as that run went."""
    worked = []
    failing = []
    later_runs: dict[str, list[ToolRun]] = defaultdict(list)
    is_settled = False
    for run in reversed(runs):
        is_settled = is_settled or has_committed(session, run)
        checks = check_names(run.tool)
        name = checks[-1] if checks else run.tool.program
        later = later_runs[name]
        if _LOOKING.match(name) or (later and is_settled):
            continue
        if any(not checks or not leaves_open(session, rerun, run) for rerun in later):
            continue
        if not checks and not (run.failed and run.call > last - _LAST_MOMENTS):
            later.append(run)
        elif result := check_result(session, run):
            if result == "passed" and not later:
                worked.append(run.tool.command)
            elif result == "failed" and not is_settled and run.call > last - _STILL_FAILING_CALLS:
                failure = first_failure(output_of(session, run))
                failing.append(OpenFailure(run.tool.command, failure, run.results[0]))
            for check in checks or [name]:
                later_runs[check].append(run)
    return worked, failing
