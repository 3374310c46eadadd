"""The model record: what an agent is told about stored text. Every byte of it costs tokens on every call."""

import shlex
from collections.abc import Sequence
from datetime import datetime

from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.search.engine import Hit, Source

_FILE_STATES = {"changed": "file has changed since", "gone": "file is gone"}
_MATCHES = {"part": "partial word", "approximate": "approximate match"}


def search_record(
    query: str, hits: Sequence[Hit], matched: int, more: bool, notes: Sequence[str], as_tool: bool = False
) -> str:
    if not hits:
        return "\n".join([f'No match for "{one_line(query)}".', *notes])
    lines = [f'"{one_line(query)}": {plural(len(hits), "hit")}, {plural(matched, "chunk")} matched']
    described = set()
    for hit in hits:
        facts = [hit.address, *([hit.title] if hit.title else []), *cautions(hit)]
        if hit.source not in described:
            described.add(hit.source)
            facts.append(_stamp(hit.sha256, hit.indexed_at))
        lines += [f"[{' | '.join(facts)}]", hit.text]
    get, widen = ("get", "raise limit") if as_tool else ("ctxtop get", "search with --limit N")
    return "\n".join([*lines, *notes, f"More: {get} ADDRESS" + f", or {widen}" * more])


def cautions(hit: Hit) -> list[str]:
    """Every reason not to take a hit at face value."""
    match = f"partial match, lacks: {' '.join(hit.missing)}" if hit.missing else _MATCHES.get(hit.match)
    age = "earlier version" if hit.superseded else _FILE_STATES.get(hit.file_state)
    return [caution for caution in (match, age) if caution]


def source_record(source: Source) -> str:
    """What stands in the window in place of a whole file or a command's output."""
    size = f"{byte_size(source.size)}, {plural(source.lines or 0, 'line')}"
    return f"Stored as {source.label}: {size} | {_stamp(source.sha256, source.indexed_at)}"


def how_to_read(source: Source) -> str:
    lines = f"{source.label}:1-{min(source.lines or 1, 40)}"
    return f"More: {command('search', source.label, '--source')} WORDS, or {command('get', lines)}"


def command(name: str, argument: str, flag: str = "") -> str:
    """A command line that is safe to paste, whatever the label holds."""
    if flag:
        return f"ctxtop {name} {flag}{'=' if argument.startswith('-') else ' '}{shlex.quote(argument)}"
    return f"ctxtop {name} {'-- ' * argument.startswith('-')}{shlex.quote(argument)}"


def _stamp(sha256: str | None, indexed_at: datetime | None) -> str:
    digest = [f"sha256 {sha256[:8]}"] if sha256 else []
    return " | ".join([*digest, *([f"{indexed_at:%Y-%m-%d %H:%MZ}"] if indexed_at else [])])
