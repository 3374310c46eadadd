"""Checks ctxtop's windows, triggers, costs and settings against an installed Claude Code.

    python scripts/check_claude_code.py [--claude PATH] [--only TEXT]

Each row runs Claude Code in an empty home folder against a model on the loopback interface, which reports
whatever usage the row asks for. No account or network is used. A limits row passes if `/context` shows
ctxtop's window, and Claude Code carries on just below ctxtop's trigger and compacts just above it. A cost
row passes if ctxtop's bill is Claude Code's `total_cost_usd`. A `whatif` row pastes the setting that
`whatif` offers for a session, and passes if the next session's requests show the effect that was replayed.
The exit status is 1 if any row fails.
"""

import argparse
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.analysis.costs.prices import PriceList
from ctxtop.core.analysis.whatif import ranking
from ctxtop.core.analysis.whatif.trial import OUTPUT_CAP_TOKENS
from ctxtop.core.api.session import open_session
from ctxtop.core.api.whatif import whatif
from ctxtop.core.model.records import Category
from ctxtop.core.session.limits import limits_now, setup_of

OPUS = "claude-opus-5-6"
USER = ".claude/settings.json"
STATE = ".claude.json"
PROJECT = "project/.claude/settings.local.json"
SUBFOLDER = "project/web/index.html"
MARGIN_TOKENS = 1000
OPENING_TOKENS = 20_000
# The loopback model has no tokenizer, so the tokens that a setting saves can be compared only roughly.
CHARACTERS_PER_TOKEN = 3
LEAST_SHARE_SAVED = 0.75
SLACK_TOKENS = 10


def variables(**values):
    return {USER: {"env": values}}


# The model to ask for, and settings files by their paths under the home folder.
LIMIT_ROWS = [
    *((model, {}) for model in ("opus", "sonnet", "haiku", "claude-fable-5-1", "homemade-7b")),
    *((f"claude-{model}", {}) for model in ("opus-4-5", "opus-4-6", "opus-4-6[1m]", "opus-4-7", "opus-4-8")),
    *((f"claude-{model}", {}) for model in ("sonnet-4-5", "sonnet-4-6", "sonnet-5", "haiku-4-5")),
    (None, {USER: {"model": "claude-sonnet-4-6[1m]"}}),
    (OPUS, variables(CLAUDE_AUTOCOMPACT_PCT_OVERRIDE="33.5")),
    (OPUS, variables(CLAUDE_AUTOCOMPACT_PCT_OVERRIDE="50", CLAUDE_CODE_AUTO_COMPACT_WINDOW="300k")),
    (OPUS, variables(CLAUDE_CODE_AUTO_COMPACT_WINDOW="50000")),
    (OPUS, variables(CLAUDE_CODE_MAX_OUTPUT_TOKENS="8000")),
    (OPUS, variables(CLAUDE_CODE_DISABLE_1M_CONTEXT="1")),
    (OPUS, variables(DISABLE_AUTO_COMPACT="1")),
    ("homemade-7b", variables(CLAUDE_CODE_MAX_CONTEXT_TOKENS="150000")),
    (OPUS, {STATE: {"autoCompactEnabled": False}}),
    (OPUS, {USER: {"autoCompactWindow": "300k"}}),
    (OPUS, {USER: {"autoCompactWindow": 600_000}, PROJECT: {"autoCompactWindow": 250_000}}),
    (OPUS, {USER: {"modelSettings": {"opus": {"autoCompactWindow": 150_000}}}}),
    ("claude-sonnet-4-5", {USER: {"autoCompactWindow": 150_000}}),
    (OPUS, {SUBFOLDER: "", PROJECT: {"autoCompactWindow": 150_000}}),
]

USAGE = {
    "input_tokens": 10_000,
    "cache_read_input_tokens": 50_000,
    "cache_creation_input_tokens": 20_000,
    "output_tokens": 1000,
}
ADVISOR = {
    "type": "advisor_message",
    "model": "claude-fable-5-1",
    "input_tokens": 81_000,
    "output_tokens": 900,
}
# The model to ask for, a name for the row, and what its usage has besides the above.
COST_ROWS = [
    *(
        (model, "standard", {})
        for model in ("opus", "sonnet", "haiku", "claude-fable-5-1", "claude-opus-4-6")
    ),
    *(
        (model, "fast", {"speed": "fast"})
        for model in ("opus", "sonnet", "claude-opus-4-6", "claude-opus-4-8")
    ),
    ("haiku", "long prompt", {"cache_read_input_tokens": 150_000}),
    (OPUS, "long prompt", {"cache_read_input_tokens": 300_000}),
    (OPUS, "hourly cache", {"cache_creation": {"ephemeral_1h_input_tokens": 15_000}}),
    (OPUS, "US only, fast", {"inference_geo": "us", "speed": "fast"}),
    (OPUS, "US only, searches", {"inference_geo": "us", "server_tool_use": {"web_search_requests": 3}}),
    (OPUS, "priority", {"service_tier": "priority"}),
    (
        OPUS,
        "advisor",
        {name: 2 * count for name, count in USAGE.items()}
        | {"iterations": [{"type": "message", **USAGE}, ADVISOR, {"type": "message", **USAGE}]},
    ),
]


SUBAGENT_TASK = "Count the crates in the cellar."
NO_OP = ("Bash", {"command": "true"})


class Reply(NamedTuple):
    """One answer of the model. With no usage, the prompt's tokens follow the request's length."""

    tool: tuple[str, dict] | None = NO_OP
    usage: dict | None = None


class LoopbackModel(BaseHTTPRequestHandler):
    """Gives the main thread's working requests the next reply, and ends the turn when there is none left."""

    serials = itertools.count()

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count_tokens" in self.path:
            return self.send_error(404)
        reply = self.server.installation.reply_to(body)
        prompt_tokens = round(prompt_size(body) / CHARACTERS_PER_TOKEN)
        usage = reply.usage or {
            "input_tokens": 1,
            "cache_creation_input_tokens": prompt_tokens,
            "output_tokens": 1,
        }
        serial = next(self.serials)
        if reply.tool:
            name, arguments = reply.tool
            block = {"type": "tool_use", "id": f"toolu_{serial}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": "<summary>Done.</summary>"}
        stop_reason = "tool_use" if reply.tool else "end_turn"
        message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": body["model"]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, data in (
            ("message_start", {"message": {**message, "content": [], "usage": usage}}),
            ("content_block_start", {"index": 0, "content_block": block}),
            ("content_block_delta", {"index": 0, "delta": delta}),
            ("content_block_stop", {"index": 0}),
            ("message_delta", {"delta": {"stop_reason": stop_reason}, "usage": usage}),
            ("message_stop", {}),
        ):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())


def prompt_size(request):
    """A request's prompt in characters."""
    return len(json.dumps([request.get(part) for part in ("tools", "system", "messages")]))


def reporting(*prompts):
    """Replies that report prompts of those sizes."""
    return [Reply(usage={"input_tokens": tokens, "output_tokens": 1}) for tokens in prompts]


def merged(settings, addition):
    """JSON as a person merges it into a settings file: objects key by key, and lists joined."""
    if isinstance(settings, dict) and isinstance(addition, dict):
        return settings | {key: merged(settings.get(key), value) for key, value in addition.items()}
    return settings + addition if isinstance(settings, list) else addition


class NotOffered(Exception):
    """`whatif` gave no setting that a row can apply."""


class Installation:
    """Claude Code in a home folder of its own, started in `project`, or in its subfolder if it has one."""

    def __init__(self, program, home, model, files):
        self.program = program
        self.home = Path(home).resolve()
        self.model = model
        for name, content in {STATE: {}, PROJECT: {}, **files}.items():
            # With CLAUDE_CONFIG_DIR set, the state file is in that folder too.
            self.write(f".claude/{name}" if name == STATE else name, content)
        self.folder = self.home / "project"
        if SUBFOLDER in files:
            subprocess.run(["git", "init", "--quiet", self.folder], check=True)
            self.folder = (self.home / SUBFOLDER).parent

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))

    def reply_to(self, request):
        last = json.dumps(request["messages"][-2:]).lower()
        if "<summary>" in last and "do not call" in last:
            self.unsent_at_compaction = len(self.replies)
            self.replies = []
        elif SUBAGENT_TASK in json.dumps(request["messages"][0]):
            self.subagent_requests.append(request)
        elif request.get("tools"):
            self.requests.append(request)
            if self.replies:
                return self.replies.pop(0)
        return Reply(tool=None)

    def run(self, prompt, *replies):
        """Claude Code's result, and the path of the new transcript."""
        self.replies = list(replies)
        self.unsent_at_compaction = None
        self.requests = []
        self.subagent_requests = []
        with HTTPServer(("127.0.0.1", 0), LoopbackModel) as server:
            server.installation = self
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": str(self.home),
                "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
                "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
                "ANTHROPIC_API_KEY": "unused",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
            model = ["--model", self.model] if self.model else []
            words = [self.program, *model, "--allowedTools=Bash", "--output-format=json", "-p", prompt]
            output = subprocess.check_output(
                words, env=environment, cwd=self.folder, stdin=subprocess.DEVNULL, timeout=120
            )
            server.shutdown()
        result = json.loads(output)
        return result, next(self.home.glob(f".claude/projects/*/{result['session_id']}.jsonl"))

    def follow_whatif(self, transcript, kind, **choices):
        """Pastes what `whatif` offers for a session and its sub-agents, and returns that change."""
        subagents = transcript.with_suffix("").glob("subagents/*.jsonl")
        report = whatif([open_session(path) for path in (transcript, *subagents)], **choices)
        change = next((change for change in report.changes + report.no_gain if change.kind == kind), None)
        if change is None:
            raise NotOffered(f"whatif offered no {kind}")
        file = Path(change.file).expanduser()
        if not file.is_relative_to(self.home):
            raise NotOffered(f"whatif named {file}, which is outside the row's home folder")
        settings = json.loads(file.read_text()) if file.exists() else {}
        self.write(file, merged(settings, json.loads(change.paste)))
        return change

    def shown_window(self):
        lines = self.run("/context")[1].read_text().splitlines()
        records = (json.loads(line) for line in lines)
        return next(
            record["contextUsage"]["raw_max_tokens"] for record in records if "contextUsage" in record
        )

    def compacts_after(self, *prompts):
        """Which of the growing prompts Claude Code compacts after. None if it carries on through all."""
        self.run("Go.", *reporting(OPENING_TOKENS, *prompts))
        unsent = self.unsent_at_compaction
        return None if unsent is None else (OPENING_TOKENS, *prompts)[-1 - unsent]


def check_limits(program, model, files):
    with tempfile.TemporaryDirectory() as home:
        claude = Installation(program, home, model, files)
        limits = limits_now(open_session(claude.run("Hello.")[1]))
        window = limits.window_tokens
        trigger = limits.compacts_at_tokens
        shown = claude.shown_window()
        if trigger < window:
            expected = trigger + MARGIN_TOKENS
            compacted = claude.compacts_after(trigger - MARGIN_TOKENS, expected)
        else:
            expected = None
            compacted = claude.compacts_after(window - 25 * MARGIN_TOKENS)
    theirs = f"compacts after {compacted:,}" if compacted else "carries on"
    passed = (shown, compacted) == (window, expected) and not limits.is_unsure
    return passed, f"ctxtop {trigger:,} of {window:,}; Claude Code shows {shown:,} and {theirs}"


def check_cost(program, model, usage):
    with tempfile.TemporaryDirectory() as home:
        claude = Installation(program, home, model, {})
        result, transcript = claude.run("Go.", Reply(usage=USAGE | usage))
        ours = PriceList().session_cost(open_session(transcript))
        theirs = result["total_cost_usd"]
    passed = math.isclose(ours or 0, theirs, rel_tol=1e-4)
    return passed, f"ctxtop ${ours or 0:.5f}; Claude Code ${theirs:.5f}"


def check_trigger(claude):
    trigger = 130_000
    transcript = claude.run("Go.", *reporting(OPENING_TOKENS, 100_000, 140_000, 170_000, 180_000))[1]
    change = claude.follow_whatif(transcript, "auto_compact_size", compact_at=trigger)
    compacted = claude.compacts_after(trigger - MARGIN_TOKENS, trigger + MARGIN_TOKENS)
    theirs = f"compacts after {compacted:,}" if compacted else "carries on"
    return compacted == trigger + MARGIN_TOKENS, f"{change.paste} for {trigger:,}; Claude Code {theirs}"


def check_cap(claude):
    """A long result, a long one of a command that fails, and one below the cap."""
    commands = ("seq 4000", "seq 4000; exit 2", "seq 1500")
    replies = [Reply(("Bash", {"command": command})) for command in commands]
    transcript = claude.run("Go.", *replies)[1]
    session = open_session(transcript)
    results = [block for entry in session.ledger.entries for block in entry.entered if is_result(block)]
    replayed = [setup_of(session).capped_size(result, OUTPUT_CAP_TOKENS) for result in results]
    change = claude.follow_whatif(transcript, "output_cap")
    claude.run("Go.", *replies)
    messages = (
        message for message in claude.requests[-1]["messages"] if isinstance(message["content"], list)
    )
    parts = (part for message in messages for part in message["content"])
    sent = [len(part["content"]) for part in parts if part["type"] == "tool_result"]
    passed = len(sent) == len(commands) and all(
        math.isclose(ours, theirs, rel_tol=0.1) for ours, theirs in zip(replayed, sent, strict=True)
    )
    return passed, f"{change.paste} leaves {replayed} characters; Claude Code sends {sent}"


def is_result(block):
    return block.category is Category.TOOL_RESULTS


def check_cache(kind, claude):
    delegation = Reply(("Agent", {"description": "Count", "prompt": SUBAGENT_TASK}))
    change = claude.follow_whatif(claude.run("Go.", delegation)[1], kind)
    claude.run("Go.", delegation)
    main, subagent = (
        '"ttl": "1h"' in json.dumps(requests[0]) for requests in (claude.requests, claude.subagent_requests)
    )
    passed = (main, subagent) == (kind == "long_cache", kind == "long_subagent_cache")
    return passed, f"{change.paste}; an hour for the main thread: {main}, for a sub-agent: {subagent}"


def check_removal(kind, mark, claude):
    """The prompt must lose `mark`, a piece of what is turned off, and about the tokens replayed."""
    transcript = claude.run("Go.")[1]
    before = claude.requests[0]
    change = claude.follow_whatif(transcript, kind)
    claude.run("Go.")
    after = claude.requests[0]
    is_gone = mark in json.dumps(before) and mark not in json.dumps(after)
    lost = round((prompt_size(before) - prompt_size(after)) / CHARACTERS_PER_TOKEN)
    passed = is_gone and lost + SLACK_TOKENS >= LEAST_SHARE_SAVED * change.saving_tokens
    theirs = f"sends {lost:,} fewer" + ("" if is_gone else f", but {mark} did not go")
    return passed, f"{change.paste[:70]} saves {change.saving_tokens:,} tokens; Claude Code {theirs}"


def check_auto_memory(claude):
    """Claude Code keeps its own notes beside the project's transcripts."""
    claude.write(claude.run("Go.")[1].parent / "memory/MEMORY.md", NOTES)
    return check_removal("drop_memory", MARK, claude)


def server_named(name):
    """ctxtop's own MCP server stands in for one that is never called."""
    return {STATE: {"mcpServers": {name: {"command": sys.executable, "args": ["-m", "ctxtop", "mcp"]}}}}


MARK = "quillwort"
NOTES = f"Water the {MARK} before you build, and write down how much it took.\n" * 40
SKILL = f"---\nname: garden\ndescription: Use it to look after the {MARK}.\n---\nWater it.\n"
check_main_cache = partial(check_cache, "long_cache")
check_subagent_cache = partial(check_cache, "long_subagent_cache")

# The kind of change, its check, and the files that are there before the setting is pasted.
SETTING_ROWS = [
    ("auto_compact_size", check_trigger, {}),
    ("auto_compact_size", check_trigger, {SUBFOLDER: "", PROJECT: {"autoCompactWindow": 300_000}}),
    ("auto_compact_size", check_trigger, variables(CLAUDE_CODE_AUTO_COMPACT_WINDOW="300000")),
    ("auto_compact_size", check_trigger, variables(CLAUDE_AUTOCOMPACT_PCT_OVERRIDE="50")),
    (
        "auto_compact_size",
        check_trigger,
        {PROJECT: {"modelSettings": {"opus": {"autoCompactWindow": 300_000}}}},
    ),
    ("output_cap", check_cap, {}),
    ("output_cap", check_cap, variables(BASH_MAX_OUTPUT_LENGTH="50000")),
    ("long_cache", check_main_cache, {}),
    ("long_cache", check_main_cache, variables(CLAUDE_CODE_PROMPT_CACHE_TTL="5m")),
    ("long_cache", check_main_cache, variables(FORCE_PROMPT_CACHING_5M="1")),
    ("long_subagent_cache", check_subagent_cache, {}),
    ("long_subagent_cache", check_subagent_cache, variables(CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL="5m")),
    ("drop_server", partial(check_removal, "drop_server", "mcp__shop__"), server_named("shop")),
    ("drop_server", partial(check_removal, "drop_server", "mcp__my_shop__"), server_named("my_shop")),
    ("drop_skills", partial(check_removal, "drop_skills", MARK), {".claude/skills/garden/SKILL.md": SKILL}),
    ("drop_tools", partial(check_removal, "drop_tools", '"name": "Agent"'), {}),
    ("drop_memory", partial(check_removal, "drop_memory", MARK), {"project/CLAUDE.md": NOTES}),
    ("drop_memory", check_auto_memory, {}),
    ("drop_memory", check_auto_memory, variables(CLAUDE_CODE_DISABLE_AUTO_MEMORY="0")),
]


def check_setting(program, check, files):
    with tempfile.TemporaryDirectory() as home:
        try:
            return check(Installation(program, home, OPUS, files))
        except NotOffered as problem:
            return False, str(problem)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--claude", default="claude", metavar="PATH", help="default: the one on the PATH")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the rows whose name has this text")
    args = parser.parse_args()
    if not (program := shutil.which(args.claude)):
        parser.error(f"{args.claude} is not installed")
    program = os.path.abspath(program)
    rows = [(f"{m or 'default'} {json.dumps(f) if f else ''}", check_limits, m, f) for m, f in LIMIT_ROWS]
    rows += [(f"{model} cost, {name}", check_cost, model, usage) for model, name, usage in COST_ROWS]
    rows += [
        (f"whatif {kind} {json.dumps(files)[:80] if files else ''}", check_setting, check, files)
        for kind, check, files in SETTING_ROWS
    ]
    rows = [row for row in rows if args.only in row[0]]
    with tempfile.TemporaryDirectory() as data, ThreadPoolExecutor(6) as pool:
        for name in [
            name for name in os.environ if name.startswith(("CLAUDE", "ANTHROPIC", "DISABLE", "CTXTOP"))
        ]:
            del os.environ[name]
        os.environ["CTXTOP_HOME"] = data
        ranking._CALLS_TO_CALL_A_TOOL_UNUSED = 1  # Or a row would need hundreds of calls.
        print(
            subprocess.check_output(
                [program, "--version"], text=True, env=os.environ | {"HOME": data}
            ).strip()
        )
        failures = 0
        for (name, *_), (passed, detail) in zip(
            rows, pool.map(lambda row: row[1](program, *row[2:]), rows), strict=True
        ):
            failures += not passed
            print(f"{'ok  ' if passed else 'FAIL'} {name.strip()}: {detail}", flush=True)
    print(f"{len(rows) - failures} of {len(rows)} rows agree.")
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main())
