"""The hook that agents call. Importing this costs next to nothing."""

from ctxtop.core.agents.hook_events import DEFAULT_AGENT
from ctxtop.core.integrations.hook.hook import answer

__all__ = ["DEFAULT_AGENT", "hook"]


def hook(event: bytes, agent: str = DEFAULT_AGENT) -> str:
    """The answer to one of an agent's hook events. Empty if the agent should go on as it would have."""
    return answer(agent, event)
