"""Every live session on the machine, and keeping up with one of them."""

from ctxtop.core.agents.discovery import SessionWatch
from ctxtop.core.analysis.live.activity import SessionActivity, State, activity_of

__all__ = ["SessionActivity", "SessionWatch", "State", "activity_of"]
