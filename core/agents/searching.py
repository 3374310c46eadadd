"""The agents' own search tools, and what they write around the output of those and of a shell.

The tools descend from one another and mostly share their names and arguments, so one table holds them all.
"""

import contextlib
import re
from typing import Any, NamedTuple

import msgspec

from ctxtop.core.model.searches import Reply, SearchRequest
from ctxtop.core.model.tools import ToolUse

# What a call asks for.


class _Habits(NamedTuple):
    """What a tool does that its arguments do not say. All of them search hidden files."""

    by_name: bool = False
    ignores_case: bool = False
    sees_ignored: bool = False
    globs_start_at_path: bool = False
    splits_globs: bool = False
    """Spaces and commas part several globs."""
    lists_names: bool = False
    """Its reply names files unless lines are asked for."""


_LISTS = _Habits(by_name=True, globs_start_at_path=True)
_GREPS_IN_PATH = _Habits(globs_start_at_path=True)
_GREPS_ANY_CASE = _Habits(ignores_case=True, globs_start_at_path=True)
_TOOLS: dict[str, dict[str, _Habits]] = {
    "claude-code": {
        "Grep": _Habits(splits_globs=True, lists_names=True),
        "Glob": _LISTS._replace(sees_ignored=True),
    },
    "cline": {"search_codebase": _GREPS_ANY_CASE},
    "codex": {"grep_files": _Habits(lists_names=True)},
    "copilot": {"grep": _Habits(lists_names=True), "rg": _Habits(lists_names=True), "glob": _LISTS},
    "gemini": {
        "grep_search": _GREPS_ANY_CASE,
        "search_file_content": _GREPS_ANY_CASE,
        "glob": _LISTS._replace(ignores_case=True),
    },
    "opencode": {"grep": _GREPS_IN_PATH, "glob": _LISTS},
    "pi": {"grep": _GREPS_IN_PATH, "find": _LISTS},
    "qwen": {
        "grep_search": _GREPS_ANY_CASE,
        "search_file_content": _GREPS_ANY_CASE,
        "glob": _LISTS._replace(ignores_case=True),
    },
}
# A log or a trajectory may be any agent's.
_ANY_AGENTS_TOOLS = {name: habits for tools in _TOOLS.values() for name, habits in tools.items()}

_PATTERN_KEYS = ("pattern", "queries")
_PATH_KEYS = ("path", "paths", "dir_path")
_GLOB_KEYS = ("glob", "include", "include_pattern")
_LIMIT_KEYS = ("head_limit", "limit", "total_max_matches")
_ABSOLUTE_GLOB = re.compile(r"((?:[A-Za-z]:)?/(?:[^*?\[{]*/)?)(.+)")


def is_search_tool(agent: str, tool: ToolUse) -> bool:
    return not tool.server and tool.name in _TOOLS.get(agent, _ANY_AGENTS_TOOLS)


def requests_of(agent: str, tool: ToolUse, arguments: str) -> list[SearchRequest]:
    """The searches that a call of a search tool asks for. `arguments` is the call's text."""
    habits = _TOOLS.get(agent, _ANY_AGENTS_TOOLS)[tool.name]
    given = _json_object(arguments) or {}
    patterns = _texts(given, _PATTERN_KEYS) or ("",)
    return [_request(pattern, given, habits, tool.folder) for pattern in patterns]


def _request(pattern: str, given: dict[str, Any], habits: _Habits, folder: str) -> SearchRequest:
    paths = _texts(given, _PATH_KEYS)
    globs = _texts(given, _GLOB_KEYS)
    if habits.by_name:
        globs = (pattern,)
        if absolute := _ABSOLUTE_GLOB.fullmatch(pattern.replace("\\", "/")):
            paths = (absolute[1],)
            globs = (absolute[2],)
    elif habits.splits_globs:
        words = [word for glob in globs for word in glob.split()]
        globs = tuple(part for word in words for part in ([word] if "{" in word else word.split(",")) if part)
    mode = given.get("output_mode") or ("files_with_matches" if habits.lists_names else "content")
    lists_names = habits.by_name or mode == "files_with_matches" or given.get("names_only")
    limit = next(iter(_texts(given, _LIMIT_KEYS)), "")
    ignores_case = habits.ignores_case or given.get("-i") or given.get("ignoreCase")
    return SearchRequest(
        program="",
        folder=folder,
        paths=paths,
        patterns=() if habits.by_name else (pattern,),
        syntax="fixed" if given.get("literal") or given.get("fixed_strings") else "ripgrep",
        by_name=habits.by_name,
        globs=globs,
        globs_start_at_path=habits.globs_start_at_path,
        types=_texts(given, ("type",)),
        ignores_case=bool(ignores_case) and not given.get("case_sensitive"),
        multiline=bool(given.get("multiline")),
        sees_hidden=True,
        sees_ignored=habits.sees_ignored or bool(given.get("no_ignore")),
        shows="names" if lists_names or mode == "count" else "lines",
        limit=int(limit) if re.fullmatch(r"[1-9]\d{0,8}", limit) else None,
        piped_through=_dropped_by(given),
        obstacle="" if pattern else "it has no pattern",
    )


def _dropped_by(given: dict[str, Any]) -> str:
    key = next((key for key in ("offset", "exclude_pattern") if given.get(key)), "")
    return f"{key} {given[key]}" if key else ""


def _texts(given: dict[str, Any], keys: tuple[str, ...]) -> tuple[str, ...]:
    """The value of the first of the keys that has one, which may be a list."""
    value: Any = next((given[key] for key in keys if given.get(key)), [])
    items = value if isinstance(value, list) else [value]
    return tuple(str(item) for item in items if isinstance(item, str | int))


def _json_object(text: str) -> dict[str, Any] | None:
    if text.startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(text, type=dict[str, Any])
    return None


# What came back.

# Lines of a search tool's reply that are no matches.
_TOOL_NOTE = re.compile(
    r"No (?:matches|files|results) (?:found|matched).*|Found \d+ (?:file|match|total|result).*|---"
    r"|Searched \d+ files\.|\[Showing results with pagination.*|\(Some paths were .*|</?persisted-output>"
)
# Older Claude Code names any limit that was given, with its offset. Newer names only one that was reached.
_TOOL_CUT = re.compile(
    r"(?m)^\((?:Results (?:are )?truncated|Showing first)|^\[\d+ \w+ truncated\]|^Found .*results limited"
    r"|^(?:\[Showing results with pagination =|Found \d+ files?) limit: \d+\]?$"
)
# Lines that agents add to a shell's output, and the header that Codex and Gemini CLI put before it.
_SHELL_NOTE = re.compile(
    r"\((?:no output|empty|\w+ completed with no output)\)|Shell cwd was reset to .*"
    r"|No (?:matches|files) found|(?:Error|Signal|Background PIDs|Process Group PGID): (?:\(none\)|\d+)"
    r"|</?persisted-output>"
)
_SHELL_HEADER = re.compile(
    r"(?s)(?:(?:Command: |Chunk ID: |Exit code: |Wall time|Script \w+\n).{0,4000}?\n)?Output:[ \n]?"
)
_EXIT_CODE = re.compile(
    r"(?im)^(?:exit code:? |(?:command|process) exited with code |<(?:shellId: .*|exited) with exit code )"
    r"(-?\d{1,10})>?$"
)
_OUTPUT_KEYS = ("output", "output_head", "output_tail")


def _by_query(text: str) -> dict[str, str]:
    """Cline's tools take several queries or commands, and answer each with an object. Empty for others'."""
    if not text.startswith('{"query":'):
        return {}
    answers = filter(None, map(_json_object, text.split("\n")))
    return {str(answer.get("query")): str(answer.get("result") or "") for answer in answers}


def tool_reply(text: str, query: str = "") -> Reply:
    """The matches for a query in the result of a search tool."""
    text = _by_query(text).get(query, text)
    text = text.partition("<system-reminder>")[0]
    lines = [line for line in text.splitlines() if line.strip() and not _TOOL_NOTE.fullmatch(line)]
    return Reply(lines, None, bool(_TOOL_CUT.search(text)))


def shell_reply(text: str) -> Reply:
    """What a shell command printed, and how it ended."""
    exit_code = None
    is_cut = False
    if answers := _by_query(text):
        text = "\n".join(answers.values())
    text = text.partition("<system-reminder>")[0]
    if header := _SHELL_HEADER.match(text):
        stated = _EXIT_CODE.search(header[0])
        exit_code = int(stated[1]) if stated else None
        text = text[header.end() :]
    # Codex's scripts and mini-swe-agent give the output inside JSON.
    fields = _json_object(text.strip()) or {}
    if any(key in fields for key in _OUTPUT_KEYS):
        text = "\n".join(str(fields.get(key) or "") for key in _OUTPUT_KEYS)
        metadata = fields.get("metadata")
        status = metadata if isinstance(metadata, dict) else fields
        code = status.get("exit_code", status.get("returncode"))
        exit_code = code if isinstance(code, int) else exit_code
        is_cut = "output_head" in fields
    lines = []
    for line in text.splitlines():
        if stated := _EXIT_CODE.fullmatch(line):
            exit_code = int(stated[1])
        elif line.strip() and not _SHELL_NOTE.fullmatch(line):
            lines.append(line)
    return Reply(lines, exit_code, is_cut)
