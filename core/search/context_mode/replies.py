"""The text of context-mode's search replies: reading real ones, and writing predicted ones."""

import re
from collections.abc import Sequence

from ctxtop.core.search.engine import Hit

_MCP_HIT = re.compile(r"^--- \[(?:[^|\n]*\| [\d: -]+ \| )?(.*)\] ---\n### (.*)\n", re.MULTILINE)
_CLI_HIT = re.compile(r"^## \d+\. (.*)\nSource: (.*)\nType: \w+\n(.*)", re.MULTILINE)
_FOOTER = re.compile(r"^(?:> Throttle: call #|⚠ search call #|> \*\*Tip:\*\*|Searchable terms)", re.MULTILINE)


def without_footer(reply: str) -> str:
    return _FOOTER.split(reply, maxsplit=1)[0]


def read_mcp(reply: str) -> tuple[Hit, ...]:
    """The hits of a `ctx_search` reply to one query."""
    parts = _MCP_HIT.split(without_footer(reply))[1:]
    found = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return tuple(Hit(label, label, None, text.strip(), title=title) for label, title, text in found)


def read_cli(reply: str) -> tuple[Hit, ...]:
    return tuple(Hit(label, label, None, text, title=title) for title, label, text in _CLI_HIT.findall(reply))


def write_cli(query: str, hits: Sequence[Hit], kinds: Sequence[str]) -> str:
    blocks = (
        f"## {number}. {hit.title}\nSource: {hit.source}\nType: {kind}\n{hit.text}"
        for number, (hit, kind) in enumerate(zip(hits, kinds, strict=True), 1)
    )
    return "\n\n".join(blocks) or f"No matches for: {query}"


def write_mcp(query: str, hits: Sequence[Hit]) -> str:
    blocks = (
        f"--- [current-session | {hit.indexed_at:%Y-%m-%d %H:%M} | {hit.source}] ---\n"
        f"### {hit.title}\n\n{hit.text}"
        for hit in hits
    )
    return f"## {query}\n" + ("".join(f"\n{block}\n" for block in blocks).rstrip() or "No results found.")
