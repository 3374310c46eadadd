"""One search over the index and the transcript, saying of each hit whether the model can still see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.text import one_line, plural
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.matching import best_spot
from ctxtop.core.search.index.replies import cautions
from ctxtop.core.search.index.slices import cut_around, shown
from ctxtop.core.search.query import Term, parse
from ctxtop.core.search.transcripts.addresses import address_of, digest_of
from ctxtop.core.session.ledger import Lifetime
from ctxtop.core.session.session import Session

_SEARCHED = frozenset(Category) - {Category.SYSTEM, Category.TOOL_DEFINITIONS}


@dataclass(frozen=True, slots=True)
class Located:
    hit: Hit
    tokens: int
    """What the slice would cost, estimated."""
    block: Block | None = None
    """The block that has this text, if the session ever had it."""
    stay: Lifetime | None = None
    in_transcript: bool = False
    """The hit is the block itself, not a stored source."""

    @property
    def in_window(self) -> bool:
        return self.stay is not None and self.stay.left is None

    @property
    def whereabouts(self) -> str:
        if self.stay is None:
            return "on disk only"
        return "in the window" if self.in_window else f"left at call {self.stay.left}"


def locate(hits: Sequence[Hit], session: Session | None) -> list[Located]:
    """A stored slice is in the window if a block there holds its text."""
    model = session.model if session else ""
    stays = session.block_lifetimes() if session and hits else {}
    window = [
        (block, fold(session.reader.text(block)))
        for block, stay in stays.items()
        if session and stay.left is None and block.size and block.category in _SEARCHED
    ]
    located = []
    for hit in hits:
        # Line by line, as tools number the lines that they read.
        lines = [folded for line in hit.text.split("\n") if (folded := fold(line).strip())]
        block = next((block for block, text in window if lines and all(line in text for line in lines)), None)
        located.append(Located(hit, estimate_tokens(hit.text, model), block, stays[block] if block else None))
    return located


def search_transcript(
    session: Session, query: str, limit: int, cancelled: IsCancelled | None = None
) -> list[Located]:
    """Blocks that hold all the words: those in the window first, and newest first."""
    terms = parse(query)
    wanted = [term for term in terms if not term.filler] or terms
    return list(islice(_matches(session, wanted, cancelled), limit))


def merged(stored: list[Located], said: list[Located], session: Session, limit: int) -> list[Located]:
    """Takes turns between the two, so that neither crowds the other out.

    A result that was indexed from this session is one hit, not two.
    """
    origin, twins = str(session.location), {each.hit.sha256: each for each in said}
    own = []
    for each in stored:
        twin = twins.get(each.hit.sha256) if each.hit.origin == origin else None
        own.append(
            Located(each.hit, each.tokens, twin.block, twin.stay) if twin and not each.in_window else each
        )
    indexed = {each.hit.sha256 for each in stored if each.hit.origin == origin}
    rest = [each for each in said if each.hit.sha256 not in indexed]
    turns = [each for pair in zip_longest(own, rest) for each in pair if each]
    # A stored chunk that lacks some of the words ranks below a block that has them all.
    return sorted(turns, key=lambda each: bool(each.hit.missing))[:limit]


def session_record(query: str, hits: list[Located]) -> str:
    if not hits:
        return f'No match for "{one_line(query)}" in the index or the transcript.'
    lines = [f'"{one_line(query)}": {plural(len(hits), "hit")}']
    for each in hits:
        hit = each.hit
        facts = (
            *[hit.source] * each.in_transcript,
            hit.address,
            each.whereabouts,
            f"~{each.tokens} tokens",
            *cautions(hit),
        )
        lines += [f"[{' | '.join(facts)}]", hit.text]
    return "\n".join([*lines, "More: ctxtop get ADDRESS"])


def _matches(session: Session, terms: list[Term], cancelled: IsCancelled | None) -> Iterator[Located]:
    stays, digests = session.block_lifetimes(), set()
    for block in sorted(stays, key=lambda block: (stays[block].left is not None, -stays[block].entered)):
        if cancelled and cancelled():
            raise Cancelled
        if not block.size or block.category not in _SEARCHED:
            continue
        text = session.reader.text(block)
        folded = fold(text)
        if not all(term.needle in folded for term in terms) or (digest := digest_of(text)) in digests:
            continue
        digests.add(digest)
        rarest = min(terms, key=lambda term: folded.count(term.needle))
        spot = best_spot(folded, rarest, terms, len(terms))
        cut = cut_around(text, folded, spot.at, len(rarest.needle), prose=False)
        piece = text[cut.start : cut.end]
        start = len(text[: cut.start].encode())
        span = (start, start + len(piece.encode()))
        hit = Hit(
            source=block.label,
            address=address_of(session, digest, span),
            sha256=digest,
            text=shown(piece, [term.needle for term in terms]),
            match="words" if spot.quality.whole else "part",
            line=text.count("\n", 0, cut.match) + 1,
            start=span[0],
            end=span[1],
            origin=str(session.location),
        )
        yield Located(hit, estimate_tokens(hit.text, session.model), block, stays[block], in_transcript=True)
