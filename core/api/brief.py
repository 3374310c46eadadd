"""The instruction to give a compaction."""

from ctxtop.core.analysis.brief.compose import brief_of
from ctxtop.core.analysis.brief.facts import facts_at
from ctxtop.core.api.session import SessionOrName, opened
from ctxtop.core.base.document import Document
from ctxtop.core.model.tokens.counting import estimate_tokens

__all__ = ["Brief", "brief"]


class Brief(Document):
    text: str
    """The instruction, as one paragraph. It is empty if the session has nothing to keep."""
    line: str
    """What to paste: the agent's command and, if that takes one, as much instruction as a paste may hold."""
    tokens: int
    """An estimate of `text`."""


def brief(session: SessionOrName, call: int | None = None) -> Brief:
    """The person's rules, the task, open to-dos, files and commands, as of a call or as things stand."""
    session = opened(session)
    facts = facts_at(session, call)
    agent = session.agent
    text = brief_of(facts, session.model)
    line = agent.compact_command
    if agent.compact_takes_instruction:
        longest = agent.longest_pasted_command
        line += " " + (brief_of(facts, session.model, longest - len(line) - 1) if longest else text)
    return Brief(text=text, line=line.strip(), tokens=estimate_tokens(text, session.model))
