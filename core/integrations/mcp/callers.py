"""Works out which agent, and which of its sessions, an MCP request comes from.

The list of tools needs this, so it is kept apart from the tools, which are slow to import.
"""

import functools
import re
from typing import Any

from ctxtop.core.agents.install.integration import Caller
from ctxtop.core.agents.registry import integration_of, integrations
from ctxtop.core.integrations.hook.journal import redeem


@functools.cache
def agent_of_client(client: str) -> str:
    """The agent that gives this name to an MCP server. Empty for any other program."""
    starts = {name: rf"\W?{integration.client_name}\b" for name, integration in integrations().items()}
    return next((name for name, start in starts.items() if re.match(start, client, re.IGNORECASE)), "")


def caller_of_request(agent: str, meta: dict[str, Any], arguments: dict[str, Any], cwd: str) -> Caller:
    """Nothing that the model writes has a say in this. A request with no session gets no session's text."""
    if not agent:
        return Caller(cwd=cwd)
    integration = integration_of(agent)
    if (ticket := integration.ticket_of_request(meta, arguments)) and (caller := redeem(ticket)):
        return caller
    session = integration.session_of_request(meta)
    transcript = integration.transcript_of(session) if re.fullmatch(r"[\w-]+", session) else None
    return Caller(agent=agent, session=session, transcript=str(transcript or ""), cwd=cwd)
