"""What ctxtop saved a session, net of what it cost. docs/agent-setup.md gives the method."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

import msgspec

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Block, Category, ToolUse
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.store.store import Store
from ctxtop.core.session.session import Session

# The most that one read would have put in the window, however large the file.
_ONE_READ = {"claude-code": 25_000}
_ONE_READ_ELSEWHERE = 10_000
_SAMPLE_CHARACTERS = 250_000
_BYTES_PER_TOKEN = 4  # For a source that has been purged. It errs towards a smaller saving.
_UNITS = {"B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9}

_RECORD = re.compile(r"Stored as (.{1,1100}?): ([\d.]+) ([KMG]?B), [\d,]+ lines? \| sha256 ([0-9a-f]{8})")
_OUR_USE = re.compile(r"(?:^|[\s/;&|(])ctxtop['\"]? +(?:index|run|search|get)\b|\bmcp__ctxtop__")

_Cost = Literal["returned", "definitions"]


@dataclass(frozen=True, slots=True)
class Amount:
    tokens: int = 0
    carried: int = 0
    """Summed over every call whose prompt held it, or would have."""

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens + other.tokens, self.carried + other.carried)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.tokens - other.tokens, self.carried - other.carried)


@dataclass(frozen=True, slots=True)
class KeptOut:
    label: str
    times_indexed: int
    amount: Amount


@dataclass(frozen=True, slots=True)
class Savings:
    """All of it is an estimate: text that was never sent has no measured size."""

    calls: int
    sources: tuple[KeptOut, ...]
    kept_out: Amount
    returned: Amount
    """Records, slices, the calls that asked for them, and later reads of the same files."""
    definitions: Amount
    net: Amount
    lookup_calls: int
    """Model calls that did nothing but use ctxtop. The agent might have made them anyway."""
    lookup_prompt_tokens: int


def is_ours(block: Block) -> bool:
    """A call to one of our tools or commands, its result, or its definition."""
    tool = block.tool
    return bool(
        tool
        and (tool.server == "ctxtop" or _OUR_USE.search(f"{tool.name} {tool.subject}") or _follows_link(tool))
    )


def _follows_link(tool: ToolUse) -> bool:
    return "resource" in tool.name.lower() and tool.subject.startswith("ctxtop")


def is_stopped_read(block: Block) -> bool:
    """Claude Code records the hook's answer as a read that failed."""
    return bool(block.tool and block.tool.reads and block.failed)


def net_savings(session: Session, store: Store) -> Savings:
    entries = session.ledger.entries
    spans = list(_spans(session))
    labels: dict[str, str] = {}  # By digest: the same content under a second label is still one source.
    records: dict[str, dict[Block, re.Match[str]]] = {}
    present: dict[str, list[range]] = {}
    for block, _, calls in spans:
        if record := _record_in(block, session):
            label = labels.setdefault(record[4], record[1])
            records.setdefault(label, {})[block] = record
            present.setdefault(label, []).append(calls)
    first_seen = {label: min(stay.start for stay in stays) for label, stays in present.items()}

    sources = []
    for label, found in records.items():
        versions = {record[4]: record for record in found.values()}
        tokens = max(_size(record, session, store) for record in versions.values())
        sources.append(KeptOut(label, len(found), Amount(tokens, tokens * _covered(present[label]))))

    costs: dict[_Cost, Amount] = {"returned": Amount(), "definitions": Amount()}
    counted: set[object] = set()
    for block, tokens, calls in spans:
        if block.tool and (is_ours(block) or _reads_one_of(block, first_seen, calls.start)):
            is_definition = block.category is Category.TOOL_DEFINITIONS
            same = block.tool.name if is_definition else block
            once = 0 if same in counted else tokens
            costs["definitions" if is_definition else "returned"] += Amount(once, tokens * len(calls))
            counted.add(same)
    if not costs["definitions"].tokens and any(b.tool and b.tool.server == "ctxtop" for b, *_ in spans):
        tokens = _definition_tokens(session.model)  # They were sent, but this agent does not record them.
        costs["definitions"] = Amount(tokens, tokens * len(entries))

    asked = ((e, [b for b in e.call.reply if b.category is Category.TOOL_CALLS]) for e in entries)
    lookups = [entry.prompt_tokens for entry, blocks in asked if blocks and all(map(is_ours, blocks))]
    kept_out = sum((source.amount for source in sources), Amount())
    return Savings(
        calls=len(entries),
        sources=tuple(sources),
        kept_out=kept_out,
        returned=costs["returned"],
        definitions=costs["definitions"],
        net=kept_out - costs["returned"] - costs["definitions"],
        lookup_calls=len(lookups),
        lookup_prompt_tokens=sum(lookups),
    )


def _spans(session: Session) -> Iterator[tuple[Block, int, range]]:
    """Each unbroken stay of a tool's block in the window, with its tokens and its calls."""
    ledger = session.ledger
    inside: dict[Block, tuple[int, int]] = {}
    for entry in ledger.entries:
        for block in (*entry.left, *entry.resized):
            if block in inside:
                tokens, since = inside.pop(block)
                yield block, tokens, range(since, entry.number)
        arrived = ledger.window(1) if entry.number == 1 else entry.resized | entry.entered
        inside |= {block: (tokens, entry.number) for block, tokens in arrived.items() if block.tool}
    for block, (tokens, since) in inside.items():
        yield block, tokens, range(since, len(ledger.entries) + 1)


def _record_in(block: Block, session: Session) -> re.Match[str] | None:
    """The record that this result shows in place of one source. Nobody would have read a whole folder."""
    tool = block.tool
    if not tool or block.category is not Category.TOOL_RESULTS:
        return None
    fetches = tool.short_name in ("search", "get") or re.search(r"ctxtop['\"]? +(?:search|get)", tool.subject)
    if not (is_stopped_read(block) or (is_ours(block) and not fetches)):
        return None
    found = list(_RECORD.finditer(session.reader.text(block)))
    return found[0] if len(found) == 1 else None


def _size(record: re.Match[str], session: Session, store: Store) -> int:
    tokens = round(float(record[2]) * _UNITS[record[3]] / _BYTES_PER_TOKEN)
    with suppress(CtxtopError):
        sample = "".join(store.stream_text(f"{record[1]}@{record[4]}:b0-{_SAMPLE_CHARACTERS}", log=False))
        tokens = estimate_tokens(sample, session.model)
    return min(tokens, _ONE_READ.get(session.reader.agent, _ONE_READ_ELSEWHERE))


def _covered(stays: list[range]) -> int:
    """The calls that fall in at least one stay."""
    total = reached = 0
    for stay in sorted(stays, key=lambda stay: stay.start):
        total += max(stay.stop - max(stay.start, reached), 0)
        reached = max(reached, stay.stop)
    return total


def _reads_one_of(block: Block, first_seen: dict[str, int], call: int) -> bool:
    if not (first_seen and block.tool and block.tool.reads):
        return False
    parts = PurePath(block.tool.file).parts
    tails = (PurePath(*parts[depth:]).as_posix() for depth in range(len(parts)))
    return any(first_seen.get(tail, call + 1) <= call for tail in tails)


def _definition_tokens(model: str) -> int:
    from ctxtop.core.integrations.mcp.tools import DEFINITIONS

    return estimate_tokens(msgspec.json.encode(DEFINITIONS).decode(), model)
