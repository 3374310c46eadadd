"""What an agent may get back from its own transcript: the text that has left its window, and no other."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category, Step
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.addresses import TranscriptText, address_of, parse_address, text_at
from ctxtop.core.search.transcripts.fates import BlockFates
from ctxtop.core.search.transcripts.prefilter import Prefilter
from ctxtop.core.search.transcripts.search import BlockSearch, enough_keywords
from ctxtop.core.session.session import Session, load_session

NAME = "transcript"  # What stands for the file in an address.

Skip = Callable[[Block], bool]


def is_recall_address(address: str) -> bool:
    place = parse_address(address)
    return place is not None and place.transcript == NAME


class OwnTranscript:
    """One session's transcript, which is read once and then followed. Any thread may use it.

    It gives no thinking, no abandoned branch, no sub-agent's work, and no part of a result that was cut.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self._session: Session | None = None
        self._lock = threading.Lock()

    def search(
        self,
        query: Query,
        limit: int,
        *,
        context: int = 0,
        skip: Skip | None = None,
        cancelled: IsCancelled | None = None,
    ) -> list[Hit]:
        """Returns the best hits, newest first among equals. A hit's `title` says what its block was."""
        if not self._may_match(query):
            return []
        with self._lock:
            fates, blocks = self._dropped_blocks()
            search = BlockSearch(fates, query, Job(None, cancelled), context, sent_only=True, skip=skip)
            return [_without_path(hit) for hit in search.best_hits(blocks, limit)]

    def _may_match(self, query: Query) -> bool:
        path = self._location.path
        if path.suffix != ".jsonl":
            return True
        return path.is_file() and Prefilter(query).in_file(str(path), enough_keywords(query))

    def read(self, address: str, *, skip: Skip | None = None) -> TranscriptText:
        """Returns the text at an address that `search` gave."""
        if (place := parse_address(address)) and place.transcript == NAME:
            with self._lock:
                fates, blocks = self._dropped_blocks()
                for block in blocks:
                    found = text_at(place, [fates.session.reader.text(block)])
                    if found and not (skip and skip(block)):
                        return found
        raise NothingFound(f"Nothing that has left this session's window has the address {address}.")

    def _dropped_blocks(self) -> tuple[BlockFates, list[Block]]:
        """Returns the blocks of the live branch that are no longer in the window, newest first."""
        if self._session is None:
            self._session = load_session(self._location)
        session = self._session
        while session.advance():
            pass
        fates = BlockFates(session)
        reader = session.reader
        live = _blocks_up_to([reader.tip, *(compaction.replaced for compaction in reader.compactions)])
        left = live.difference(reader.tip.window())
        blocks = [
            block for block in fates.blocks if block in left and block.category is not Category.THINKING
        ]
        return fates, sorted(blocks, key=fates.call_of, reverse=True)


def _without_path(hit: Hit) -> Hit:
    """Returns the hit with nothing in it that names the transcript's file."""
    digest = hit.sha256 or ""
    return replace(
        hit,
        source=address_of(NAME, digest),
        address=address_of(NAME, digest, (hit.start or 0, hit.end or 0)),
        title=hit.source,
        origin=None,
        block=None,
        transcript=None,
    )


def _blocks_up_to(steps: list[Step | None]) -> set[Block]:
    blocks: set[Block] = set()
    for step in steps:
        while step:
            blocks.update(step.blocks)
            step = step.parent
    return blocks
