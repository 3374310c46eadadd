"""Reading which runs passed from a CSV file, as people and spreadsheets save one."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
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

    results: Results = {}
    try:
        for line, task, arm, cell in _cells(text, arms, path):
            if _word(arm) not in arms:
                choices = f"A, B, {names[0]} or {names[1]}"
                raise CtxtopError(f"{path}, line {line}: the arm {one_line(arm, 40)!r} is not {choices}.")
            passed = _passed(cell, f"{path}, line {line}")
            if (
                passed is not None
                and results.setdefault((task_key(task), arms[_word(arm)]), passed) != passed
            ):
                raise CtxtopError(f"{path}, line {line}: {one_line(task, 60)} has both passed and failed.")
    except csv.Error as error:
        raise CtxtopError(f"{path} is not a CSV file: {error}.") from None
    return results


def _word(cell: str) -> str:
    return " ".join(re.sub(r"[_-]", " ", task_key(cell)).split())


def _cells(text: str, arms: dict[str, int], path: Path) -> Iterator[tuple[int, str, str, str]]:
    """Each result's line, task, arm and value. The separator is whichever shows a header."""
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        for _, row in zip(range(_HEADER_ROWS), rows, strict=False):
            header = [_word(cell) for cell in row]
            task, arm, result = (
                next((header.index(name) for name in names if name in header), None)
                for names in (_TASK, _ARM, _RESULT)
            )
            # `a`, `pass_a` and `A passed` all name A's column.
            named = [n if n in arms else " ".join(w for w in n.split() if w not in _RESULT) for n in header]
            wide = [(name, place) for place, name in enumerate(named) if name in arms]
            if task is None or not ({arms[name] for name, _ in wide} == {0, 1} or None not in (arm, result)):
                continue
            for cells in rows:
                cells += [""] * (len(header) - len(cells))
                if _word(cells[task]) in ("", header[task], *_TOTALS) or not any(cells[1:]):
                    continue
                if arm is not None and result is not None:
                    yield rows.line_num, cells[task], cells[arm], cells[result]
                else:
                    yield from ((rows.line_num, cells[task], name, cells[place]) for name, place in wide)
            return
    raise CtxtopError(f"{path} has no header of the form task,a,b or task,arm,passed.")


def _passed(cell: str, where: str) -> bool | None:
    word = re.sub(r"(?<=^[01])([.,]0+)?(e[+-]?0+)?$", "", task_key(cell))
    if word in _UNKNOWN:
        return None
    if word not in _PASSED + _FAILED:
        raise CtxtopError(
            f"{where}: {one_line(cell, 40)!r} is neither a pass nor a fail. Use pass or fail, 1 or 0."
        )
    return word in _PASSED
