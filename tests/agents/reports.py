"""What the tests of several formats ask of a session."""

import msgspec

from ctxtop.core.agents.registry import agent_for
from ctxtop.core.session.limits import limits_at
from tests.agents.following import everything


def report_of(session):
    """The report as JSON values, once the ledger has been checked."""
    return msgspec.to_builtins(everything(session)[0])


def limits_of(session):
    """The window and the trigger at the last call."""
    limits = limits_at(session, len(session.ledger.entries))
    return limits.window_tokens, limits.compacts_at_tokens


def setup_of(session):
    return session.agent.setup(session.reader.origin(session.model))


def listing_of(session):
    return agent_for(session.location.path).peek(session.location)


def typed(session):
    return [session.reader.text(prompt.block) for prompt in session.reader.prompts]


def reported(session):
    return [entry.call.usage.reported for entry in session.ledger.entries]
