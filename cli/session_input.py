"""Opening the session that a command was given."""

import gc

from ctxtop.cli.output import warn
from ctxtop.core.places import find_project
from ctxtop.core.session import Session, load_session
from ctxtop.core.transcripts.discovery import find_session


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
