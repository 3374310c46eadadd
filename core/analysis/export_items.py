"""The things that can be exported, each with its address and digest."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from ctxtop.core.model.records import Block, Category
from ctxtop.core.search.transcripts.addresses import address_of, digest_of
from ctxtop.core.session.session import Session


class ExportItem(Struct, frozen=True):
    title: str
    address: str
    sha256: str
    """Of the whole block or source, before masking."""
    text: str
    surroundings: tuple[str, str] = ("", "")
    """What a slice was cut from, so that masking knows half a credential. It is never exported."""


def block_item(session: Session, block: Block) -> ExportItem:
    text = session.reader.text(block)
    digest = digest_of(text)
    return ExportItem(f"{block.category.label}: {block.label}", address_of(session, digest), digest, text)


def call_items(session: Session, number: int, only_new: bool = False) -> Iterator[ExportItem]:
    """What the call's prompt was made of, then the text of its blocks."""
    entry = session.ledger.entry(number)
    rows = (f"{tokens:>9,}  {category.label}" for category, tokens in entry.composition.items() if tokens)
    text = "\n".join([f"{entry.prompt_tokens:>9,}  Prompt ({entry.growth:+,})", *rows])
    yield ExportItem(f"Call {number} to {entry.call.model}", str(session.location), digest_of(text), text)
    yield from (block_item(session, block) for block in blocks_of(session, number, only_new))


def blocks_of(
    session: Session,
    number: int,
    only_new: bool = False,
    categories: Iterable[Category] = (),
    naming: str = "",
) -> list[Block]:
    """The call's blocks that have text, narrowed to some categories or to labels that hold `naming`."""
    ledger = session.ledger
    kinds = set(categories) or set(Category)
    blocks = ledger.entry(number).entered if only_new else ledger.window(number)
    return [b for b in blocks if b.size and b.category in kinds and naming.casefold() in b.label.casefold()]
