"""Whether the model saw a block of a session, and from which call to which. `search` and `why` ask this."""

from datetime import datetime

from ctxtop.core.model.records import Block, Call, Category, Step, parse_time
from ctxtop.core.search.engine import Fate, Role
from ctxtop.core.session.session import Session

ROLES: dict[Category, Role] = {
    Category.USER: "user",
    Category.ASSISTANT: "assistant",
    Category.THINKING: "thinking",
    Category.TOOL_CALLS: "tool_call",
    Category.TOOL_RESULTS: "tool_result",
    Category.INSTRUCTIONS: "instructions",
    Category.SUMMARY: "summary",
}


class BlockFates:
    """What had become of a session's blocks when this object was made."""

    def __init__(self, session: Session) -> None:
        reader = session.reader
        self.session = session
        self.lifetimes = session.block_lifetimes()
        self._prompts = {prompt.block: prompt for prompt in reader.prompts}
        self._compacted_at = {compaction.before_call for compaction in reader.compactions}
        # A fork inherits calls, which have no number.
        self._call_numbers = {entry.call: entry.number for entry in session.ledger.entries}
        self._inherited = _first_carriers([call for call in reader.calls if call.inherited])
        self._written_by = {
            block: call for call in reader.calls for block in (*call.reply, *reader.unsent.get(call, ()))
        }
        # Prompts and replies count too, as those that end an abandoned branch were never in a window.
        known = dict.fromkeys([*self._inherited, *self._prompts, *self._written_by, *self.lifetimes])
        self.blocks = [block for block in known if block.size and block.category in ROLES]
        """Every block that has text."""

    def fate(self, block: Block) -> Fate:
        """Returns `seen`, `dropped` or `unsent`. For the part of a result that was cut, see `outputs`."""
        lifetime = self.lifetimes.get(block)
        if lifetime and lifetime.left in self._compacted_at:
            return "dropped"
        if block in self._written_by or block in self._inherited:
            return "seen"
        if lifetime is None or lifetime.entered == lifetime.left:
            return "unsent"
        return "seen" if lifetime.entered <= len(self.session.ledger.entries) else "unsent"

    def in_window(self, block: Block) -> bool:
        return block in self.lifetimes and self.lifetimes[block].left is None

    def call_of(self, block: Block) -> int:
        """Returns the number of the call that follows a block. That call may not have been made."""
        if block in self.lifetimes:
            return self.lifetimes[block].entered
        if block in self._written_by:
            return self._call_numbers.get(self._written_by[block], 0) + 1
        return self._prompts[block].first_call if block in self._prompts else 1

    def time_of(self, block: Block) -> datetime | None:
        """Returns when a block was written or, if that is not known, when the transcript last was."""
        entries = self.session.ledger.entries
        time = None
        if block in self._prompts:
            time = self._prompts[block].time
        elif call := self._written_by.get(block) or self._inherited.get(block):
            time = call.time
        elif entries:  # A result follows the call that asked for it.
            asked_at = min(max(self.call_of(block) - 1, 1), len(entries))
            time = entries[asked_at - 1].call.time
        return time or parse_time(self.session.reader.last_record)


def _first_carriers(calls: list[Call]) -> dict[Block, Call]:
    """Returns every block that the calls carried, with the first of them that did."""
    carriers: dict[Block, Call] = {}
    walked: set[Step] = set()
    for call in calls:
        step: Step | None = call.saw
        while step and step not in walked:
            walked.add(step)
            for block in step.blocks:
                carriers.setdefault(block, call)
            step = step.parent
    return carriers
