"""Searches one session's transcript, and says of each hit whether the model can still see it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO

from msgspec import Struct, field
from msgspec.structs import replace

from ctxtop.core.agents.reading.opening import open_bytes
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Address, Block, Category, Step
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.engine import Fate, Hit
from ctxtop.core.search.matcher import Query, Term, sentence_pieces
from ctxtop.core.search.slices import Slice, best_slice, shown
from ctxtop.core.search.transcripts.addresses import (
    TranscriptText,
    address_of,
    digest_of,
    parse_address,
    text_at,
)
from ctxtop.core.search.transcripts.fates import ROLES, BlockFates
from ctxtop.core.search.transcripts.outputs import SavedOutputs, kept_out_digest, output_files
from ctxtop.core.search.transcripts.prefilter import Prefilter
from ctxtop.core.session.session import Session, load_session

_LONGEST_CONTEXT_LINE = 400
_MOST_COMPARED = 200  # Matching blocks. A common word is in thousands, and the first few will do.
_LOOSENESS = {"approximate": 1, "part": 2}

PERFECT = (0, 0, 0)


def match_rank(found: Slice | Hit, query: Query) -> tuple[int, int, int]:
    """Returns a sort key that puts better matches first. The best is `PERFECT`."""
    missing_from_block = len(found.missing)
    missing_from_slice = len(query.missing(fold(found.text)))
    return missing_from_block, missing_from_slice, _LOOSENESS.get(found.match, 0)


def enough_keywords(query: Query) -> int:
    """Returns how many keywords make a partial match: two in three."""
    return len(query.keywords) - len(query.keywords) // 3


def keyword_thresholds(query: Query) -> list[int]:
    """Returns the numbers of keywords to ask for, in turn: all, and then those of a partial match."""
    return sorted({len(query.keywords), enough_keywords(query)}, reverse=True)


def search_transcript(
    session: Session,
    query: Query | str,
    limit: int,
    cancelled: IsCancelled | None = None,
    *,
    context: int = 0,
) -> list[Hit]:
    """Returns a session's best hits. Among equals, those in the window come first, and then the newest."""
    query = Query(query) if isinstance(query, str) else query
    fates = BlockFates(session)
    blocks = sorted(fates.blocks, key=lambda block: (not fates.in_window(block), -fates.call_of(block)))
    prefilter = Prefilter(query)
    least = enough_keywords(query)
    # What the hook still keeps is in the index, which is searched beside this.
    files = SavedOutputs.of(session.location, output_files(session)).files
    saved = SavedOutputs({name: path for name, path in files.items() if prefilter.in_output(path, least)})
    job = Job(None, cancelled)
    hits = BlockSearch(fates, query, job, context, saved).best_hits(blocks, limit)
    pieces = [piece for term in query.keywords for piece in sentence_pieces(term)]
    if hits or not pieces:
        return hits
    # A sentence without spaces is seldom remembered word for word.
    wider = query.with_words(pieces)
    search = BlockSearch(fates, wider, job, context, SavedOutputs(files))
    return search.hits_with(max(len(wider.keywords) // 3, 2), blocks, limit)


class BlockSearch(Struct, frozen=True):
    """One query over the blocks of one session."""

    fates: BlockFates
    query: Query
    job: Job
    context: int = 0
    """Lines to add before and after each slice."""
    saved: SavedOutputs = field(default_factory=SavedOutputs)
    sent_only: bool = False
    """Leave out the part of a result that was cut or kept out."""
    skip: Callable[[Block], bool] | None = None
    """Says which blocks to leave out. It is asked only about those that match."""

    def best_hits(self, blocks: Sequence[Block], limit: int) -> list[Hit]:
        """Returns up to `limit` hits. Partial matches count only if no block has every keyword."""
        for least in keyword_thresholds(self.query):
            if hits := self.hits_with(least, blocks, limit):
                return hits
        return []

    def hits_with(self, least: int, blocks: Iterable[Block], limit: int) -> list[Hit]:
        """Returns up to `limit` distinct hits with `least` keywords, best first and else in block order."""
        hits: dict[str, Hit] = {}  # By the slice's text, without its context.
        ranks: dict[str, tuple[int, int, int]] = {}
        perfect = 0
        for block, text, piece, fate in islice(self._matches(blocks, least), max(limit, _MOST_COMPARED)):
            if piece.text in hits:
                continue
            hits[piece.text] = self._hit(block, text, piece, fate)
            ranks[piece.text] = match_rank(piece, self.query)
            perfect += ranks[piece.text] == PERFECT
            if perfect == limit:
                break
        best_first = sorted(hits, key=ranks.__getitem__)
        return [hits[text] for text in best_first[:limit]]

    def phrase_hit(self, blocks: Iterable[Block]) -> Hit | None:
        """Returns the first of the blocks that has the query word for word."""
        for block, text, piece, fate in self._matches(blocks, len(self.query.keywords)):
            if self.query.phrase.search(fold(piece.text)):
                return self._hit(block, text, piece, fate)
        return None

    def hit_in(self, block: Block, weights: Mapping[Term, float]) -> Hit:
        """Returns a block's best slice. If it has no keyword, as when the title matched, its start."""
        text = self.fates.session.reader.text(block)
        piece = best_slice(text, self.query, weights=weights)
        if piece is None:
            end = len(text[:_LONGEST_CONTEXT_LINE].partition("\n")[0])
            piece = Slice(
                text[:end],
                start=0,
                end=end,
                line=1,
                match="name",
                missing=(),
                cut_before=False,
                cut_after=False,
            )
        return self._hit(block, text, piece, self.fates.fate(block))

    def _matches(self, blocks: Iterable[Block], least: int) -> Iterator[tuple[Block, str, Slice, Fate]]:
        """Yields every matching block with the text that matches, its best slice and that text's fate."""
        with ExitStack() as stack:
            may_match = _record_filter(Prefilter(self.query), least, stack)
            for block in blocks:
                self.job.check()
                may_be_saved = self.saved and block.tool
                if not (may_be_saved or may_match(block.address)):
                    continue
                for text, fate in self._texts_of(block):
                    if piece := self._slice_of(text, least):
                        if not (self.skip and self.skip(block)):
                            yield block, text, piece, fate
                        break

    def _texts_of(self, block: Block) -> Iterator[tuple[str, Fate]]:
        """Yields the text that was sent and then, for a result that was shortened, the whole of it."""
        session = self.fates.session
        sent = session.reader.text(block)
        yield sent, self.fates.fate(block)
        if not self.sent_only and (whole := self.saved.whole_result(session, block)) not in ("", sent):
            yield whole, "kept_out" if kept_out_digest(sent) else "cut"

    def _slice_of(self, text: str, least: int) -> Slice | None:
        folded = fold(text)
        present = len(self.query.keywords) - len(self.query.missing(folded))
        return best_slice(text, self.query, folded) if present >= least else None

    def _hit(self, block: Block, text: str, piece: Slice, fate: Fate) -> Hit:
        session = self.fates.session
        start, end = _widened(text, piece.start, piece.end, self.context)
        first_byte = len(text[:start].encode())
        last_byte = first_byte + len(text[start:end].encode())
        digest = digest_of(text)
        slice_text = shown(text[start:end], self.query.keywords)
        lifetime = None if fate in ("cut", "kept_out") else self.fates.lifetimes.get(block)
        return Hit(
            source=block.label,
            address=address_of(session, digest, (first_byte, last_byte)),
            sha256=digest,
            text=slice_text,
            match=piece.match,
            missing=piece.missing,
            line=piece.line,
            start=first_byte,
            end=last_byte,
            origin=str(session.location),
            cut_before=start > 0 and text[start - 1] != "\n",
            cut_after=end < len(text) and text[end - 1] != "\n",
            tokens=estimate_tokens(slice_text, session.model),
            block=block,
            entered_at_call=lifetime.entered if lifetime else None,
            left_at_call=lifetime.left if lifetime else None,
            transcript=session.location,
            session=session.reader.id,
            session_title=session.title,
            agent=session.agent.name,
            project=session.reader.cwd,
            call=min(self.fates.call_of(block), len(session.ledger.entries)),
            time=self.fates.time_of(block),
            role=ROLES[block.category],
            fate=fate,
        )


def _record_filter(prefilter: Prefilter, least: int, stack: ExitStack) -> Callable[[Address | None], bool]:
    """Returns a test of a JSON Lines record's raw bytes, which is far quicker than parsing the record."""
    files: dict[Path, IO[bytes] | None] = {}

    def may_match(address: Address | None) -> bool:
        if address is None:
            return False
        if address.path not in files:
            is_jsonl = address.path.suffix == ".jsonl" and address.path.is_file()
            files[address.path] = stack.enter_context(open_bytes(address.path)) if is_jsonl else None
        if (file := files[address.path]) is None:
            return True
        file.seek(address.offset)
        return prefilter.in_record(file.read(address.length), least)

    return may_match


def _widened(text: str, start: int, end: int, lines: int) -> tuple[int, int]:
    """Returns a range with more lines on either side. A very long line counts for several."""
    for _ in range(lines):
        low = max(start - _LONGEST_CONTEXT_LINE, 0)
        start = text.rfind("\n", low, max(start - 1, 0)) + 1 or low
        high = min(end + _LONGEST_CONTEXT_LINE, len(text))
        end = text.find("\n", end, high) + 1 or high
    return start, end


def locate(hits: Sequence[Hit], session: Session | None) -> list[Hit]:
    """Returns hits of the index with their tokens, and with the block in the window that has their text."""
    model = session.model if session else ""
    sized = [replace(hit, tokens=estimate_tokens(hit.text, model)) for hit in hits]
    if not (session and hits):
        return sized
    fates = BlockFates(session)
    window = [block for block in fates.blocks if fates.in_window(block)]
    located = []
    for hit in sized:
        block = _first_block_with(session, window, hit.text)
        located.append(replace(hit, block=block, entered_at_call=fates.call_of(block)) if block else hit)
    return located


def _first_block_with(session: Session, blocks: list[Block], text: str) -> Block | None:
    """Compares line by line, because tools number the lines that they read."""
    lines = [folded for line in text.split("\n") if (folded := fold(line).strip())]
    if not lines:
        return None
    words = b" ".join(lines).decode().split()
    longest_word = max(words, key=len)[:100]
    with ExitStack() as stack:
        may_match = _record_filter(Prefilter(Query(longest_word)), 1, stack)
        for block in blocks:
            if may_match(block.address):
                folded = fold(session.reader.text(block))
                if all(line in folded for line in lines):
                    return block
    return None


# What an agent may get back from its own transcript: the text that has left its window, and no other.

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
