"""The agents that ctxtop reads, and which of them wrote a file."""

import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxtop.core.agents.agent import Agent
from ctxtop.core.base.errors import CtxtopError

if TYPE_CHECKING:
    from ctxtop.core.agents.install.integration import Integration

# Each is a package here with `AGENT` in its `agent.py`. A file goes to the first that recognises it.
_PACKAGES = (
    "qwen",  # Before Claude Code, whose records look like its own.
    "claude_code",
    "codex",
    "pi",
    "gemini",
    "opencode",
    "copilot",
    "cline",
    "atif",
    "request_log",
)


def agents() -> Iterator[Agent]:
    """Every agent, each imported when its turn comes."""
    return map(_imported, _PACKAGES)


def agent_named(name: str) -> Agent:
    """The agent with this `Agent.name`."""
    for agent in agents():
        if agent.name == name:
            return agent
    known = ", ".join(agent.name for agent in agents())
    raise CtxtopError(f"There is no agent {name}. ctxtop knows {known}.")


def agent_for(path: Path) -> Agent:
    """The agent that wrote a file, by its content. Raises `CtxtopError` with what else the file is."""
    from ctxtop.core.agents.recognition import recognise  # The hook needs the list above and no more.

    return recognise(path, agents)


@functools.cache
def integrations() -> "dict[str, Integration]":
    """Every agent that ctxtop can be installed in, by name."""
    return {agent.name: found for agent in agents() if (found := agent.integration())}


@functools.cache
def integration_of(agent: str) -> "Integration":
    """Raises `CtxtopError` if ctxtop cannot be installed in the agent of that name."""
    if found := agent_named(agent).integration():
        return found
    raise CtxtopError(f"ctxtop only reads what {agent} writes. It installs in {', '.join(integrations())}.")


@functools.cache
def _imported(package: str) -> Agent:
    agent: Agent = importlib.import_module(f"ctxtop.core.agents.{package}.agent").AGENT
    return agent
