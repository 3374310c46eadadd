"""Opening a session, and the types that describe one."""

import os
from collections.abc import Callable

from ctxtop.core.agents.discovery.finding import find_session
from ctxtop.core.api.visibility import check_sessions, own_transcript
from ctxtop.core.base.paths import find_project
from ctxtop.core.model.listing import Location
from ctxtop.core.session.ledger import Ledger
from ctxtop.core.session.overrides import NO_OVERRIDE, Override, parse_prices, parse_size
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session, load_session

__all__ = ["Entry", "Ledger", "Override", "Session", "locate_session", "open_session", "parse_override"]

SessionOrName = Session | str | os.PathLike[str]


def locate_session(
    name: str | os.PathLike[str] | None = None, project: str | os.PathLike[str] | None = None
) -> Location:
    """Find a session by its path or the start of its id. With no name, the project's newest.

    From an agent's shell, no name means the agent's own session, and other sessions are refused.
    """
    location = find_session(os.fspath(name) if name else own_transcript(), find_project(project or None))
    check_sessions([location], project or None)
    return location


def open_session(
    name: str | os.PathLike[str] | Location | None = None,
    project: str | os.PathLike[str] | None = None,
    *,
    progress: Callable[[float], None] | None = None,
) -> Session:
    """Read a session to its present end. `Session.advance` takes in what is written later.

    `name` is a path or the start of an id. With none, it is the newest session of the project, which is
    by default the current git repository or folder. `progress` is given the share read so far.
    """
    location = name if isinstance(name, Location) else locate_session(name, project)
    return load_session(location, progress)


def opened(session: SessionOrName) -> Session:
    return session if isinstance(session, Session) else open_session(session)


# Overriding a model's window and prices for one job.


def parse_override(window: str | None = None, price: str | None = None) -> Override:
    """What `--window 1m` and `--price input=5,output=25` stand for, to pass to a function as `given`."""
    sized = NO_OVERRIDE if window is None else Override(window=parse_size(window, "--window"))
    return sized if price is None else sized.over(parse_prices(price))
