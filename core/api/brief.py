"""The instruction to give a compaction, and the hand-over for a fresh session."""

from ctxtop.core.analysis.brief.compose import brief_of, handover_text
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


def brief(session: SessionOrName, call: int | None = None, *, handover: bool = False) -> Brief:
    """The task, the person's rules, open to-dos, files and commands, as of a call or as things stand.

    With `handover`, they are written as the first message of a fresh session, which is also the `line`.
    """
    session = opened(session)
    if handover:
        text = handover_text(session, call)
        return Brief(text=text, line=text, tokens=estimate_tokens(text, session.model))
    facts = facts_at(session, call)
    agent = session.agent
    text = brief_of(facts, session.model)
    line = agent.compact_command
    if agent.compact_takes_instruction:
        longest = agent.longest_pasted_command
        line += " " + (brief_of(facts, session.model, longest - len(line) - 1) if longest else text)
    return Brief(text=text, line=line.strip(), tokens=estimate_tokens(text, session.model))
