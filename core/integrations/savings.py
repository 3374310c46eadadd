"""What ctxtop saved a session, net of what it cost. README.md, beside this file, gives the method."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ctxtop.core.agents.hooks.events import SERVER
from ctxtop.core.agents.install.integration import Integration
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.hook.journal import JournalEntry, journal_entries
from ctxtop.core.integrations.mcp.definitions import DEFINITIONS
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.model.tools import Outcome, ToolUse
from ctxtop.core.session.ledger import Span
from ctxtop.core.session.session import Session

if TYPE_CHECKING:
    from ctxtop.core.search.engine import Source
    from ctxtop.core.search.store.store import Store

_SAMPLE_BYTES = 250_000
_SHORT_DIGEST = re.compile(r"\b[0-9a-f]{8}\b")
_OWN_COMMAND = re.compile(r"(?:^|[\s/;&|(])ctxtop['\"]? +(index|run|search|get)\b")
_STORING = ("index", "run")


class TokenAmount(msgspec.Struct, frozen=True):
    tokens: int
    carried: int
    """Summed over every call whose prompt held the text, or would have."""

    def __add__(self, other: "TokenAmount") -> "TokenAmount":
        return TokenAmount(self.tokens + other.tokens, self.carried + other.carried)


NO_TOKENS = TokenAmount(0, 0)


class KeptText(msgspec.Struct):
    label: str
    times_indexed: int
    amount: TokenAmount


class SavingsReport(Document):
    """Every figure is an estimate. `net` is `kept_out` less the four costs."""

    calls: int
    sources: list[KeptText]
    kept_out: TokenAmount
    returned: TokenAmount
    """Records, slices, the calls that asked for them, and later reads of the same text."""
    definitions: TokenAmount
    briefs: TokenAmount
    compaction_notes: TokenAmount
    net: TokenAmount
    lookup_calls: int
    """Model calls that did nothing but use ctxtop. The agent might have made them anyway."""
    lookup_prompt_tokens: int


class _StandIn(NamedTuple):
    """What a record in the window stands for."""

    label: str
    file: str
    tokens: int


def session_savings(session: Session, project: Path) -> SavingsReport:
    journal = journal_entries(str(session.reader.location.path))
    spans = [span for span in session.ledger.spans() if span.block.tool]
    spans.sort(key=lambda span: span.calls.start)
    records = dict(_records(session, project, spans, journal))

    kept = []
    for label in dict.fromkeys(record.label for record in records.values()):
        found = {block: record.tokens for block, record in records.items() if record.label == label}
        calls = {call for span in spans if span.block in found for call in span.calls}
        tokens = max(found.values())
        kept.append(KeptText(label, len(found), TokenAmount(tokens, tokens * len(calls))))

    returned, definitions = _costs(spans, records)
    entries = session.ledger.entries
    if not definitions.tokens and any(_uses_server(span.block) for span in spans):
        # They were sent, but this agent does not record them.
        tokens = estimate_tokens(msgspec.json.encode(DEFINITIONS).decode(), session.model)
        definitions = TokenAmount(tokens, tokens * len(entries))
    briefs = _added_text(session, [entry for entry in journal if entry.kind == "brief"])
    notes = _added_text(session, [entry for entry in journal if entry.kind == "note"])
    kept_out = sum((source.amount for source in kept), NO_TOKENS)
    cost = returned + definitions + briefs + notes
    lookups = [entry for entry in entries if entry.call.asks and all(map(_own_operations, entry.call.asks))]
    return SavingsReport(
        calls=len(entries),
        sources=kept,
        kept_out=kept_out,
        returned=returned,
        definitions=definitions,
        briefs=briefs,
        compaction_notes=notes,
        net=TokenAmount(kept_out.tokens - cost.tokens, kept_out.carried - cost.carried),
        lookup_calls=len(lookups),
        lookup_prompt_tokens=sum(lookup.prompt_tokens for lookup in lookups),
    )


def _own_operations(tool: ToolUse) -> set[str]:
    """Which of ctxtop's tools and commands a call used."""
    if tool.inner:
        return {name for use in tool.inner for name in _own_operations(use)}
    return {tool.short_name} if tool.server == SERVER else set(_OWN_COMMAND.findall(tool.command))


def _uses_server(block: Block) -> bool:
    return bool(block.tool and any(use.server == SERVER for use in (block.tool, *block.tool.inner)))


def _records(
    session: Session, project: Path, spans: list[Span], journal: list[JournalEntry]
) -> Iterator[tuple[Block, _StandIn]]:
    """The results that show a record in place of one text. Nobody would have read a whole folder."""
    by_call = {entry.call_id: entry for entry in journal if entry.kind == "kept_out"}
    may_be_records = []
    for block in dict.fromkeys(span.block for span in spans if span.block.category is Category.TOOL_RESULTS):
        assert block.tool
        file = block.tool.file if block.tool.reads else ""
        if entry := by_call.get(block.tool.id):
            tokens = round(family_of(session.model).estimate(entry.shape))
            yield block, _StandIn(_label(file, project) or block.label, file, tokens)
        elif _own_operations(block.tool) & set(_STORING) or session.reader.outcome(block) is Outcome.HOOK:
            may_be_records.append(block)
    if may_be_records:
        yield from _stored_records(session, project, may_be_records)


def _stored_records(
    session: Session, project: Path, results: list[Block]
) -> Iterator[tuple[Block, _StandIn]]:
    """Those of the results that give the digest of one stored source."""
    from ctxtop.core.search.store.sessions import owner_stores  # It takes a tenth of the command's time.

    stored = {
        (source.sha256 or "")[:8]: (store, source)
        for store in reversed(owner_stores(project))
        for source in store.sources()
    }
    for block in results:
        digests = set(_SHORT_DIGEST.findall(session.reader.text(block))) & stored.keys()
        if len(digests) == 1:
            store, source = stored[digests.pop()]
            yield block, _StandIn(source.label, source.file_path or "", _one_read(session, store, source))


def _label(file: str, project: Path) -> str:
    return Path(file).relative_to(project).as_posix() if Path(file).is_relative_to(project) else file


def _one_read(session: Session, store: "Store", source: "Source") -> int:
    """The tokens that reading a source whole would have put in the window."""
    with suppress(CtxtopError):
        sample = "".join(store.stream_text(f"{source.label}:b0-{_SAMPLE_BYTES}", log=False))
        most = (session.agent.integration() or Integration).one_read_tokens
        return min(estimate_tokens(sample, session.model), most)
    return 0


def _costs(spans: list[Span], records: dict[Block, _StandIn]) -> tuple[TokenAmount, TokenAmount]:
    """What ctxtop's calls and records added to the window, and what its definitions added."""
    returned = definitions = NO_TOKENS
    files: set[Path] = set()
    repeats: dict[tuple[str, str], str | None] = {}  # For each kept-out request, the call that repeated it.
    counted: set[object] = set()
    for block, tokens, calls, *_ in spans:
        tool = block.tool
        assert tool
        request = (tool.name, tool.command or tool.subject)
        if block in records:
            files.add(Path(records[block].file))
            repeats.setdefault(request, None)
        elif request in repeats and block.category is Category.TOOL_RESULTS:
            repeats[request] = repeats[request] or tool.id
        is_reread = tool.reads and any(Path(read.path) in files for read in tool.files_read)
        if not (block in records or is_reread or _own_operations(tool) or repeats.get(request) == tool.id):
            continue
        if block.category is Category.TOOL_DEFINITIONS:
            definitions += TokenAmount(0 if tool.name in counted else tokens, tokens * len(calls))
            counted.add(tool.name)
        else:
            returned += TokenAmount(0 if block in counted else tokens, tokens * len(calls))
            counted.add(block)
    return returned, definitions


def _added_text(session: Session, entries: list[JournalEntry]) -> TokenAmount:
    """The cost of briefs or of notes. A note stays in the window until the next compaction.

    A brief is sent with the summarising request. After a compaction that the person asked for it stays
    too, because the agent then shows the model what its hooks printed.
    """
    calls = session.ledger.entries
    compactions = session.reader.compactions
    total = NO_TOKENS
    for entry in entries:
        later = (made.number for made in calls if made.call.time and made.call.time.timestamp() >= entry.time)
        first = next(later, len(calls) + 1)
        ends = (compaction.before_call for compaction in compactions if compaction.before_call > first)
        stay = min(ends, default=len(calls) + 1) - first
        if entry.kind == "brief":
            is_manual = any(
                compaction.before_call == first and compaction.automatic is False
                for compaction in compactions
            )
            stay = stay + 1 if is_manual else 1
        tokens = round(family_of(session.model).estimate(entry.shape))
        total += TokenAmount(tokens, tokens * stay)
    return total
