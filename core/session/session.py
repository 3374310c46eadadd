"""An open session: a reader and the ledger that follows it."""

import bisect
import gc
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from ctxtop.core.agents.reading.jsonl import Replaced
from ctxtop.core.agents.reading.reader import DAMAGED, Reader
from ctxtop.core.agents.registry import agent_for
from ctxtop.core.agents.settings.stated_windows import is_same_model
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import TOOL_CALLS, Block, Category, Charge, Compaction, Step
from ctxtop.core.model.tools import Todo, ToolUse
from ctxtop.core.session.ledger import Ledger, Lifetime
from ctxtop.core.session.limit_sources import LimitSources
from ctxtop.core.session.window import changes_between, composition_of

_BEFORE_CALL = attrgetter("before_call")


class ToolRun(NamedTuple):
    """One tool call with what came back."""

    tool: ToolUse
    call: int
    """The call whose reply asked for it."""
    request: Block
    results: list[Block]

    @property
    def failed(self) -> bool:
        return any(block.failed for block in self.results)


class Session:
    def __init__(self, location: Location) -> None:
        """Recognises the file but reads nothing yet."""
        self.location = location
        self.agent = agent_for(location.path)
        self.limit_sources = LimitSources(self.agent)
        self.reader = self.agent.reader(location)
        self.ledger = Ledger()
        self._amendments = 0
        """How many of the reader's corrections to earlier calls the ledger reflects."""

    def advance(self) -> bool:
        """Take in one batch; False when nothing was new. `reader` and `ledger` may be new afterwards."""
        try:
            if not self.reader.advance():
                return False
        except Replaced:
            self._reload()
            return True
        if self.ledger.resumed_at:  # Its reader lacks the earlier records, which the new ones may refer to.
            self._reload()
        else:
            self._update_ledger()
        return True

    def _update_ledger(self) -> None:
        """Settle the new calls, or all of them in a new ledger if an earlier one has been corrected."""
        ledger = self.ledger if self.reader.amendments == self._amendments else Ledger()
        ledger.catch_up(self.reader.calls)
        self.ledger = ledger
        self._amendments = self.reader.amendments

    def _reload(self) -> None:
        """Replace all that was read with a whole read of the file, which may now be another agent's."""
        fresh = load_session(self.location)
        self.agent = fresh.agent
        self.limit_sources = fresh.limit_sources
        self.reader = fresh.reader
        self.ledger = fresh.ledger
        self._amendments = fresh._amendments

    @property
    def model(self) -> str:
        entries = self.ledger.entries
        return entries[-1].call.model if entries else self.reader.model

    @property
    def next_model(self) -> str:
        """The model of the next call: another than `model` if the transcript shows a switch since."""
        chosen = self.reader.model
        return chosen if chosen and not is_same_model(chosen, self.model) else self.model

    @property
    def title(self) -> str:
        """The name that the session was given, or else its first prompt. Safe to show."""
        return self.reader.session_title

    @property
    def folders(self) -> list[str]:
        """Every folder that the session has worked in, the present one last."""
        if self.reader.folders_used:
            return list(self.reader.folders_used)
        return [self.reader.cwd] if self.reader.cwd else []

    @property
    def just_compacted(self) -> bool:
        """There has been a compaction, and no call since."""
        compactions = self.reader.compactions
        return bool(compactions) and compactions[-1].before_call > len(self.ledger.entries)

    @property
    def just_rewound(self) -> bool:
        """The conversation has been taken back to before the last call, and there has been no call since."""
        if not self.ledger.entries or self.just_compacted:
            return False
        call = self.ledger.entries[-1].call
        return call.purpose == "work" and bool(changes_between(call.saw, self.reader.tip).undone)

    @property
    def is_window_unseen(self) -> bool:
        """The last call, if there is one, is no guide to what the window holds now."""
        return not self.ledger.entries or self.just_compacted or self.just_rewound

    def compactions_before(self, number: int) -> list[Compaction]:
        """Those that came before call `number`, oldest first."""
        compactions = self.reader.compactions
        return compactions[: bisect.bisect_right(compactions, number, key=_BEFORE_CALL)]

    def window_now(self) -> dict[Block, int]:
        """The last call's window with what has come and gone since. What is new is estimated."""
        return self.ledger.reconciler.next_window(self.reader.tip, self.reader.prefix, self.model)

    def composition_now(self) -> dict[Category, int]:
        """The last call's composition, or that of `window_now` if no call has seen the present window."""
        if not self.is_window_unseen:
            return self.ledger.entries[-1].composition
        return composition_of(self.window_now())

    def charges(self) -> Iterator[Charge]:
        """Every request that this session was billed for. Sub-agents have their own."""
        for entry in self.ledger.entries:
            yield from entry.call.charges
        yield from self.reader.side_charges

    def tool_runs(self, first: int = 1, last: int | None = None) -> list[ToolRun]:
        """The tools that calls `first` to `last` asked for, in order. Reads no text."""
        runs = []
        for entry in self.ledger.entries[first - 1 : last]:
            asked = [block for block in entry.call.reply if block.category is TOOL_CALLS]
            arrived = self._arrivals_after(entry.number) if asked else []
            for request in asked:
                if tool := request.tool:
                    results = [block for block in arrived if _answers(block, tool)]
                    runs.append(ToolRun(tool, entry.number, request, results))
        return runs

    def _arrivals_after(self, number: int) -> list[Block]:
        """What came between a call and the next, whether or not a compaction took it first."""
        entries = self.ledger.entries
        step: Step | None = entries[number].call.saw if number < len(entries) else self.reader.tip
        compactions = self.reader.compactions
        place = bisect.bisect_right(compactions, number, key=_BEFORE_CALL)
        if place < len(compactions) and compactions[place].before_call == number + 1:
            step = compactions[place].replaced or step
        return changes_between(entries[number - 1].call.saw, step).entering if step else []

    def todos(self, number: int | None = None) -> tuple[Todo, ...]:
        """The to-do list as call `number` left it; by default, as it is now."""
        for entry in reversed(self.ledger.entries[:number]):
            for block in reversed(entry.call.reply):
                if block.tool and block.tool.todos is not None:
                    return block.tool.todos
        return ()

    def block_lifetimes(self) -> dict[Block, Lifetime]:
        """Every block that has been in the window or is about to be, with its latest stay.

        What came or went after the last call counts for the call still to be made. A block that a
        compaction took before any call carried it enters and leaves at the same call.
        """
        stays = self.ledger.lifetimes()
        next_call = len(self.ledger.entries) + 1
        arriving, leaving = self.ledger.coming(self.reader.tip, self.model)
        for block in leaving:
            if block in stays and stays[block].left is None:
                stays[block] = stays[block]._replace(left=next_call)
        stays |= {block: Lifetime(next_call, None, tokens) for block, tokens in arriving.items()}
        for compaction in self.reader.compactions:
            call = compaction.before_call
            step = compaction.replaced
            while step and not step.seen:
                stays |= {block: Lifetime(call, call, 0) for block in step.blocks if block not in stays}
                step = step.parent
        return stays

    def caveats(self) -> list[str]:
        """What could not be read, in words."""
        skipped = dict(self.reader.skipped)
        notes = []
        if damaged := skipped.pop(DAMAGED, 0):
            notes.append(f"{plural(damaged, 'damaged record')} skipped")
        if skipped:
            kinds = one_line(", ".join(skipped), 60)
            notes.append(f"{plural(sum(skipped.values()), 'unknown record')} skipped ({kinds})")
        if self.reader.gaps:
            notes.append(f"history missing in {plural(self.reader.gaps, 'place')}")
        if unreported := self.ledger.unreported:
            notes.append(f"no provider usage for {plural(unreported, 'call')}, so ctxtop estimated the size")
        return notes


def _answers(block: Block, request: ToolUse) -> bool:
    tool = block.tool
    if tool is None or block.category is TOOL_CALLS:
        return False
    return tool.id == request.id if request.id else tool == request


def load_session(location: Location, progress: Callable[[float], None] | None = None) -> Session:
    """Read a session to its end. `progress` is given the share read so far."""
    session = Session(location)
    # Loading makes many objects and no cycles, so the collector would only scan them over and over.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        while session.advance():
            if progress:
                progress(session.reader.progress)
    finally:
        if was_collecting:
            gc.enable()
    _refuse_look_alike(session.reader)
    return session


def _refuse_look_alike(reader: Reader) -> None:
    """A file that holds only unknown records is some other format, and must not pass for an empty session."""
    unknown = [kind for kind in reader.skipped if kind != DAMAGED]
    if unknown and not (reader.calls or reader.prompts or reader.prefix.blocks or reader.tip.window()):
        raise CtxtopError(
            f"{reader.location} looks like a {reader.title} session, but holds only records that "
            f"ctxtop does not know: {one_line(', '.join(unknown), 60)}."
        )
