"""The model record: what an agent is told about stored text. Every byte of it costs tokens on every call."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from ctxtop.core.base.text import byte_size, one_line, plural
from ctxtop.core.search.engine import Hit, Reply, Source

_FILE_STATES = {"changed": "file has changed since", "gone": "file is gone"}
_MATCHES = {"part": "partial word", "approximate": "approximate match", "name": "matches by name"}
_PARTIAL = "partial match, "
_NAMED_WORDS = 3
_SHORT_TITLE = 40


def reply_records(replies: Sequence[Reply], *, as_tool: bool = False) -> str:
    """The replies to one call's queries. What they have in common is said once."""
    lines: list[str] = []
    described: set[str] = set()
    for reply in replies:
        lines.append(_headline(reply))
        lines += _hit_lines(reply.hits, described)
        lines += [note for note in reply.notes if note not in lines]
    if any(reply.hits for reply in replies):
        get, widen = ("get", "raise limit") if as_tool else ("ctxtop get", "--limit N")
        more = any(reply.more for reply in replies)
        lines.append(f"More: {get} ADDRESS, or {widen}" if more else f"More: {get} ADDRESS")
    return "\n".join(lines)


def split_records(record: str, queries: Sequence[str]) -> list[str]:
    """Each query's part of what `reply_records` once sent to an agent, as its transcript has it."""
    lines = record.split("\n")
    starts = [0]
    for query in queries[1:]:
        name = f'"{one_line(query)}"'
        later = range(starts[-1] + 1, len(lines))
        starts.append(
            next((at for at in later if lines[at].startswith((f"{name}: ", f"No match for {name}"))), 0)
        )
    if not all(starts[1:]):
        return [record] * len(queries)
    bounds = list(pairwise([*starts, len(lines)]))[: len(queries)]
    return ["\n".join(lines[start:end]) for start, end in bounds]


def size_of(hits: Sequence[Hit]) -> int:
    """The bytes that hits add to a reply."""
    return sum(len(line.encode()) + 1 for line in _hit_lines(hits, set()))


def _headline(reply: Reply) -> str:
    query = f'"{one_line(reply.query)}"'
    if not reply.hits:
        return f"No match for {query}."
    if not reply.matched_lines or not reply.counts:
        return (
            f"{query}: {plural(len(reply.hits), 'hit')}, {plural(reply.matched_chunks or 0, 'chunk')} matched"
        )
    least = "" if reply.counted_all else "at least "
    line = f"{query}: {plural(len(reply.hits), 'hit')}, {least}{plural(reply.matched_lines, 'line')} matched"
    count = reply.counts[0]
    if count.lines <= len(reply.hits):
        return line
    if count.lines < reply.matched_lines:
        line += f", {count.lines:,} in {count.source}"
    if 0 < count.phrase_lines < count.lines:
        line += f", {count.phrase_lines:,} as {'a phrase' if ' ' in reply.query else 'typed'}"
    return line if count.first == count.last else f"{line}; first {count.first}, last {count.last}"


def _hit_lines(hits: Sequence[Hit], described: set[str]) -> list[str]:
    lines = []
    for place, hit in enumerate(hits):
        heading = hit.title.rpartition(" > ")[2]
        facts = [hit.address, "" if f"# {heading}" in hit.text else _last_headings(hit.title), *cautions(hit)]
        if place and hits[place - 1].missing:
            facts = [fact.removeprefix(_PARTIAL) for fact in facts]
        # Which version a slice is from matters most where it may not be what a file says now.
        current = hit.file_state == "unchanged"
        if hit.source not in described and not (current and place):
            described.add(hit.source)
            facts.append(_stamp(hit.sha256, None if current else hit.indexed_at))
        lines += [f"[{' | '.join(filter(None, facts))}]", hit.marked]
    return lines


def _last_headings(title: str) -> str:
    both = " > ".join(title.split(" > ")[-2:])
    return both if len(both) <= _SHORT_TITLE else title.rpartition(" > ")[2]


def cautions(hit: Hit) -> list[str]:
    """Every reason not to take a hit at face value."""
    lacks = " ".join(hit.missing[:_NAMED_WORDS]) + (" …" if hit.missing[_NAMED_WORDS:] else "")
    match = f"{_PARTIAL}lacks: {lacks}" if hit.missing else _MATCHES.get(hit.match)
    age = "earlier version" if hit.superseded else _FILE_STATES.get(hit.file_state)
    return [caution for caution in (match, age) if caution]


def source_record(source: Source) -> str:
    """What stands in the window in place of a whole file or a command's output."""
    size = f"{byte_size(source.size)}, {plural(source.lines or 0, 'line')}"
    return f"Stored as {source.label}: {size} | {_stamp(source.sha256, source.indexed_at)}"


def command(name: str, argument: str, flag: str = "") -> str:
    """A command line that is safe to paste, whatever the label holds."""
    if argument.startswith("-"):
        return f"ctxtop {name} {f'{flag}=' if flag else '-- '}{shlex.quote(argument)}"
    return " ".join(filter(None, ["ctxtop", name, flag, shlex.quote(argument)]))


def _stamp(sha256: str | None, indexed_at: datetime | None) -> str:
    digest = [f"sha256 {sha256[:8]}"] if sha256 else []
    return " | ".join([*digest, *([f"{indexed_at:%Y-%m-%d %H:%MZ}"] if indexed_at else [])])
