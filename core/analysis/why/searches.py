"""The searches that an agent really made, of context-mode under all its names and of ctxtop."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from ctxtop.core.analysis.why.model import SearchOutcome
from ctxtop.core.analysis.why.record import SessionRecord, decoded
from ctxtop.core.model.shell import programs
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.search.context_mode.replies import without_footer
from ctxtop.core.search.index import replies
from ctxtop.core.session.session import ToolRun

_TOOL = "(search|batch_execute|execute_file|execute)$"
_NO_HIT_LINES = (
    "No results found",
    "Knowledge base is empty",
    "No matching sections found",
    "No matches for:",
    "No match for ",
    "No sections matched",
)
# Lines that repeat the query or name a source. A word in them is no hit.
_ECHO_LINES = (
    *_NO_HIT_LINES,
    r"\d+ sections matched",
    r"Indexed \d+ sections",
    r"Use (?:ctx_)?search\(",
    r"--- \[.*\] ---$",
    r'".*": [\d,]+ hits?,',
    r"\[.*:b?\d+(?:-\d+)?(?: \| .*)?\]$",
    "(?:Source|Project|DB|More|Stored nowhere|Not in these sources): ",
    "Stored as ",
)
_NO_HITS = re.compile(f"^(?:{'|'.join(_NO_HIT_LINES)})", re.MULTILINE)
_ECHOES = re.compile(f"^(?:{'|'.join(_ECHO_LINES)}).*", re.MULTILINE)
_ECHOED_CODE = re.compile(r"\A(?:(?:⚠|path=).*\n+)*(`{3,})\w*\n.*?\n\1\n+", re.DOTALL)
_INDEXED = re.compile(r"^(Executed \d+ commands.*)?Indexed \d+ sections", re.MULTILINE)
_SHORTENED = re.compile(r"\[\d+ lines / [\d.]+ ?KB truncated")
_VALUE_OPTION = re.compile(
    "--(limit|source|project|type|session|store|route|engine|keep|find|context|order)|-C"
)


class AgentSearch(Struct, frozen=True):
    run: ToolRun
    route: str
    """`search` for ctxtop's, and else one of context-mode's."""
    query: str
    reply: str
    """This query's part of the reply."""
    shown: str
    """The same, less everything that only repeats the request."""
    outcome: SearchOutcome
    limit: int | None
    source: str
    kind: str

    @property
    def engine(self) -> Literal["context-mode", "ctxtop"]:
        return "ctxtop" if self.route == "search" else "context-mode"


def context_mode_tool(tool: ToolUse) -> str:
    """`search`, `execute` and so on, whichever prefix the agent gave it. Empty for any other tool."""
    named = re.search(r"context[-_]mode", f"{tool.server} {tool.name}")
    found = re.search(rf"(?:^|[_.:/-])(?:ctx_){'?' if named else ''}{_TOOL}", tool.name)
    return found[1] if found else ""


def run_output(reply: str) -> str:
    """A run's reply without the code that it repeats."""
    return _ECHOED_CODE.sub("", reply, count=1)


def was_shrunk(reply: str) -> bool:
    output = run_output(reply)
    return bool(_INDEXED.search(output[:2000]) or _SHORTENED.search(output))


def searches_in(record: SessionRecord, run: ToolRun) -> list[AgentSearch]:
    tool, kind = run.tool, context_mode_tool(run.tool)
    if not (kind or re.search(r"ctxtop.*(search|run)$", f"{tool.server} {tool.name}")):
        is_named = "ctxtop" in tool.command or "context-mode" in tool.command
        return list(_in_shell(run, record.reply(run))) if is_named else []
    arguments, reply = decoded(record.text(run.request)), record.reply(run)
    arguments = arguments if isinstance(arguments, dict) else {}
    if kind in ("execute", "execute_file"):
        return [_search(run, "intent", each, run_output(reply), {}) for each in _queries(arguments, "intent")]
    if kind:
        route, queries = "mcp" if kind == "search" else "batch", _queries(arguments, "queries", "query")
        parts = _split(reply, queries)
        if "Results limited to 1/query" in reply:
            arguments["limit"] = 1
    else:
        route, queries = "search", _queries(arguments, "queries", "query", "find")
        parts = replies.split_records(reply, queries)
    return [_search(run, route, query, part, arguments) for query, part in zip(queries, parts, strict=True)]


def _queries(arguments: dict[str, Any], *keys: str) -> list[str]:
    """Models sometimes send a list as a string of JSON."""
    value: Any = next((arguments[key] for key in keys if arguments.get(key)), [])
    if isinstance(value, str):
        value = items if isinstance(items := decoded(value), list) else [value]
    if not isinstance(value, list):
        return []
    return [each for each in value if isinstance(each, str) and each.strip()]


def _split(reply: str, queries: list[str]) -> list[str]:
    """Each query's part, which its heading starts. A reply with no headings is about all of them."""
    headings: list[re.Match[str] | None] = []
    at = 0
    for query in queries:
        lead = r"\n---\n+|\n\n" if at else r"\A|\n"
        # A hit's own text can have the same heading, so prefer one that is followed as only a query's is.
        patterns = (
            rf"(?:{lead})## {re.escape(query)}\n{after}"
            for after in (r"(?=\n*(?:--- \[|### |No |\(output))", "")
        )
        found = next((each for pattern in patterns if (each := re.compile(pattern).search(reply, at))), None)
        headings.append(found)
        at = found.end() if found else at
    if not any(headings):
        return [reply] * len(queries)
    starts = [heading.start() for heading in headings if heading]
    return [
        without_footer(reply[heading.end() : next((s for s in starts if s > heading.start()), None)])
        if heading
        else ""
        for heading in headings
    ]


def _in_shell(run: ToolRun, reply: str) -> Iterator[AgentSearch]:
    for words in programs(run.tool.command):
        # It may come after a launcher, as in `python -m ctxtop`, and have a folder or a version.
        names = [word.rpartition("/")[2].partition("@")[0] for word in words[:4]]
        at = next((n for n, name in enumerate(names) if name in ("ctxtop", "context-mode")), None)
        if at is None or names[0] in ("echo", "grep", "rg", "git"):
            continue
        subcommand, (plain, options) = words[at + 1 : at + 2], _options(words[at + 2 :])
        query = " ".join(plain) if subcommand == ["search"] else options.get("find", "")
        if subcommand in (["search"], ["run"]) and query.strip():
            yield _search(run, "search" if names[at] == "ctxtop" else "cli", query, reply, options)


def _options(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    plain: list[str] = []
    options, rest = {}, iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            plain += rest
        elif _VALUE_OPTION.fullmatch(name):
            options[name.lstrip("-")] = value if equals else next(rest, "")
        elif not word.startswith("--"):
            plain.append(word)
    return plain, options


def _search(run: ToolRun, route: str, query: str, reply: str, options: dict[str, Any]) -> AgentSearch:
    outcome, limit = _outcome(run, route, reply), str(options.get("limit", ""))
    return AgentSearch(
        run=run,
        route=route,
        query=query,
        reply=reply.strip(),
        shown=reply if outcome == "whole" else _hits_only(reply) if outcome == "answered" else "",
        outcome=outcome,
        limit=int(limit) if re.fullmatch(r"[1-9]\d{0,2}", limit) else None,
        source=str(options.get("source") or ""),
        kind=str(options.get("contentType") or options.get("type") or ""),
    )


def _hits_only(reply: str) -> str:
    start = reply.find("{")
    data = decoded(reply[start:]) if start >= 0 and '"hits"' in reply else None
    if isinstance(data, dict) and isinstance(data.get("hits"), list):
        return "\n".join(str(hit.get("text", "")) for hit in data["hits"] if isinstance(hit, dict))
    return _ECHOES.sub("", without_footer(reply))


def _outcome(run: ToolRun, route: str, reply: str) -> SearchOutcome:
    if not run.results:
        return "unanswered"
    if route == "intent" and not _INDEXED.search(reply[:2000]):
        return "whole"
    start = reply[:600]
    if re.search(r"^(BLOCKED:|\(output cap reached)", start, re.MULTILINE):
        return "refused"
    if _NO_HITS.search(start) and not re.search(r"^(--- \[|### |## \d+\. )", start, re.MULTILINE):
        return "empty"
    return "failed" if run.results[0].failed or start.startswith("MCP error") else "answered"
