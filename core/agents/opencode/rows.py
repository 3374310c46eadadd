"""Decoding the rows of OpenCode's database, of either version."""

import contextlib
from typing import Any, NamedTuple

import msgspec

from ctxtop.core.agents.opencode import version2
from ctxtop.core.agents.opencode.schema import OpenCodeInfo, OpenCodeMessage, OpenCodePart, OpenCodeRevert
from ctxtop.core.agents.opencode.tables import MessageRow, SessionRow
from ctxtop.core.agents.reading.jsonl import MALFORMED
from ctxtop.core.agents.reading.lines import Record, decode_leniently


class DecodedRow(NamedTuple):
    message: OpenCodeMessage | None
    """None if it is damaged."""
    damaged_parts: int = 0
    is_unfinished: bool = False


def decode_row(row: MessageRow) -> DecodedRow:
    if row.kind:
        try:
            plain = _version2_message(row)
            message = msgspec.convert(version2.as_version1(plain), OpenCodeMessage)
            return DecodedRow(message, is_unfinished=version2.is_unfinished(plain))
        except MALFORMED:
            return DecodedRow(None)
    info = _decoded(row.data, OpenCodeInfo)
    parts = [_decoded(data, OpenCodePart) for data in row.parts]
    if info is None:
        return DecodedRow(None)
    info.id = row.id
    has_ended = info.time.completed or any(part and part.type == "step-finish" for part in parts)
    return DecodedRow(
        OpenCodeMessage(info, [part or OpenCodePart("step-start") for part in parts]),
        damaged_parts=parts.count(None),
        is_unfinished=not (has_ended if info.role == "assistant" else parts),
    )


def plain_values(row: MessageRow) -> dict[str, Any]:
    """The message as JSON values, in which blocks' pointers find their text."""
    if row.kind:
        return version2.as_version1(_version2_message(row))
    return {"parts": [_decoded(data, dict) for data in row.parts]}


def revert_of(session: SessionRow) -> OpenCodeRevert | None:
    return _decoded(session.revert.encode(), OpenCodeRevert) if session.revert else None


def _version2_message(row: MessageRow) -> dict[str, Any]:
    message: dict[str, Any] = decode_leniently(row.data) | {"id": row.id, "type": row.kind}
    if row.parts:
        message["content"] = [*map(decode_leniently, row.parts), *(message.get("content") or ())]
    return message


def _decoded(data: bytes, kind: type[Record]) -> Record | None:
    """None for a damaged row."""
    with contextlib.suppress(*MALFORMED):
        return msgspec.json.decode(data, type=kind)
    with contextlib.suppress(*MALFORMED):
        return msgspec.convert(decode_leniently(data), kind)
    return None
