"""The address of text in a transcript: `PATH@DIGEST`, or `PATH@DIGEST:b120-360` for some of its bytes."""

import re
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.discovery import find_session
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.session.session import Session, load_session

_DIGEST_LENGTH = 12
_ADDRESS = re.compile(
    rf"(.+)@([0-9a-f]{{{_DIGEST_LENGTH}}})(?::b([0-9]{{1,12}})-([0-9]{{1,12}}))?", re.DOTALL
)


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def address_of(session: Session, digest: str, span: tuple[int, int] | None = None) -> str:
    return f"{session.location}@{digest[:_DIGEST_LENGTH]}" + (f":b{span[0]}-{span[1]}" if span else "")


class Passage(NamedTuple):
    block: bytes
    sha256: str
    start: int
    end: int

    @property
    def data(self) -> bytes:
        return self.block[self.start : self.end]


def read_address(address: str) -> Passage | None:
    """None if the address does not lead into a transcript."""
    if not (parts := _ADDRESS.fullmatch(address)):
        return None
    try:
        session = load_session(find_session(parts[1], Path()))
    except CtxtopError:
        return None
    for block in session.block_lifetimes():
        if block.size and (digest := digest_of(text := session.reader.text(block))).startswith(parts[2]):
            return Passage(data := text.encode(), digest, int(parts[3] or 0), int(parts[4] or len(data)))
    raise NothingFound(f"{parts[1]} no longer holds a block with the digest {parts[2]}.")
