"""The instruction to give a compaction."""

from ctxtop.core.analysis.brief.compose import brief_text
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.session.session import Session
from ctxtop.core.views.brief import Brief

__all__ = ["Brief", "brief"]


def brief(session: Session, call: int | None = None) -> Brief:
    """The person's rules, the task, open to-dos, files and commands, as of a call or as things stand."""
    text, agent = brief_text(session, call), session.agent
    line = f"{agent.compact_command} {text}" if agent.compact_takes_instruction else agent.compact_command
    return Brief(text=text, line=line.strip(), tokens=estimate_tokens(text, session.model))
