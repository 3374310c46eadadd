"""At a break: whether to offer a compaction, and whether one may start unasked."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ctxtop.core.agents.hooks.at_prompt import PromptState
from ctxtop.core.agents.hooks.events import HookEvent
from ctxtop.core.agents.hooks.status_input import StatusInput
from ctxtop.core.analysis.advice.decision import Decision, Verdict, decide
from ctxtop.core.integrations.hook import notes
from ctxtop.core.integrations.status.saved_status import current_figures

if TYPE_CHECKING:
    from ctxtop.core.session.session import Session

# The verdict at a break.


class Break(NamedTuple):
    decision: Decision
    compactions: int
    """So far in the session."""

    @property
    def is_time(self) -> bool:
        return self.decision.verdict is Verdict.COMPACT_NOW

    @property
    def is_near_trigger(self) -> bool:
        return self.decision.cause == "trigger"


def current_break(event: HookEvent, state: PromptState, choices: "Choices") -> Break | None:
    """None before the session's first call."""
    if not (os.path.isfile(event.transcript) and os.path.getsize(event.transcript)):
        return None
    agent_input = StatusInput(model=event.model, window_tokens=event.window_tokens)
    figures = current_figures(event.transcript, "", agent_input, None, with_cost=False)
    situation = figures.situation
    if situation is None:
        return None
    if state.cache_expires_at is not None:
        situation = situation._replace(cache_expires_at=state.cache_expires_at)
    now = time.time()
    if situation.moment != "working" or state.event != "turn_ended":
        return Break(decide(situation, now), figures.compactions)

    # The agent records the end of a turn after its hooks have run. What kind of break that is matters only
    # if something is about to be said.
    moment = Break(decide(situation._replace(moment="waiting"), now), figures.compactions)
    if not moment.is_time or choices.has_put_off(moment):
        return moment
    from ctxtop.core.analysis.advice.situation import break_after

    session = whole_session(event)
    situation = situation._replace(moment=break_after(session, len(session.ledger.entries)))
    return Break(decide(situation, now), figures.compactions)


def whole_session(event: HookEvent) -> "Session":
    """Most breaks need only the saved figures, so the readers are imported here."""
    from ctxtop.core.model.listing import Location
    from ctxtop.core.session.session import load_session

    return load_session(Location(Path(event.transcript)))


# What the person has chosen for a session. It is kept on disk, so that it holds when the session is resumed.

_GROWTH_TO_ASK_AGAIN = 1.25


class Choices(NamedTuple):
    is_paused: bool = False
    put_off_until_tokens: int = 0
    put_off_after_compactions: int = 0
    was_near_trigger: bool = False

    def putting_off(self, moment: Break) -> "Choices":
        return self._replace(
            put_off_until_tokens=round(moment.decision.situation.tokens * _GROWTH_TO_ASK_AGAIN),
            put_off_after_compactions=moment.compactions,
            was_near_trigger=moment.is_near_trigger,
        )

    def has_put_off(self, moment: Break) -> bool:
        """It lasts until the window has grown or been compacted, or the agent's own compaction draws near."""
        return (
            moment.decision.situation.tokens < self.put_off_until_tokens
            and moment.compactions == self.put_off_after_compactions
            and (self.was_near_trigger or not moment.is_near_trigger)
        )


def load_choices(event: HookEvent) -> Choices:
    with suppress(FileNotFoundError), open(_choices_path(event), "rb") as file:
        for line in reversed(file.readlines()):
            with suppress(ValueError, TypeError):  # A line that was cut short.
                return Choices(**json.loads(line))
    return Choices()


def save_choices(event: HookEvent, choices: Choices) -> None:
    notes.append(_choices_path(event), json.dumps(choices._asdict()))


def _choices_path(event: HookEvent) -> str:
    return notes.note_path("choices", event.session)


# The moments at which nothing is compacted unasked.

Obstacle = Literal["off", "paused", "working", "unfinished", "question", "typing", "jobs", "cold", "failing"]

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# Taking a remark for a question only leaves the choice to the person, so any sign of one counts.
_QUESTION = re.compile(
    r"[?؟](?![\w=&.])|？"
    r"|\b(?:let me know|tell me|say (?:the word|if|go|so)\b|your call|up to you|waiting (?:for|on) you"
    r"|once you (?:confirm|approve|decide)|if you(?:'d| would)? (?:want|like|prefer|rather)"
    r"|please (?:confirm|choose|pick|provide|share|send|paste|clarify|specify|reply|approve))",
    re.IGNORECASE,
)
_NUMBERED_CHOICE = re.compile(r"^\W*(?:option )?2\b", re.IGNORECASE | re.MULTILINE)


def asks_the_person(answer: str) -> bool:
    return _QUESTION.search(_CODE.sub("", answer)) is not None


def may_be_answered_by_digit(answer: str) -> bool:
    """Whether the person's next prompt may well be a bare 1 or 2."""
    return asks_the_person(answer) or _NUMBERED_CHOICE.search(answer) is not None


def obstacle(event: HookEvent, state: PromptState, choices: Choices, moment: Break) -> Obstacle | None:
    """The first reason not to compact unasked. None if there is none."""
    reasons: dict[Obstacle, bool] = {
        "off": not state.auto_compact,
        "paused": choices.is_paused,
        "working": state.is_working,
        "unfinished": not state.has_answered,
        "question": state.has_dialog or asks_the_person(state.answer),
        "typing": state.is_typing,
        "jobs": state.has_jobs,
        "cold": moment.decision.is_cold,
    }
    for reason, applies in reasons.items():
        if applies:
            return reason
    from ctxtop.core.analysis.brief.facts import facts_at

    # The verdict looks at the last turn alone. A failure stays open while the person asks about it.
    return "failing" if facts_at(whole_session(event)).failing else None
