"""Opening the session that a command was given."""

import gc

from ctxtop.cli.output import warn
from ctxtop.core.api import session as api
from ctxtop.core.api.session import Session


def open_session(name: str | None, project: str | None) -> Session:
    """Reads it whole, and says on stderr what could not be read."""
    gc.disable()  # A short command makes no garbage worth scanning a long session's blocks for.
    session = api.open_session(name, project)
    # The process is about to end. A frozen cycle spares it scanning and then freeing every block.
    kept: list[object] = [session]
    kept.append(kept)
    gc.freeze()
    if caveats := session.caveats():
        warn(f"ctxtop: {'; '.join(caveats)}")
    return session
