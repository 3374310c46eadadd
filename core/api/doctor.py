"""Checking that everything ctxtop needs works."""

import os
from collections.abc import Callable

from ctxtop.core.base.paths import find_project
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.integrations.doctor.examine import examine
from ctxtop.core.views.doctor import DoctorReport

__all__ = ["Check", "DoctorReport", "doctor"]


def doctor(
    project: str | os.PathLike[str] | None = None, *, on_check: Callable[[Check], None] | None = None
) -> DoctorReport:
    """Check the machine, the agents' sessions, the stores and what is installed. Nothing is changed.

    `on_check` is given each result as it comes.
    """
    checks = []
    for check in examine(find_project(project)):
        checks.append(check)
        if on_check:
            on_check(check)
    return DoctorReport(ok=all(check.status != "failed" for check in checks), checks=checks)
