"""Two runs, or two folders of runs, side by side."""

import os
from pathlib import Path

from msgspec import convert

from ctxtop.core.analysis.compare.comparison import compare_runs
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.jobs import IsCancelled, OnProgress
from ctxtop.core.base.paths import find_project
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, load_overrides
from ctxtop.core.views.compare import comparison_sections
from ctxtop.core.views.compare_document import CompareReport
from ctxtop.core.views.page import Page

__all__ = ["compare", "compare_page"]

PathName = str | os.PathLike[str]


def compare(
    a: PathName,
    b: PathName,
    *,
    project: PathName | None = None,
    results: PathName | None = None,
    given: Override = NO_OVERRIDE,
) -> CompareReport:
    """How B differs from the baseline A. Both are sessions (a path or an id prefix), or both are folders.

    `results` is a CSV file that says which runs passed.
    """
    return compare_page(a, b, project=project, results=results, given=given).document


def compare_page(
    a: PathName,
    b: PathName,
    *,
    project: PathName | None = None,
    results: PathName | None = None,
    given: Override = NO_OVERRIDE,
    most_rows: int | None = None,
    chart_width: int = 26,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> Page[CompareReport]:
    """`compare`, with its sentences, tables and charts."""
    comparison = compare_runs(
        os.fspath(a),
        os.fspath(b),
        find_project(os.fspath(project) if project else None),
        results_file=Path(results) if results else None,
        prices=PriceList(load_overrides(given)),
        progress=progress,
        cancelled=cancelled,
    )
    document = convert(comparison, CompareReport, from_attributes=True)
    return Page(document, comparison_sections(comparison, most_rows, chart_width))
