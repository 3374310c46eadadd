"""The base of readers whose agent appends one JSON record to a line."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from ctxtop.core.agents.reading.lines import LineFollower, decode_line, salvage
from ctxtop.core.agents.reading.reader import DAMAGED, Reader
from ctxtop.core.model.records import Address, Location

Record = TypeVar("Record")

_BATCH_BYTES = 2 << 20
# What a record of the right type but the wrong shape can raise while it is taken in.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class JsonlReader(Reader, Generic[Record]):
    decoder: ClassVar["msgspec.json.Decoder[Any]"]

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

    def load(self, address: Address) -> Any:
        line = self._lines.fetch(address)
        try:
            return msgspec.json.decode(line)
        except ValueError:
            return msgspec.json.decode(salvage(line)[0][address.piece])

    @classmethod
    def _records(cls, lines: Iterable[bytes]) -> Iterator[Record]:
        for line in lines:
            yield from decode_line(line, cls.decoder)

    def _take_lines(self, lines: LineFollower) -> bool:
        path, start, decode = lines.path, lines.offset, self.decoder.decode
        for offset, line in lines.read(_BATCH_BYTES):
            try:
                records = [decode(line)]
            except MALFORMED:
                records = self._salvaged(line)
            for piece, record in enumerate(records):
                if record is not None:
                    self._address = Address(path, offset, len(line), piece)
                    try:
                        self._take(record)
                    except MALFORMED:
                        self.skipped[DAMAGED] += 1
        return lines.offset > start

    def _salvaged(self, line: bytes) -> list[Record | None]:
        """A record that does not fit its type stays as None, so that the pieces keep their numbers."""
        pieces, lost = salvage(line)
        records = [next(self._records([piece]), None) for piece in pieces]
        if damaged := max(lost, records.count(None)):
            self.skipped[DAMAGED] += damaged
        return records
