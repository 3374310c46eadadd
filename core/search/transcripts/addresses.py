"""The address of text in a transcript: `PATH@DIGEST`, or `PATH@DIGEST:b120-360` for some of its bytes."""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.discovery.finding import find_session
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.search.transcripts.fates import BlockFates
from ctxtop.core.search.transcripts.outputs import SavedOutputs, output_files
from ctxtop.core.session.session import Session, load_session

_DIGEST_LENGTH = 12
_ADDRESS = re.compile(
    rf"(.+)@([0-9a-f]{{{_DIGEST_LENGTH}}})(?::b([0-9]{{1,12}})-([0-9]{{1,12}}))?", re.DOTALL
)


class TextAddress(NamedTuple):
    transcript: str  # A path, or the start of a session's id.
    digest: str
    start: int
    end: int | None


class TranscriptText(NamedTuple):
    block: bytes
    sha256: str
    start: int
    end: int

    @property
    def data(self) -> bytes:
        return self.block[self.start : self.end]


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def address_of(transcript: Session | str, digest: str, span: tuple[int, int] | None = None) -> str:
    name = transcript if isinstance(transcript, str) else transcript.location
    return f"{name}@{digest[:_DIGEST_LENGTH]}" + (f":b{span[0]}-{span[1]}" if span else "")


def parse_address(address: str) -> TextAddress | None:
    if not (parts := _ADDRESS.fullmatch(address)):
        return None
    transcript, digest, start, end = parts.groups()
    return TextAddress(transcript, digest, int(start or 0), int(end) if end else None)


def read_address(address: str) -> TranscriptText | None:
    """Returns the text at an address, or None if the address does not lead into a transcript."""
    from ctxtop.core.search.transcripts.kept import kept_texts  # A search needs only this module's addresses.

    if not (place := parse_address(address)):
        return None
    try:
        session = load_session(find_session(place.transcript, Path()))
    except CtxtopError:
        return None
    fates = BlockFates(session)
    saved = SavedOutputs.of(session.location, output_files(session), kept_texts(session.location))
    blocks = dict.fromkeys([*fates.blocks, *fates.lifetimes])
    uncut = (saved.whole_result(session, block) for block in blocks)
    if found := text_at(place, map(session.reader.text, blocks)) or text_at(place, uncut):
        return found
    raise NothingFound(f"{place.transcript} no longer holds a block with the digest {place.digest}.")


def text_at(place: TextAddress, texts: Iterable[str]) -> TranscriptText | None:
    for text in texts:
        if text and (digest := digest_of(text)).startswith(place.digest):
            data = text.encode()
            return TranscriptText(data, digest, place.start, min(place.end or len(data), len(data)))
    return None
