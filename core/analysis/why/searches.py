"""The searches that an agent really made, of context-mode under all its names and of ctxtop."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ctxtop.core.analysis.why.model import SearchOutcome
from ctxtop.core.analysis.why.record import SessionRecord, decoded
from ctxtop.core.model.records import ToolUse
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


@dataclass(frozen=True)
class AgentSearch:
    run: ToolRun
    engine: Literal["context-mode", "ctxtop"]
    route: str
    query: str
    reply: str
    """This query's part of the reply."""
    shown: str
    """The same, less everything that only repeats the request."""
    outcome: SearchOutcome
    limit: int | None = None
    source: str = ""
    kind: str = ""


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
    tool = run.tool
    kind = context_mode_tool(tool)
    ours = re.search(r"ctxtop.*(search|run)$", f"{tool.server} {tool.name}")
    if not (kind or ours):
        named = "ctxtop" in tool.command or "context-mode" in tool.command
        return list(_in_shell(run, record.reply(run))) if named else []
    arguments, reply = decoded(record.text(run.request)), record.reply(run)
    arguments = arguments if isinstance(arguments, dict) else {}
    if kind:
        return list(_of_context_mode(run, kind, arguments, reply))
    queries = _queries(arguments, "queries", "query", "find")
    parts = replies.split_records(reply, queries)
    return [_search(run, "ctxtop", "search", *pair, arguments) for pair in zip(queries, parts, strict=True)]


def _queries(arguments: dict[str, Any], *keys: str) -> list[str]:
    """Models sometimes send a list as a string of JSON."""
    value: Any = next((arguments[key] for key in keys if arguments.get(key)), [])
    if isinstance(value, str):
        value = items if isinstance(items := decoded(value), list) else [value]
    return (
        [each for each in value if isinstance(each, str) and each.strip()] if isinstance(value, list) else []
    )


def _of_context_mode(run: ToolRun, kind: str, arguments: dict[str, Any], reply: str) -> Iterator[AgentSearch]:
    if kind in ("execute", "execute_file"):
        output = run_output(reply)
        for intent in _queries(arguments, "intent"):
            whole = run.results and not _INDEXED.search(output[:2000])
            yield _search(run, "context-mode", "intent", intent, output, {}, "whole" if whole else None)
        return
    if "Results limited to 1/query" in reply:
        arguments = {**arguments, "limit": 1}
    queries = _queries(arguments, "queries", "query")
    route = "mcp" if kind == "search" else "batch"
    for query, part in zip(queries, _split(reply, queries), strict=True):
        yield _search(run, "context-mode", route, query, part, arguments)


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
    for words in _simple_commands(run.tool.command):
        names = [word.rpartition("/")[2].partition("@")[0] for word in words]
        at = next((n for n, name in enumerate(names[:4]) if name in ("ctxtop", "context-mode")), None)
        if (
            at is None
            or names[0] in ("echo", "grep", "rg", "git")
            or words[at + 1 : at + 2] not in (["search"], ["run"])
        ):
            continue
        plain, options = _options(words[at + 2 :])
        query = " ".join(plain) if words[at + 1] == "search" else options.get("find", "")
        if query.strip() and names[at] == "ctxtop":
            yield _search(run, "ctxtop", "search", query, reply, options)
        elif query.strip():
            yield _search(run, "context-mode", "cli", query, reply, options)


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(
        re.sub(r"\s\d?>&\d|\s\d?>+\s*/dev/null", " ", line), posix=True, punctuation_chars="();<>|&\n"
    )
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    words: list[str] = []
    try:
        for word in lexer:
            if word.strip("();<>|&\n"):
                words.append(word)
            else:
                yield words
                words = []
    except ValueError:
        return  # An unclosed quote: the shell did not run it either.
    yield words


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


def _search(
    run: ToolRun,
    engine: Literal["context-mode", "ctxtop"],
    route: str,
    query: str,
    reply: str,
    options: dict[str, Any],
    outcome: SearchOutcome | None = None,
) -> AgentSearch:
    outcome = outcome or _outcome(run, reply)
    shown = reply if outcome == "whole" else _hits_only(reply) if outcome == "answered" else ""
    limit = str(options.get("limit", ""))
    kind = str(options.get("contentType") or options.get("type") or "")
    source = str(options.get("source") or "")
    number = int(limit) if re.fullmatch(r"[1-9]\d{0,2}", limit) else None
    return AgentSearch(run, engine, route, query, reply.strip(), shown, outcome, number, source, kind)


def _hits_only(reply: str) -> str:
    start = reply.find("{")
    data = decoded(reply[start:]) if start >= 0 and '"hits"' in reply else None
    if isinstance(data, dict) and isinstance(data.get("hits"), list):
        return "\n".join(str(hit.get("text", "")) for hit in data["hits"] if isinstance(hit, dict))
    return _ECHOES.sub("", without_footer(reply))


def _outcome(run: ToolRun, reply: str) -> SearchOutcome:
    if not run.results:
        return "unanswered"
    start = reply[:600]
    if re.search(r"^(BLOCKED:|\(output cap reached)", start, re.MULTILINE):
        return "refused"
    if _NO_HITS.search(start) and not re.search(r"^(--- \[|### |## \d+\. )", start, re.MULTILINE):
        return "empty"
    return "failed" if run.results[0].failed or start.startswith("MCP error") else "answered"
