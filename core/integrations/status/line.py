"""One line on a session: how full it is, what fills it, and the calls left.

It runs after every message, so nothing heavy is imported unless the session must be read again.
"""

from typing import Any, NamedTuple

from ctxtop.core.analysis.advice import pace
from ctxtop.core.analysis.advice.pace import CallsLeft
from ctxtop.core.base.text import short_count
from ctxtop.core.integrations.status import notes
from ctxtop.core.integrations.status.follow import followed
from ctxtop.core.integrations.status.notes import Note


class Status(NamedTuple):
    prompt_tokens: int
    window_tokens: int | None
    compacts_at_tokens: int | None
    calls_left: CallsLeft | None
    largest_category: str
    largest_category_tokens: int
    just_compacted: bool

    def __str__(self) -> str:
        size, window = self.prompt_tokens, self.window_tokens
        fill = f"{'~' * self.just_compacted}{short_count(size)}"
        fill += f"/{short_count(window)} {size / window:.0%}" if window else " tokens"
        largest = (
            f"{self.largest_category.replace('_', ' ')} ~{self.largest_category_tokens / max(size, 1):.0%}"
        )
        return f"{fill} · {largest} · {pace.in_words(self.calls_left, self.compacts_at_tokens != window)}"

    def report(self) -> dict[str, Any]:
        left = self.calls_left
        calls = {"calls_left": left and left.likely, "calls_left_range": left and [left.low, left.high]}
        return self._asdict() | calls | {"line": str(self)}


def status_of(path: str, thread: str = "", told_window: int = 0) -> Status:
    """`path` is a real path. `told_window` is the size that the agent gave, and `advise` will use it too."""
    earlier = notes.read_note(f"{path}#{thread}" if thread else path)
    note = _current(earlier, path, told_window) if earlier else None
    if note is None:
        from ctxtop.core.integrations.status.settle import settled_note

        note = settled_note(path, thread, told_window, earlier)
    if note != earlier:
        notes.write_note(note)
    largest = max(note.composition, key=note.composition.__getitem__)
    return Status(
        sum(note.composition.values()) if note.just_compacted else note.prompt,
        note.window,
        note.compacts_at,
        None if note.headroom is None else pace.calls_left(note.headroom, note.growths, note.doubtful),
        largest,
        note.composition[largest],
        note.just_compacted,
    )


def _current(note: Note, path: str, told_window: int) -> Note | None:
    if told_window not in (0, note.told_window) or note.variables != notes.variables_checksum():
        return None
    if any(notes.modified(file) != stamp for file, stamp in note.settings.items()):
        return None
    state = notes.file_state(path)
    return note if state == note.file_state else followed(note, path, state)
