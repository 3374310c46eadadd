"""A change of habit or setting, and what it would have saved."""

from typing import Literal

from msgspec import Struct

from ctxtop.core.agents.setup import Setting

ChangeKind = Literal[
    "follow_verdict",
    "auto_compact_size",
    "compact_before_idle",
    "output_cap",
    "long_cache",
    "long_subagent_cache",
    "drop_server",
    "drop_tools",
    "drop_skills",
    "drop_memory",
]


class SettingChange(Struct):
    """What it does to one session or, once added up, to all the sessions of one agent."""

    kind: ChangeKind
    saving_usd: float = 0.0
    saving_tokens: int = 0
    """Prompt tokens, summed over calls."""
    times: int = 0
    """The compactions added, the results cut or the cache misses avoided."""
    size: int = 0
    """The trigger, the cap, or the tokens that `subjects` add to a call."""
    window_tokens: int = 0
    """For a trigger, which some agents take as a share of the window. 0 if that is unknown."""
    compact_before_calls: list[int] = []
    """In a single session."""
    sessions: int = 1
    subjects: tuple[str, ...] = ()
    """The servers, tools, skills or files to leave out, dearest first."""
    agent_title: str = ""
    setting: Setting | None = None

    def add(self, other: "SettingChange") -> None:
        self.saving_usd += other.saving_usd
        self.saving_tokens += other.saving_tokens
        self.times += other.times
        self.sessions += other.sessions

    def worth(self) -> tuple[float, int]:
        """To rank by. Tokens decide where there is no price."""
        return self.saving_usd, self.saving_tokens
