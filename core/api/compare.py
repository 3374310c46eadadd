"""Two runs, or two folders of runs, side by side."""

import os
from pathlib import Path

from ctxtop.core.analysis.compare.comparison import compare_runs
from ctxtop.core.analysis.compare.figures import CompareReport
from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.many_sessions import sessions_named
from ctxtop.core.api.visibility import check_files, check_sessions
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.base.paths import PathName, find_project
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides

__all__ = ["CompareReport", "compare"]


def compare(
    a: PathName,
    b: PathName,
    *,
    project: PathName | None = None,
    results: PathName | None = None,
    given: Override = NO_OVERRIDE,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> CompareReport:
    """How B differs from the baseline A. Both are sessions (a path or an id prefix), or both are folders.

    `results` is a CSV file that says which runs passed.
    """
    root = find_project(project)
    check_files([results], root)
    check_sessions((session for name in (a, b) for session in sessions_named(os.fspath(name), root)), root)
    return compare_runs(
        os.fspath(a),
        os.fspath(b),
        root,
        results_file=Path(results) if results else None,
        prices=PriceList(load_overrides(given)),
        job=Job(progress, cancelled),
    )
