"""The searches that an agent really made, of context-mode under all its names and of ctxtop."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from ctxtop.core.analysis.why.model import SearchOutcome
from ctxtop.core.model.shell import programs
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.search.context_mode.predict import without_footer
from ctxtop.core.search.index import replies
from ctxtop.core.search.transcripts.outputs import decoded
from ctxtop.core.session.session import Session, ToolRun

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
# The first fenced block, after any warning or path. The quantifiers are possessive to keep the time linear.
_ECHOED_CODE = re.compile(r"\A(?:(?:⚠|path=).*?\n(?=```))?+(`{3,}+)\w*+\n.*?\n\1\n+", re.DOTALL)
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
    """Returns `search`, `execute` and so on, whatever prefix the agent gave it, or "" for other tools."""
    named = re.search(r"context[-_]mode", f"{tool.server} {tool.name}")
    prefix = "(?:ctx_)?" if named else "ctx_"
    found = re.search(rf"(?:^|[_.:/-]){prefix}{_TOOL}", tool.name)
    return found[1] if found else ""


def run_output(reply: str) -> str:
    """Returns a run's reply without the code that it repeats."""
    return _ECHOED_CODE.sub("", reply, count=1)


def was_shrunk(reply: str) -> bool:
    output = run_output(reply)
    return bool(_INDEXED.search(output[:2000]) or _SHORTENED.search(output))


def reply_to(session: Session, run: ToolRun) -> str:
    """Returns the text that the model was sent as the run's result."""
    return "\n".join(map(session.reader.text, run.results))


def searches_in(session: Session, run: ToolRun) -> list[AgentSearch]:
    """Returns one search for each query of a tool call, and none for a call that searched nothing."""
    tool = run.tool
    kind = context_mode_tool(tool)
    if not (kind or re.search(r"ctxtop.*(search|run)$", f"{tool.server} {tool.name}")):
        is_named = "ctxtop" in tool.command or "context-mode" in tool.command
        return list(_in_shell(run, reply_to(session, run))) if is_named else []
    reply = reply_to(session, run)
    request = decoded(session.reader.text(run.request))
    arguments = request if isinstance(request, dict) else {}
    if kind in ("execute", "execute_file"):
        intents = _queries(arguments, "intent")
        return [_search(run, "intent", intent, run_output(reply), {}) for intent in intents]
    if kind:
        route = "mcp" if kind == "search" else "batch"
        queries = _queries(arguments, "queries", "query")
        parts = _split(reply, queries)
        if "Results limited to 1/query" in reply:
            arguments["limit"] = 1
    else:
        route = "search"
        queries = _queries(arguments, "queries", "query", "find")
        parts = replies.split_records(reply, queries)
    return [_search(run, route, query, part, arguments) for query, part in zip(queries, parts, strict=True)]


def _queries(arguments: dict[str, Any], *keys: str) -> list[str]:
    """Returns the queries under the first of the keys that has any."""
    value: Any = next((arguments[key] for key in keys if arguments.get(key)), [])
    if isinstance(value, str):
        items = decoded(value)  # Models sometimes send a list as a string of JSON.
        value = items if isinstance(items, list) else [value]
    if not isinstance(value, list):
        return []
    return [query for query in value if isinstance(query, str) and query.strip()]


def _split(reply: str, queries: list[str]) -> list[str]:
    """Returns each query's part of a reply of context-mode's. With no headings, each gets all of it."""
    headings: list[re.Match[str] | None] = []
    position = 0
    for query in queries:
        heading = _heading_of(query, reply, position)
        headings.append(heading)
        if heading:
            position = heading.end()
    if not any(headings):
        return [reply] * len(queries)
    parts = []
    for number, heading in enumerate(headings):
        end = next((later.start() for later in headings[number + 1 :] if later), None)
        parts.append(without_footer(reply[heading.end() : end]) if heading else "")
    return parts


def _heading_of(query: str, reply: str, start: int) -> re.Match[str] | None:
    before = r"\n---\n+|\n\n" if start else r"\A|\n"
    heading = rf"(?:{before})## {re.escape(query)}\n"
    # A hit's own text can have the same heading, so prefer one that is followed as only a query's is.
    with_results = heading + r"(?=\n*(?:--- \[|### |No |\(output))"
    return re.compile(with_results).search(reply, start) or re.compile(heading).search(reply, start)


def _in_shell(run: ToolRun, reply: str) -> Iterator[AgentSearch]:
    for words in programs(run.tool.command):
        # It may come after a launcher, as in `python -m ctxtop`, and have a folder or a version.
        names = [word.rpartition("/")[2].partition("@")[0] for word in words[:4]]
        program = next((name for name in names if name in ("ctxtop", "context-mode")), None)
        if program is None or names[0] in ("echo", "grep", "rg", "git"):
            continue
        arguments = words[names.index(program) + 1 :]
        subcommand = arguments[0] if arguments else ""
        positional, options = _options(arguments[1:])
        query = " ".join(positional) if subcommand == "search" else options.get("find", "")
        if subcommand in ("search", "run") and query.strip():
            yield _search(run, "search" if program == "ctxtop" else "cli", query, reply, options)


def _options(words: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Returns a command's positional arguments, and the values of its options."""
    positional: list[str] = []
    options = {}
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            positional += rest
        elif _VALUE_OPTION.fullmatch(name):
            options[name.lstrip("-")] = value if equals else next(rest, "")
        elif not word.startswith("--"):
            positional.append(word)
    return positional, options


def _search(run: ToolRun, route: str, query: str, reply: str, options: dict[str, Any]) -> AgentSearch:
    outcome = _outcome(run, route, reply)
    limit = str(options.get("limit", ""))
    shown = ""
    if outcome == "whole":
        shown = reply
    elif outcome == "answered":
        shown = _hits_only(reply)
    return AgentSearch(
        run=run,
        route=route,
        query=query,
        reply=reply.strip(),
        shown=shown,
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
