"""Reading which runs passed from a CSV file, as people and spreadsheets save one."""

import csv
import io
import itertools
import re
import unicodedata
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.saved_text import saved_text
from ctxtop.core.base.text import one_line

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
