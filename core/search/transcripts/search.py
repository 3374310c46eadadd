"""Searches one session's transcript, and says of each hit whether the model can still see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice, zip_longest
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.jobs import IsCancelled, Job
from ctxtop.core.model.records import Address, Block
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.slices import Slice, best_slice, shown
from ctxtop.core.search.transcripts.addresses import address_of, digest_of
from ctxtop.core.search.transcripts.fates import BlockFates, Occasion, Withheld
from ctxtop.core.search.transcripts.outputs import SavedOutputs, kept_out_digest, output_files
from ctxtop.core.search.transcripts.probes import Probes
from ctxtop.core.session.ledger import Lifetime
from ctxtop.core.session.session import Session

_LONGEST_CONTEXT_LINE = 400
_MOST_COMPARED = 200
_NONE = SavedOutputs()


class Located(Struct, frozen=True):
    hit: Hit
    tokens: int
    """What the slice would cost, estimated."""
    block: Block | None = None
    """The block that has this text, if the session ever had it."""
    stay: Lifetime | None = None
    occasion: Occasion | None = None
    """Set if the hit is from the transcript itself, and not from a stored source."""

    @property
    def in_transcript(self) -> bool:
        return self.occasion is not None

    @property
    def in_window(self) -> bool:
        return self.stay is not None and self.stay.left is None


class Flaws(NamedTuple):
    """What is against a match, gravest first."""

    missing: int = 0  # Keywords that the text lacks,
    apart: int = 0  # and that its best slice lacks.
    looseness: int = 0  # 1 for another ending, 2 for part of a word.

    @classmethod
    def of(cls, piece: Slice | Hit, query: Query) -> "Flaws":
        return cls(
            len(piece.missing),
            len(query.missing(fold(piece.text))),
            {"approximate": 1, "part": 2}.get(piece.match, 0),
        )


class Mention(NamedTuple):
    """A block's text that has enough of a query's keywords."""

    block: Block
    text: str
    piece: Slice
    flaws: Flaws
    withheld: (
        Withheld | None
    )  # Set if the text is the whole of a result, and the part that was sent does not match.


def mentions(
    session: Session,
    blocks: Iterable[Block],
    query: Query,
    job: Job,
    *,
    least: int | None = None,
    uncut: bool = True,
    saved: SavedOutputs = _NONE,
) -> Iterator[Mention]:
    """The blocks that have all of the keywords, or `least` of them, in the order given.

    With `uncut`, what was cut from a result counts too: as far as the transcript has it, or one of the
    `saved` outputs.
    """
    least = least or len(query.keywords)
    spare = len(query.keywords) - least
    with ExitStack() as stack:
        may_match = _record_filter(Probes(query), least, stack)
        for block in blocks:
            job.check()
            if not (saved and block.tool) and not may_match(block.address):
                continue
            sent = session.reader.text(block)
            if mention := _mention(block, sent, query, spare, None):
                yield mention
            elif uncut and (text := saved.whole_result(session, block)) not in ("", sent):
                withheld: Withheld = "kept_out" if kept_out_digest(sent) else "cut"
                yield from filter(None, [_mention(block, text, query, spare, withheld)])


def _mention(block: Block, text: str, query: Query, spare: int, withheld: Withheld | None) -> Mention | None:
    folded = fold(text)
    if len(query.missing(folded)) > spare or not (piece := best_slice(text, query, folded)):
        return None
    return Mention(block, text, piece, Flaws.of(piece, query), withheld)


def _record_filter(probes: Probes, least: int, stack: ExitStack) -> Callable[[Address | None], bool]:
    """Rules out a record of a JSON Lines file by its bytes, which is far quicker than parsing it."""
    files: dict[Path, BinaryIO | None] = {}

    def may_match(address: Address | None) -> bool:
        if address is None:
            return False
        if address.path not in files:
            plain = address.path.suffix == ".jsonl" and address.path.is_file()
            files[address.path] = stack.enter_context(address.path.open("rb")) if plain else None
        if (file := files[address.path]) is None:
            return True
        file.seek(address.offset)
        return probes.in_record(file.read(address.length), least)

    return may_match


def located(fates: BlockFates, mention: Mention, query: Query, context: int = 0) -> Located:
    """A mention as a hit, with its best slice and `context` lines on either side."""
    session, block, text, piece = fates.session, mention.block, mention.text, mention.piece
    start, end = (piece.start, piece.end) if not context else _widened(text, piece.start, piece.end, context)
    first_byte, digest = len(text[:start].encode()), digest_of(text)
    span = (first_byte, first_byte + len(text[start:end].encode()))
    hit = Hit(
        source=block.label,
        address=address_of(session, digest, span),
        sha256=digest,
        text=shown(text[start:end], query.keywords),
        match=piece.match,
        missing=piece.missing,
        line=piece.line,
        start=span[0],
        end=span[1],
        origin=str(session.location),
        cut_before=start > 0 and text[start - 1] != "\n",
        cut_after=end < len(text) and text[end - 1] != "\n",
    )
    stay = None if mention.withheld else fates.lifetimes.get(block)
    occasion = fates.occasion(block, mention.withheld)
    return Located(hit, estimate_tokens(hit.text, session.model), block, stay, occasion)


def _widened(text: str, start: int, end: int, lines: int) -> tuple[int, int]:
    """A range with more lines on either side. A very long line counts for several."""
    for _ in range(lines):
        low = max(start - _LONGEST_CONTEXT_LINE, 0)
        start = text.rfind("\n", low, max(start - 1, 0)) + 1 or low
        high = min(end + _LONGEST_CONTEXT_LINE, len(text))
        end = text.find("\n", end, high) + 1 or high
    return start, end


def best_of(found: Iterable[Mention], limit: int) -> list[Mention]:
    """The distinct slices with the fewest flaws, and else in order. It stops at `limit` with none."""
    first: dict[str, Mention] = {}
    for mention in islice(found, max(limit, _MOST_COMPARED)):
        first.setdefault(mention.piece.text, mention)
        if sum(each.flaws == Flaws() for each in first.values()) == limit:
            break
    return sorted(first.values(), key=lambda mention: mention.flaws)[:limit]


def enough_keywords(query: Query) -> int:
    """How many keywords make a partial match: two in three."""
    return len(query.keywords) - len(query.keywords) // 3


def search_transcript(
    session: Session,
    query: Query | str,
    limit: int,
    cancelled: IsCancelled | None = None,
    *,
    context: int = 0,
) -> list[Located]:
    """The blocks that best match a query: of equals, those in the window first, and the newest first."""
    query = Query(query) if isinstance(query, str) else query
    fates = BlockFates(session)
    window = {block for block, stay in fates.lifetimes.items() if stay.left is None}
    blocks = sorted(fates.blocks, key=lambda block: (block not in window, -fates.call_of(block)))
    probes, least = Probes(query), enough_keywords(query)
    # What the hook still keeps is in the index, which is searched beside this.
    own = SavedOutputs.of(session.location, output_files(session)).files
    saved = SavedOutputs({name: path for name, path in own.items() if probes.in_output(path, least)})
    found = best_mentions(session, blocks, query, limit, Job(None, cancelled), saved=saved)
    return [located(fates, mention, query, context) for mention in found]


def best_mentions(
    session: Session,
    blocks: Sequence[Block],
    query: Query,
    limit: int,
    job: Job,
    *,
    uncut: bool = True,
    saved: SavedOutputs = _NONE,
    skip: Callable[[Block], bool] | None = None,
) -> list[Mention]:
    """Up to `limit` distinct texts. Partial matches count only where no block has every keyword."""
    for least in dict.fromkeys((len(query.keywords), enough_keywords(query))):
        found = mentions(session, blocks, query, job, least=least, uncut=uncut, saved=saved)
        if best := best_of((each for each in found if not (skip and skip(each.block))), limit):
            return best
    return []


def locate(hits: Sequence[Hit], session: Session | None) -> list[Located]:
    """Hits from the index, each with the block in the window that holds its text, if one does."""
    model = session.model if session else ""
    found = [Located(hit, estimate_tokens(hit.text, model)) for hit in hits]
    if not (session and hits):
        return found
    fates = BlockFates(session)
    window = [block for block in fates.blocks if (stay := fates.lifetimes.get(block)) and stay.left is None]
    for place, each in enumerate(found):
        if block := _holder(session, window, each.hit.text):
            found[place] = replace(each, block=block, stay=fates.lifetimes[block])
    return found


def _holder(session: Session, blocks: list[Block], text: str) -> Block | None:
    """The first block that has a text. It goes line by line, as tools number the lines that they read."""
    lines = [folded for line in text.split("\n") if (folded := fold(line).strip())]
    if not lines:
        return None
    longest = max(b" ".join(lines).decode().split(), key=len)[:100]
    with ExitStack() as stack:
        may_match = _record_filter(Probes(Query(longest)), 1, stack)
        texts = ((each, fold(session.reader.text(each))) for each in blocks if may_match(each.address))
        return next((block for block, folded in texts if all(line in folded for line in lines)), None)


def merged(stored: list[Located], said: list[Located], session: Session, limit: int) -> list[Located]:
    """Takes turns between the two, so that neither crowds the other out.

    A result that was indexed from this session, or that the hook kept out of it, is one hit, not two.
    """
    origin, twins = str(session.location), {each.hit.sha256: each for each in said}
    own = []
    for each in stored:
        twin = twins.get(each.hit.sha256) if each.hit.origin == origin else None
        own.append(replace(each, block=twin.block, stay=twin.stay) if twin and not each.in_window else each)
    indexed = {each.hit.sha256 for each in stored if each.hit.origin == origin}
    kept_out = {each.hit.sha256 for each in said if each.occasion and each.occasion.fate == "kept_out"}
    indexed |= kept_out & {each.hit.sha256 for each in stored}
    rest = [each for each in said if each.hit.sha256 not in indexed]
    turns = [each for pair in zip_longest(own, rest) for each in pair if each]
    # A stored chunk that lacks some of the words ranks below a block that has them all.
    return sorted(turns, key=lambda each: bool(each.hit.missing))[:limit]
