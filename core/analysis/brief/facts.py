"""What a compaction must not lose, as of one call."""

import re
from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.brief.rules import Rule, Typed, standing_rules
from ctxtop.core.analysis.brief.sentences import sentences_in
from ctxtop.core.analysis.failures.checks import (
    check_names,
    check_result,
    has_committed,
    leaves_open,
    output_of,
)
from ctxtop.core.analysis.failures.finding import ReportedFailure, first_failure
from ctxtop.core.model.records import Block
from ctxtop.core.model.tools import Todo, ToolKind
from ctxtop.core.search.matcher import key_stems
from ctxtop.core.session.session import Session, ToolRun

_RECENT_CALLS = 600
_LAST_MOMENTS = 3  # A command that is no check counts as failing only if it is among these last calls.
_STILL_FAILING_CALLS = 80  # A check that has not been run again for this long was given up.
_TASK_WORDS = 4  # A request of fewer, such as "run the tests", matters only while it is the latest.
_ASSENT = key_stems(
    "yes yeah yep no ok okay sure thanks thank great good looks fine go ahead carry continue now"
)
# On 48 real compactions, the 20 files first by this order held 91% of those that were read again.
_FADING_CALLS = 30
_EDIT_WEIGHT = 2
_SCRATCH = re.compile(r"^/(?:private/)?(?:tmp|var)/|/Temp/|(?:^|/)\.git(?:/|$)")
_MOST_SCRATCH_FILES = 3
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


class Facts(Struct, frozen=True):
    rules: list[Rule]
    tasks: list[str]
    """The person's requests that say something, oldest first."""
    todos: list[Todo]
    files: list[FileInUse]
    """Those most likely to be needed again come first."""
    worked: list[str]
    failing: list[OpenFailure]
    """Like `worked`, the latest first."""


def facts_at(session: Session, call: int | None = None) -> Facts:
    """Uses nothing later than the results of `call`. By default that is the last one."""
    last = len(session.ledger.entries) if call is None else session.ledger.entry(call).number
    prompts = _typed(session, call)
    runs = session.tool_runs(max(1, last - _RECENT_CALLS), last)
    worked, failing = _commands(session, runs, last)
    return Facts(
        rules=standing_rules(prompts),
        tasks=_tasks(prompts) or [prompt.text for prompt in prompts[:1]],
        todos=[todo for todo in session.todos(last) if todo.status != "completed"],
        files=_files(runs, last, session.reader.cwd),
        worked=worked,
        failing=failing,
    )


def _tasks(prompts: list[Typed]) -> list[str]:
    """The full requests, and after them the latest short one that is more than "yes, push it"."""
    full: list[str] = []
    short: list[str] = []
    for prompt in prompts:
        text = " ".join(sentences_in(prompt.text[:2000]))
        if len(words := key_stems(text)) >= _TASK_WORDS or not text.isascii():
            full.append(text)
            short.clear()
        elif len(words - _ASSENT) > 1:
            short.append(text)
    return full + short[-1:]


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
            typed.append(Typed(prompt.command or reader.text(prompt.block), prompt.block))
    return typed


def _files(runs: list[ToolRun], last: int, folder: str) -> list[FileInUse]:
    scores = defaultdict[str, float](float)
    files: dict[str, FileInUse] = {}
    inside = folder.replace("\\", "/").rstrip("/") + "/"
    for run in runs:
        if run.failed:
            continue
        weight = 1 / (1 + (last - run.call) / _FADING_CALLS) ** 2
        written = run.tool.files_written
        for path in (*(read.path for read in run.tool.files_read), *written):
            scores[path] += weight * (_EDIT_WEIGHT if path in written else 1)
            # What a command writes outside the project is its log or its scratch file.
            is_edit = path in written and (path.startswith(inside) or run.tool.kind is not ToolKind.SHELL)
            if is_edit or path not in files:
                files[path] = FileInUse(path.removeprefix(inside), is_edit, run.request)
    ranked = [files[path] for path in sorted(scores, key=scores.__getitem__, reverse=True)]
    scratch = [file for file in ranked if _SCRATCH.search(file.path)]
    surplus = set(scratch[_MOST_SCRATCH_FILES:])
    return [file for file in ranked if file not in surplus]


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
