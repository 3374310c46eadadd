"""Each agent's store of sessions, and its newest transcript that can be read."""

import os
from collections.abc import Iterator
from contextlib import suppress

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.base.errors import CtxtopError, describe_os_error
from ctxtop.core.base.text import ago, plural
from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.session.session import load_session

_TRIED = 5
_UPGRADE = "Check that you may read it. If the agent's format has changed, upgrade ctxtop."


def transcripts(agent: Agent) -> Iterator[Check]:
    folders = [folder for folder in agent.folders() if os.path.exists(folder)]
    if not folders:
        yield Check(agent.title, "absent", f"no {agent.folders()[0]}")
        return
    found = []
    try:
        for folder in folders:
            os.listdir(folder)
        for location in agent.locations():
            with suppress(FileNotFoundError):  # Deleted since it was listed.
                found.append((os.stat(location.path).st_mtime, location))
    except (CtxtopError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else error
        yield Check(agent.title, "failed", f"its sessions cannot be read: {cause}", _UPGRADE)
        return
    if not found:
        yield Check(agent.title, "absent", f"no sessions in {folders[0]}")
        return
    faults = []
    for modified, location in sorted(found, key=lambda pair: pair[0], reverse=True)[:_TRIED]:
        try:
            session = load_session(location)
        except (CtxtopError, OSError) as error:
            faults.append(str(error))
            continue
        calls = plural(len(session.ledger.entries), "call")
        detail = f"{plural(len(found), 'session')}; newest readable: {location} ({calls}, {ago(modified)})"
        detail = "; ".join([detail, *session.caveats(), *faults[:1]])
        if faults or DAMAGED in session.reader.skipped:
            yield Check(agent.title, "warning", detail, _UPGRADE)
        else:
            yield Check(agent.title, "ok", detail)
        return
    yield Check(agent.title, "failed", f"no recent transcript can be read: {faults[0]}", _UPGRADE)
