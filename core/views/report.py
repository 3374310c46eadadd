"""The ledger as plain data: what `report --json` prints."""

from typing import Any

from ctxtop.core.model.records import Block
from ctxtop.core.session.breakdown import largest_first
from ctxtop.core.session.reconciler import Entry
from ctxtop.core.session.session import Session


def session_report(session: Session, only_call: int | None = None) -> dict[str, Any]:
    """Every call, or one call with its blocks."""
    reader, ledger = session.reader, session.ledger
    if only_call is None:
        calls = [call_report(entry) for entry in ledger.entries]
    else:
        entry = ledger.entry(only_call)
        sizes = {"blocks": ledger.window(only_call), "entered": entry.entered, "left": entry.left}
        lists = {
            name: [
                block_report(session, entry, block, held[block]) for block in largest_first(list(held), held)
            ]
            for name, held in sizes.items()
        }
        calls = [call_report(entry) | lists]
    return {
        "agent": reader.agent,
        "id": reader.id,
        "path": str(session.location),
        "calls": calls,
        "compactions": [
            {
                "before_call": each.before_call,
                "automatic": each.automatic,
                "tokens_before": each.tokens_before,
            }
            for each in reader.compactions
        ],
        "inherited_calls": len(reader.calls) - len(ledger.entries),
        "subagents": [{"title": each.title, "path": str(each.location)} for each in reader.subagents()],
        "skipped_records": reader.skipped.total(),
        "skipped": dict(reader.skipped),
        "history_gaps": reader.gaps,
    }


def call_report(entry: Entry) -> dict[str, Any]:
    call = entry.call
    report = {
        "number": entry.number,
        "purpose": call.purpose,
        "model": call.model,
        "time": call.timestamp,
        "prompt_tokens": call.usage.prompt,
        "output_tokens": call.usage.output,
        "cache_read_tokens": call.usage.cache_read,
        "cache_write_tokens": call.usage.cache_write,
        "left_unrecorded_tokens": entry.shortfall,
        "composition": entry.composition,
    }
    if call.own_count is not None:
        report |= {"counted_prompt_tokens": call.own_count, "usage_reported": call.usage.reported}
    return report


def block_report(session: Session, entry: Entry, block: Block, tokens: int) -> dict[str, Any]:
    return {
        "category": block.category,
        "label": block.label,
        "tool": block.tool and block.tool.name,
        "tokens": tokens,
        "basis": session.ledger.basis(block, entry.call.model),
        "byte_offset": block.address and block.address.offset,
    }
