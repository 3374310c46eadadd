"""Each agent's folder, and its newest transcript that can be read."""

import os
from collections.abc import Iterator
from contextlib import suppress

from ctxtop.core.agents.reading.reader import DAMAGED, Reader
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import ago, plural
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.session.session import load_session

_TRIED = 5
_UPGRADE = "Check that you may read it. If the agent's format has changed, upgrade ctxtop."


def transcripts(reader: type[Reader]) -> Iterator[Check]:
    folders = [folder for folder in reader.folders() if os.path.exists(folder)]
    if not folders:
        yield Check(reader.title, "absent", f"no {reader.folders()[0]}")
        return
    for folder in folders:
        if not os.access(folder, os.R_OK):
            yield Check(reader.title, "failed", f"{folder} cannot be read", "Give your user access to it.")
            return
    found = []
    for location in reader.locations():
        with suppress(OSError):  # Deleted since it was listed.
            found.append((os.stat(location.path).st_mtime, location))
    found.sort(key=lambda pair: pair[0], reverse=True)
    if not found:
        yield Check(reader.title, "absent", f"no sessions in {folders[0]}")
        return
    faults = []
    for modified, location in found[:_TRIED]:
        try:
            session = load_session(location)
        except (CtxtopError, OSError) as error:
            faults.append(str(error))
            continue
        calls = plural(len(session.ledger.entries), "call")
        detail = f"{plural(len(found), 'session')}; newest readable: {location} ({calls}, {ago(modified)})"
        detail = "; ".join([detail, *session.caveats(), *faults[:1]])
        if faults or DAMAGED in session.reader.skipped:
            yield Check(reader.title, "warning", detail, _UPGRADE)
        else:
            yield Check(reader.title, "ok", detail)
        return
    yield Check(reader.title, "failed", f"no recent transcript can be read: {faults[0]}", _UPGRADE)
