"""The report on a past compaction."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from ctxtop.core.analysis.advice.losses import Aftermath, SizedBlock, Unmentioned
from ctxtop.core.base.document import Document
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import Category
from ctxtop.core.views.layout import Section, table

_LABEL_WIDTH = 60
_NOUNS = {"instruction": "rule", "file": "edited file", "error": "open error"}


class LostRow(Struct):
    label: str
    category: Category
    tokens: int
    why: str


class UnmentionedRow(Struct):
    kind: Literal["instruction", "error", "file"]
    text: str


class PastCompaction(Document):
    before_call: int
    automatic: bool | None
    tokens_before: int
    tokens_after: int | None
    summary: Literal["readable", "opaque", "missing"]
    unmentioned: list[UnmentionedRow] | None
    dropped: list[LostRow]
    survived: list[LostRow]
    read_again: list[LostRow]


def compaction_sections(aftermath: Aftermath, most: int | None = None) -> list[Section]:
    """What the summary lacks comes first. With a limit on rows, the long lists are left out."""
    kind = {True: "Automatic compaction", False: "Manual compaction", None: "Compaction"}[aftermath.automatic]
    after = f" to {short_count(aftermath.tokens_after)}" if aftermath.tokens_after else ""
    gone = aftermath.unmentioned or ()
    lead = table(
        f"{kind} before call {aftermath.before_call}",
        ("Lacks", "What"),
        ((_NOUNS[omission.kind], omission.text) for omission in gone),
        f"From {short_count(aftermath.tokens_before)} tokens{after}. {_finding(aftermath)}",
        most=most,
        notes=["Tell the agent what still matters. `ctxtop install` has that done at every compaction."]
        if gone
        else (),
        subjects=(omission.block for omission in gone),
    )
    lists = {"Read again": aftermath.read_again}
    if most is None:
        lists |= {"Dropped": aftermath.dropped, "Survived": aftermath.survived}
    return [lead, *(blocks_section(title, items, most) for title, items in lists.items() if items)]


def blocks_section(title: str, items: Sequence[SizedBlock], most: int | None, which: str = "") -> Section:
    """`which` narrows what they are, as in "3 results that no file holds"."""
    rows = (
        (
            short_count(item.tokens),
            one_line(item.label, _LABEL_WIDTH),
            item.why or item.category.label.lower(),
        )
        for item in items
    )
    count = f"{plural(len(items), 'result')} {which}" if which else plural(len(items), "block")
    lead = f"{count}, {short_count(sum(item.tokens for item in items))} tokens."
    return table(
        title, (">Tokens", "What", ""), rows, lead, most=most, subjects=(item.block for item in items)
    )


def _finding(aftermath: Aftermath) -> str:
    if not aftermath.dropped and not aftermath.survived:
        return "The calls before it are not in this file, so what it dropped is unknown."
    if aftermath.summary == "opaque":
        return "The summary is opaque: it is encrypted, so what it mentions cannot be checked."
    if aftermath.summary == "missing":
        return "The transcript does not hold the summary, so what it mentions cannot be checked."
    if not aftermath.unmentioned:
        return "The summary has the words of every rule, edited file and open error that ctxtop found."
    return f"Going by its words, the summary lacks {_counts(aftermath.unmentioned)}."


def _counts(gone: Sequence[Unmentioned]) -> str:
    kinds = [omission.kind for omission in gone]
    return ", ".join(plural(kinds.count(kind), _NOUNS[kind]) for kind in dict.fromkeys(kinds))
