"""Opening the session that a command was given."""

import gc

from ctxtop.cli.output import warn
from ctxtop.core.agents.discovery import find_session
from ctxtop.core.base.paths import find_project
from ctxtop.core.session.session import Session, load_session


def open_session(name: str | None, project: str | None) -> Session:
    """Reads it whole, and says on stderr what could not be read."""
    session = load_session(find_session(name, find_project(project)))
    # The process is about to end. A frozen cycle spares it scanning and then freeing every block.
    kept: list[object] = [session]
    kept.append(kept)
    gc.freeze()
    if caveats := session.caveats():
        warn(f"ctxtop: {'; '.join(caveats)}")
    return session
