"""What one appended call costs, in a process that follows the session and in one that resumes it."""

import gc

from inputs import GrowingSession
from measure import heading, medians, row, timed

from ctxtop.core.api.session import open_session
from ctxtop.core.model.listing import Location
from ctxtop.core.session.resuming import resume_session


def run(folder, sizes):
    heading("An appended call")
    small = min(sizes.sessions)
    large = min(100, max(sizes.sessions))
    costs = [
        _costs(GrowingSession(folder / str(size), folder).grow_to(size)) for size in sorted({small, large})
    ]
    for place, work in enumerate(("Followed", "Resumed from saved figures")):
        row(f"{work}, {large} MB", costs[-1][place], f"the same, {small} MB", costs[0][place], target=1.5)


def _costs(growing):
    location = Location(growing.path)
    followed = open_session(location)
    saved = resume_session(location, None)[1]
    gc.freeze()

    def follow():
        growing.add(1)
        return timed(followed.advance)

    def resume():
        nonlocal saved
        _, saved = resume_session(location, saved)

    return medians(follow, lambda: timed(resume), runs=21)
