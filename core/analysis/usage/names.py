"""The names of files and commands in a bill. They are a session's text, which the cache must not hold.

So a bill has a digest in the name's stead, and notes where in the transcript the name can be read again.
"""

import hashlib
from contextlib import suppress
from typing import BinaryIO

from ctxtop.core.analysis.usage.bills import Bill, NamePlace
from ctxtop.core.model.causes import Cause, CauseKind
from ctxtop.core.model.records import Address

_MARK = "#"


def hidden(name: str) -> str:
    return _MARK + hashlib.blake2b(name.encode(errors="replace"), digest_size=6).hexdigest()


def is_hidden(name: str) -> bool:
    return name.startswith(_MARK)


def place_of(cause: Cause, record: Address, transcript: BinaryIO) -> NamePlace:
    """Where the pieces of a name stand in the record of a tool call. Empty if one is not there as it is."""
    kind, name = cause
    transcript.seek(record.offset)
    data = transcript.read(record.length)
    pieces = [piece.encode(errors="replace") for piece in name.split(_separator(kind))]
    if not all(piece in data for piece in pieces):
        return []
    return [(record.offset + data.find(piece), len(piece)) for piece in pieces]


def read_in_place(cause: Cause, bills: list[Bill]) -> str:
    """A hidden name, from a place that one of the bills has noted. Empty if none has."""
    kind, digest = cause
    for bill in bills:
        if place := bill.details.name_places.get(digest):
            name = _separator(kind).join(_pieces_at(bill.path, place))
            if hidden(name) == digest:
                return name
    return ""


def _separator(kind: CauseKind) -> str:
    return "/" if kind is CauseKind.FILES else " "


def _pieces_at(path: str, place: NamePlace) -> list[str]:
    pieces = []
    with suppress(OSError), open(path, "rb") as file:
        for offset, length in place:
            file.seek(offset)
            pieces.append(file.read(length).decode(errors="replace"))
    return pieces
