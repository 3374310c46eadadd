"""What an agent says of its prompt, and what ctxtop has it draw or do there.

Claude Code's mod and Pi's extension send a `PromptState` and get a `PromptReply`, both as JSON under these
field names. They decide nothing and hold no wording.
"""

import json
from typing import Any, Literal, NamedTuple

EventName = Literal["turn_ended", "refresh", "countdown_ended", "command", "compaction_failed"]


class QuotaReading(NamedTuple):
    window_minutes: int
    used_percent: float
    resets_at: float | None


class PromptState(NamedTuple):
    """The defaults are those under which nothing is compacted unasked."""

    event: EventName = "refresh"
    command: str = ""
    """What follows `/ctxtop`, or what a key stands for."""
    auto_compact: bool = False
    """The person installed with `--auto-compact`."""
    has_keys: bool = True
    """False for an agent that can only show a message."""
    keys: tuple[str, str] | None = None
    """For compacting and for putting it off. None where they are digits typed at an empty prompt."""
    columns: int = 80

    is_working: bool = False
    has_answered: bool = False
    """The last turn ran to its end, with no interruption or error."""
    answer: str = ""
    """The model's last message."""
    has_dialog: bool = False
    is_typing: bool = False
    has_jobs: bool = True
    """A command, a sub-agent or a timer is at work in the background, or the agent does not say."""
    cache_expires_at: float | None = None
    quotas: tuple[QuotaReading, ...] = ()
    error: str = ""
    """Why a compaction that ctxtop started has failed."""


class Key(NamedTuple):
    key: str
    label: str
    command: str


class PromptReply(NamedTuple):
    line: tuple[str, ...] = ()
    """The line above the prompt, in ever shorter forms. The first that fits is drawn."""
    is_urgent: bool = False
    keys: tuple[Key, ...] = ()
    message: str = ""
    """Stays on the screen. The model never gets it."""
    compact_with: str | None = None
    """Compact now, with these instructions."""
    message_after: str = ""
    """For when that compaction has succeeded."""
    next_event: EventName | None = None
    """To send after `next_seconds`, unless something else happens first."""
    next_seconds: float = 0


def state_from_script(fields: dict[str, Any]) -> PromptState:
    """A field that is null or left out keeps its default."""
    given = {name: fields[name] for name in PromptState._fields if fields.get(name) is not None}
    return PromptState(**given)


def reply_to_script(reply: PromptReply) -> str:
    return json.dumps(reply._asdict() | {"keys": [key._asdict() for key in reply.keys]})
