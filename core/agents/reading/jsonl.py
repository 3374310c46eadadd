"""The base of readers whose agent appends one JSON record to a line."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Generic

import msgspec

from ctxtop.core.agents.reading.lines import ANY_OBJECT, LineFollower, Record, Replaced, salvage
from ctxtop.core.agents.reading.reader import DAMAGED, Reader
from ctxtop.core.model.listing import Listing, Location
from ctxtop.core.model.records import Address, CallSetup

_BATCH_BYTES = 2 << 20
_START_BATCH_BYTES = 1 << 10
_MOST_START_BYTES = 16 << 20
_FIRST_TAIL_BYTES = 16 << 10
_TAIL_GROWTH = 4
# How far before the tail marked records are looked for, which bounds the cost of listing a huge session.
_MARK_SEARCH_BYTES = 16 << 20
# What a record of the right type but the wrong shape can raise while it is taken in.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


_SHARED_STATE = (
    "id", "cwd", "folders_used", "model", "window_tokens", "model_window_tokens", "recorded_usd", "gaps",
    "last_input", "_folder", "_turn_began", "is_subagent",
)  # fmt: skip


class Bookmark(msgspec.Struct, gc=False):
    """How far a file was read, and what a new reader needs to get there without starting at the top."""

    start: int
    end: int
    checksum: int
    setup: CallSetup
    skipped: dict[str, int]
    state: dict[str, Any]


class JsonlReader(Reader, Generic[Record]):
    decoder: ClassVar["msgspec.json.Decoder[Any]"]
    lasting_state: ClassVar[tuple[str, ...] | None] = None
    """The attributes that the last few calls' records do not suffice to set. None if it cannot be resumed.

    They are stored on disk, so they must be plain JSON values and hold none of the transcript's text.
    """
    can_skip_middle: ClassVar[bool] = True
    """The last records give the last call's size without those before them."""
    listing_marks: ClassVar[tuple[bytes, ...]] = ()
    """Bytes that mark the records which a listing needs wherever they stand, such as a new name."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._lines = LineFollower(location.path)

    @abstractmethod
    def _take(self, record: Record) -> None:
        """Apply one record."""

    @property
    def progress(self) -> float:
        return min(1, self._lines.offset / max(self._lines.size, 1))

    def advance(self) -> bool:
        return self._take_lines(self._lines)

    def peek(self, tail_bytes: int = _FIRST_TAIL_BYTES) -> Listing:
        """Describe the session from its start, its marked records and its tail.

        If the tail does not end in a measured call, a new reader tries again with a longer one.
        """
        if self.location.thread or not self.can_skip_middle:
            return super().peek()
        try:
            self.read_start()
            calls_at_start = len(self.calls)
            has_skipped = self._skip_middle(tail_bytes)
            while self.advance():
                pass
            if not has_skipped or (len(self.calls) > calls_at_start and self.calls[-1].usage.reported):
                return self._listing()
        except Replaced:
            pass
        return type(self)(self.location).peek(tail_bytes * _TAIL_GROWTH)

    def read_start(self) -> None:
        """Read as far as the first prompt, for the session's id and title but not for its window."""
        self._is_peeking = True
        while not self.first_prompt and self._lines.offset < _MOST_START_BYTES:
            if not self._take_lines(self._lines, _START_BATCH_BYTES):
                return

    def _skip_middle(self, tail_bytes: int) -> bool:
        """Go on to the tail, taking only marked records on the way. False if the tail has been reached."""
        lines = self._lines
        start = lines.offset
        lines.skip_to_tail(tail_bytes)
        if lines.offset == start:
            return False
        if self.listing_marks:
            search_from = max(start, lines.offset - _MARK_SEARCH_BYTES)
            self._take_all(lines.path, lines.skipped_lines_with(self.listing_marks, search_from))
        return True

    def bookmark(self, start: int) -> Bookmark | None:
        """The present place, to be reached again by reading from offset `start`."""
        if self.lasting_state is None or type(self._lines) is not LineFollower:
            return None
        state = {name: getattr(self, name) for name in _SHARED_STATE + self.lasting_state}
        return Bookmark(
            start, self._lines.offset, self._lines.checksum, self.setup, dict(self.skipped), state
        )

    def return_to(self, bookmark: Bookmark, calls: int) -> None:
        """Read up to a bookmark, by which `calls` had been made. Raises `Replaced` for another file's."""
        lines = self._lines
        if self.lasting_state is None or bookmark.state.keys() != {*_SHARED_STATE, *self.lasting_state}:
            raise Replaced
        if bookmark.start:
            self._restore(bookmark)
            lines.skip_to(bookmark.start)
        lines.stop = bookmark.end
        while self.advance():
            pass
        if (lines.offset, lines.checksum) != (bookmark.end, bookmark.checksum):
            raise Replaced
        self._restore(bookmark)
        for prompt in self.prompts:
            prompt.first_call += calls - self._own_calls
        self._own_calls = calls
        lines.stop = None

    def _restore(self, bookmark: Bookmark) -> None:
        self.setup = bookmark.setup
        self.skipped = Counter(bookmark.skipped)
        for name, value in bookmark.state.items():
            setattr(self, name, value.copy() if isinstance(value, dict) else value)

    def load(self, address: Address) -> Any:
        return self._record_at(address, ANY_OBJECT)

    def _record_at(self, address: Address, decoder: "msgspec.json.Decoder[Any]") -> Any:
        line = self._lines.fetch(address)
        try:
            return decoder.decode(line)
        except ValueError:
            return decoder.decode(salvage(line)[0][address.piece])

    def _take_lines(self, lines: LineFollower, budget: int = _BATCH_BYTES) -> bool:
        """Take a batch of new lines. False if there were none."""
        start = lines.offset
        self._take_all(lines.path, lines.read(budget))
        return lines.offset > start

    def _take_all(self, path: Path, lines: Iterable[tuple[int, bytes]]) -> None:
        decode = self.decoder.decode
        for offset, line in lines:
            try:
                record = decode(line)
            except MALFORMED:
                self._take_pieces(path, offset, line)
                continue
            self._address = Address(path, offset, len(line))
            try:
                self._take(record)
            except MALFORMED:
                self.skipped[DAMAGED] += 1

    def _take_pieces(self, path: Path, offset: int, line: bytes) -> None:
        """Take what can be saved of a line that did not parse."""
        pieces, is_any_lost = salvage(line)
        damaged = 0
        for number, piece in enumerate(pieces):
            self._address = Address(path, offset, len(line), number)
            try:
                self._take(self.decoder.decode(piece))
            except MALFORMED:
                damaged += 1
        if damaged or is_any_lost:
            self.skipped[DAMAGED] += damaged or 1
