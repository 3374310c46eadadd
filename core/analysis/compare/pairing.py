"""Finding the runs in two folders, which of them did the same task, and which passed."""

import csv
import io
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from ctxtop.core.agents.atif.harbor import TRIAL_ID, Trial, trials_in
from ctxtop.core.agents.discovery.finding import find_session
from ctxtop.core.analysis.compare.figures import UnpairedRun
from ctxtop.core.analysis.many_sessions import LINES_SUFFIXES, transcripts_in
from ctxtop.core.base.decoding import saved_text
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.text import one_line
from ctxtop.core.model.listing import Listing, Location

# Finding the runs in two folders, and which of them did the same task.

_SUFFIX = re.compile(r"\.(json|jsonl|jsonl\.zst)$", re.IGNORECASE)
_DEEPEST_TASK = 3


class RunPair(Struct, frozen=True):
    task: str
    a: Location
    b: Location
    passed: tuple[bool | None, bool | None] = (None, None)
    """As the harness that made the runs recorded it."""


class Pairing(Struct, frozen=True):
    names: tuple[str, str]
    pairs: list[RunPair]
    unpaired: list[UnpairedRun] = []
    paired_by: str = ""


def pair_runs(a: str, b: str, project: Path, job: Job) -> Pairing:
    """`a` and `b` are two folders, or two sessions."""
    folders = [Path(name).expanduser().absolute() for name in (a, b)]
    if not any(folder.is_dir() for folder in folders):
        first = find_session(a, project)
        second = find_session(b, project)
        return Pairing((first.path.name, second.path.name), [RunPair(first.path.stem, first, second)])
    for name, folder in zip((a, b), folders, strict=True):
        if not folder.is_dir():
            found = "is not a folder" if folder.exists() else "does not exist"
            raise CtxtopError(f"{name} {found}. Compare two folders, or two sessions.")
    names = (os.path.basename(os.path.abspath(folders[0])), os.path.basename(os.path.abspath(folders[1])))
    if (trials := _paired_trials(names, folders, job)).pairs:
        return trials
    arms = [_Arm(folder, *transcripts_in(folder, job)) for folder in folders]
    for arm in arms:
        if not arm.runs:
            raise NothingFound(f"{arm.folder} holds no transcripts.")
    best = max((_paired(names, arms, *way) for way in _BY_NAME), key=lambda pairing: len(pairing.pairs))
    if not best.pairs:
        best = _paired(names, arms, "first prompt", lambda _, run: " ".join(run.title.split()))
    if not best.pairs and len(arms[0].runs) == len(arms[1].runs) == 1:
        best = _paired(names, arms, "being the only runs", lambda *_: "only run")
    if not best.pairs:
        raise NothingFound(
            f"No task is in both {a} and {b}. Runs pair by file name, by folder name or by first prompt."
        )
    return best


def _paired_trials(names: tuple[str, str], folders: list[Path], job: Job) -> Pairing:
    """Harbor's trials, by task. A task's attempts pair in the order in which they started."""
    pairs: list[RunPair] = []
    unpaired: list[UnpairedRun] = []
    sides: list[dict[str, list[tuple[Location, bool | None]]]] = [defaultdict(list), defaultdict(list)]
    for letter, folder, side in zip("AB", folders, sides, strict=True):
        for trial in sorted(trials_in(folder), key=lambda trial: trial.started):
            if location := _transcript_of(trial, job):
                side[trial.task].append((location, trial.passed))
            else:
                unpaired.append(
                    UnpairedRun(letter, trial.task, str(trial.logs), "the trial has no transcript")
                )
    for task in sorted(sides[0].keys() | sides[1].keys()):
        attempts = sides[0][task], sides[1][task]
        for (run_a, passed_a), (run_b, passed_b) in zip(*attempts, strict=False):
            pairs.append(RunPair(task, run_a, run_b, (passed_a, passed_b)))
        shared = min(map(len, attempts))
        why = "the other arm has fewer attempts" if shared else "the other arm has no such task"
        for letter, own in zip("AB", attempts, strict=True):
            unpaired += [UnpairedRun(letter, task, str(location), why) for location, _ in own[shared:]]
    return Pairing(names, pairs, unpaired, "Harbor's task name")


def _transcript_of(trial: Trial, job: Job) -> Location | None:
    """The agent's own where the trial has just one, since that records more than the trajectory."""
    own, _ = transcripts_in(trial.logs, job, LINES_SUFFIXES)
    has_trajectory = trial.trajectory.is_file()
    if len(own) == 1 and (own[0].prompt_tokens or not has_trajectory):
        return own[0].location
    return Location(trial.trajectory) if has_trajectory else None


class _Arm(Struct, frozen=True):
    folder: Path
    runs: list[Listing]
    others: list[tuple[Path, str]]

    def parts(self, path: Path) -> list[str]:
        """The names that lead from the arm's folder to a file, less the file's suffix."""
        within = str(path).removeprefix(str(self.folder))
        return _SUFFIX.sub("", within).strip(os.sep).split(os.sep)


_Naming = Callable[[list[str], Listing], str]
"""Gives a run's task, from the parts of its path and its listing."""


def _by_depth(depth: int) -> _Naming:
    return lambda parts, _: "/".join(parts[:depth])


# The first that pairs the most runs is used.
_BY_NAME: tuple[tuple[str, _Naming], ...] = (
    *(("name", _by_depth(depth)) for depth in range(1, _DEEPEST_TASK + 1)),
    ("path", lambda parts, _: "/".join(parts)),
    ("name, less its trial id", lambda parts, _: TRIAL_ID.sub("", parts[0])),
)


def _paired(names: tuple[str, str], arms: list[_Arm], way: str, naming: _Naming) -> Pairing:
    """Pairs the tasks that have exactly one run in each arm. `way` is what the report calls `naming`."""
    sides = []
    for arm in arms:
        tasks = defaultdict(list)
        for run in arm.runs:
            tasks[naming(arm.parts(run.location.path), run)].append(run.location)
        sides.append(tasks)
    first, second = sides
    shared = {task for task in first if task and len(first[task]) == len(second.get(task, ())) == 1}
    unpaired = []
    for letter, arm, own, other in (("A", arms[0], first, second), ("B", arms[1], second, first)):
        for task in sorted(own.keys() - shared):
            why = "several runs have this task" if task in other else "the other arm has no such task"
            unpaired += [UnpairedRun(letter, task, str(location), why) for location in own[task]]
        taken = {task.partition("/")[0] for task in own}
        for path, why in arm.others:
            if (task := arm.parts(path)[0]) not in taken:
                unpaired.append(UnpairedRun(letter, task, str(path), why))
    pairs = [RunPair(task, first[task][0], second[task][0]) for task in sorted(shared)]
    return Pairing(names, pairs, unpaired, way)


# Reading which runs passed from a CSV file, as people and spreadsheets save one.

MOST_BYTES = 32 << 20

_TASK = ("task", "task id", "task name", "instance id", "instance", "id", "name")
_ARM = ("arm", "variant", "condition", "group")
_RESULT = ("passed", "pass", "result", "resolved", "success", "outcome", "reward", "status")
_PASSED = ("pass", "passed", "true", "yes", "y", "ok", "success", "resolved", "1")
_FAILED = ("fail", "failed", "false", "no", "n", "failure", "error", "timeout", "unresolved", "0")
_UNKNOWN = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "skipped")
_TOTALS = ("total", "totals", "sum", "grand total")
_HEADER_ROWS = 30

Results = dict[tuple[str, int], bool]
"""By `task_key` and arm: 0 for A, 1 for B."""


def task_key(task: str) -> str:
    name = unicodedata.normalize("NFKC", task.replace("\0", "")).strip().casefold()
    return re.sub(r"\.jsonl?$", "", " ".join(name.split()))


def read_results(path: Path, names: tuple[str, str]) -> Results:
    """Columns `task,a,b`, or `task,arm,passed`. An arm is A or B, or its folder's name."""
    if (text := saved_text(path, MOST_BYTES, "a table of results")) is None:
        raise CtxtopError(f"{path} is not text. Save the results as CSV.")
    arms = {"a": 0, "b": 1}
    if _word(names[0]) != _word(names[1]):
        arms |= {_word(name): arm for arm, name in enumerate(names)}

    try:
        cells = _cells(text, arms, path)
    except csv.Error as error:
        raise CtxtopError(f"{path} is not a CSV file: {error}.") from None
    results: Results = {}
    for line, task, arm, cell in cells:
        where = f"{path}, line {line}"
        if _word(arm) not in arms:
            raise CtxtopError(
                f"{where}: the arm {one_line(arm, 40)!r} is not A, B, {names[0]} or {names[1]}."
            )
        passed = _passed(cell, where)
        run = (task_key(task), arms[_word(arm)])
        if passed is not None and results.setdefault(run, passed) != passed:
            raise CtxtopError(f"{where}: {one_line(task, 60)} has both passed and failed.")
    return results


def _word(cell: str) -> str:
    return " ".join(re.sub(r"[_-]", " ", task_key(cell)).split())


class _Header:
    """A row, taken as the names of the columns."""

    def __init__(self, row: list[str], arms: dict[str, int]) -> None:
        self._names = [_word(cell) for cell in row]
        self._task = self._column(_TASK)
        self._arm = self._column(_ARM)
        self._result = self._column(_RESULT)
        self._arm_columns = []
        for place, name in enumerate(self._names):
            # `a`, `pass_a` and `A passed` all name A's column.
            arm = name if name in arms else " ".join(word for word in name.split() if word not in _RESULT)
            if arm in arms:
                self._arm_columns.append((arm, place))
        has_both_arms = {arms[name] for name, _ in self._arm_columns} == {0, 1}
        self.is_complete = self._task is not None and (has_both_arms or None not in (self._arm, self._result))

    def results_in(self, row: list[str]) -> list[tuple[str, str, str]]:
        """Each as task, arm and value. A blank row, a total or the header again has none."""
        assert self._task is not None
        cells = row + [""] * (len(self._names) - len(row))
        task = cells[self._task]
        if _word(task) in ("", self._names[self._task], *_TOTALS) or not any(cells[1:]):
            return []
        if self._arm is not None and self._result is not None:
            return [(task, cells[self._arm], cells[self._result])]
        return [(task, arm, cells[place]) for arm, place in self._arm_columns]

    def _column(self, names: tuple[str, ...]) -> int | None:
        return next((self._names.index(name) for name in names if name in self._names), None)


def _cells(text: str, arms: dict[str, int], path: Path) -> list[tuple[int, str, str, str]]:
    """Each result's line, task, arm and value. The separator is whichever shows a header."""
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        for candidate in itertools.islice(rows, _HEADER_ROWS):
            if (header := _Header(candidate, arms)).is_complete:
                return [(rows.line_num, *result) for row in rows for result in header.results_in(row)]
    raise CtxtopError(f"{path} has no header of the form task,a,b or task,arm,passed.")


def _passed(cell: str, where: str) -> bool | None:
    # A spreadsheet may write 1 as `1.0`, `1,00` or `1.00E+00`.
    word = re.sub(r"(?<=^[01])([.,]0+)?(e[+-]?0+)?$", "", task_key(cell))
    if word in _UNKNOWN:
        return None
    if word not in _PASSED + _FAILED:
        raise CtxtopError(
            f"{where}: {one_line(cell, 40)!r} is neither a pass nor a fail. Use pass or fail, 1 or 0."
        )
    return word in _PASSED
