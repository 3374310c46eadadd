"""When a piece of a transcript was written, by whom, and whether the model ever had it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Call, Category, Step, parse_time
from ctxtop.core.session.ledger import Lifetime
from ctxtop.core.session.session import Session

Role = Literal["user", "assistant", "thinking", "tool_call", "tool_result", "instructions", "summary"]

# `seen`: the session's model had it. `cut`: the agent shortened the result, and this part was not sent.
# `subagent`: a sub-agent had it, and its parent did not. `dropped`: a compaction took it out of the window.
# `unsent`: no call has carried it. `kept_out`: ctxtop's hook sent a record in place of the result.
Fate = Literal["seen", "cut", "kept_out", "subagent", "dropped", "unsent"]
Withheld = Literal["cut", "kept_out"]

ROLES: dict[Category, Role] = {
    Category.USER: "user",
    Category.ASSISTANT: "assistant",
    Category.THINKING: "thinking",
    Category.TOOL_CALLS: "tool_call",
    Category.TOOL_RESULTS: "tool_result",
    Category.INSTRUCTIONS: "instructions",
    Category.SUMMARY: "summary",
}


class Occasion(Struct, frozen=True):
    """Where and when a hit's text was said."""

    session: str  # The full id. For a sub-agent, that of the session that it worked for, if that is known.
    agent: str
    location: Location  # The transcript that has the text.
    title: str
    folder: str
    call: int  # The first call that carried it, or else the last one before it. 0 if there was none.
    time: datetime | None
    role: Role
    fate: Fate
    left_at_call: int | None
    subagent: str | None = None  # Its id, if the transcript is a sub-agent's.


class BlockFates:
    """Every block of a session that has text, with what became of it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.lifetimes = session.block_lifetimes()
        entries, reader = session.ledger.entries, session.reader
        self._prompts = {prompt.block: prompt for prompt in reader.prompts}
        self._compacted_at = {compaction.before_call for compaction in reader.compactions}
        # What the model wrote, with the call's number. A fork inherits calls, which have none.
        numbers = {entry.call: entry.number for entry in entries}
        self._replies = {
            block: (numbers.get(call, 0), call)
            for call in reader.calls
            for block in (*call.reply, *reader.unsent.get(call, ()))
        }
        self._inherited = _seen_by([call for call in reader.calls if call.inherited])
        # The end of an abandoned branch was never in a window, but it was said.
        every = {**self._inherited, **self._prompts, **self._replies, **self.lifetimes}
        self.blocks = [block for block in every if block.size and block.category in ROLES]

    def call_of(self, block: Block) -> int:
        """The call that a block came before, which may not have been made."""
        if stay := self.lifetimes.get(block):
            return stay.entered
        if block in self._replies:
            return self._replies[block][0] + 1
        return self._prompts[block].first_call if block in self._prompts else 1

    def occasion(self, block: Block, withheld: Withheld | None) -> Occasion:
        session, stay = self.session, self.lifetimes.get(block)
        entries, call = session.ledger.entries, self.call_of(block)
        if block in self._prompts:
            time = self._prompts[block].time
        elif block in self._replies:
            time = self._replies[block][1].time
        elif block in self._inherited:
            time = self._inherited[block].time
        else:  # A result follows the call that asked for it.
            time = entries[min(max(call - 2, 0), len(entries) - 1)].call.time if entries else None
        return Occasion(
            session=session.reader.id,
            agent=session.agent.name,
            location=session.location,
            title=session.title,
            folder=session.reader.cwd,
            call=min(call, len(entries)),
            time=time or parse_time(session.reader.last_record),
            role=ROLES[block.category],
            fate=withheld or self._fate(block, stay),
            left_at_call=stay.left if stay and not withheld else None,
        )

    def _fate(self, block: Block, stay: Lifetime | None) -> Fate:
        if stay and stay.left in self._compacted_at:
            return "dropped"
        carried = stay and stay.entered <= len(self.session.ledger.entries) and stay.left != stay.entered
        return "seen" if carried or block in self._replies or block in self._inherited else "unsent"


def _seen_by(calls: list[Call]) -> dict[Block, Call]:
    """Each block that some calls carried, with the first that did."""
    seen: dict[Block, Call] = {}
    walked: set[Step] = set()
    for call in calls:
        step: Step | None = call.saw
        while step and step not in walked:
            walked.add(step)
            seen.update((block, call) for block in step.blocks if block not in seen)
            step = step.parent
    return seen
