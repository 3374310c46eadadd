"""Checks ctxtop's windows, triggers and costs against an installed Claude Code.

    python scripts/check_claude_code.py [--claude PATH] [--only TEXT]

Each row runs Claude Code in an empty home folder against a model on the loopback interface, which reports
whatever usage the row asks for. No account or network is used. A limits row passes if `/context` shows
ctxtop's window, and Claude Code carries on just below ctxtop's trigger and compacts just above it. A cost
row passes if ctxtop's bill is Claude Code's `total_cost_usd`. The exit status is 1 if any row fails.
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
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.api.session import open_session
from ctxtop.core.session.limits import limits_now

OPUS = "claude-opus-5-6"
USER, STATE, PROJECT = ".claude/settings.json", ".claude.json", "project/.claude/settings.local.json"
MARGIN_TOKENS = 1000
OPENING_TOKENS = 20_000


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


class LoopbackModel(BaseHTTPRequestHandler):
    """Answers each working request with a tool call and the next usage, until there is none left."""

    serials = itertools.count()

    def log_message(self, *_):
        pass

    def do_POST(self):
        body, run = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server.run
        if "count_tokens" in self.path:
            return self.send_error(404)
        last = json.dumps(body["messages"][-2:]).lower()
        if "<summary>" in last and "do not call" in last:
            run.unsent_at_compaction, run.usages = len(run.usages), []
        usage = run.usages.pop(0) if run.usages and body.get("tools") else None
        serial = next(self.serials)
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": '{"command": "true"}'}
        if usage is None:
            block, delta = (
                {"type": "text", "text": ""},
                {"type": "text_delta", "text": "<summary>Done.</summary>"},
            )
        billed = usage or {"input_tokens": OPENING_TOKENS, "output_tokens": 1}
        message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": body["model"]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, data in (
            ("message_start", {"message": {**message, "content": [], "usage": billed}}),
            ("content_block_start", {"index": 0, "content_block": block}),
            ("content_block_delta", {"index": 0, "delta": delta}),
            ("content_block_stop", {"index": 0}),
            (
                "message_delta",
                {"delta": {"stop_reason": "tool_use" if usage else "end_turn"}, "usage": billed},
            ),
            ("message_stop", {}),
        ):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())


class Installation:
    """Claude Code in a home folder of its own."""

    def __init__(self, program, home, model, files):
        self.program, self.home, self.model = program, Path(home), model
        self.usages, self.unsent_at_compaction = [], None
        for name, settings in {STATE: {}, PROJECT: {}, **files}.items():
            # With CLAUDE_CONFIG_DIR set, the state file is in that folder too.
            path = self.home / (f".claude/{name}" if name == STATE else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))

    def run(self, prompt, *usages):
        """Claude Code's result, and the path of the new transcript."""
        self.usages, self.unsent_at_compaction = list(usages), None
        with HTTPServer(("127.0.0.1", 0), LoopbackModel) as server:
            server.run = self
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
                words, env=environment, cwd=self.home / "project", stdin=subprocess.DEVNULL, timeout=120
            )
            server.shutdown()
        result = json.loads(output)
        return result, next(self.home.glob(f".claude/projects/*/{result['session_id']}.jsonl"))

    def shown_window(self):
        lines = self.run("/context")[1].read_text().splitlines()
        records = (json.loads(line) for line in lines)
        return next(
            record["contextUsage"]["raw_max_tokens"] for record in records if "contextUsage" in record
        )

    def compacts_after(self, *prompts):
        """Which of the growing prompts Claude Code compacts after. None if it carries on through all."""
        self.run(
            "Go.", *({"input_tokens": tokens, "output_tokens": 1} for tokens in (OPENING_TOKENS, *prompts))
        )
        unsent = self.unsent_at_compaction
        return None if unsent is None else (OPENING_TOKENS, *prompts)[-1 - unsent]


def check_limits(program, model, files):
    with tempfile.TemporaryDirectory() as home:
        claude = Installation(program, home, model, files)
        limits = limits_now(open_session(claude.run("Hello.")[1]))
        window, trigger = limits.window_tokens, limits.compacts_at_tokens
        shown = claude.shown_window()
        if trigger < window:
            expected = trigger + MARGIN_TOKENS
            compacted = claude.compacts_after(trigger - MARGIN_TOKENS, expected)
        else:
            expected, compacted = None, claude.compacts_after(window - 25 * MARGIN_TOKENS)
    theirs = f"compacts after {compacted:,}" if compacted else "carries on"
    passed = (shown, compacted) == (window, expected) and not limits.is_unsure
    return passed, f"ctxtop {trigger:,} of {window:,}; Claude Code shows {shown:,} and {theirs}"


def check_cost(program, model, usage):
    with tempfile.TemporaryDirectory() as home:
        result, transcript = Installation(program, home, model, {}).run("Go.", USAGE | usage)
        ours, theirs = PriceList().session_cost(open_session(transcript)), result["total_cost_usd"]
    return math.isclose(
        ours or 0, theirs, rel_tol=1e-4
    ), f"ctxtop ${ours or 0:.5f}; Claude Code ${theirs:.5f}"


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
    rows = [row for row in rows if args.only in row[0]]
    with tempfile.TemporaryDirectory() as data, ThreadPoolExecutor(6) as pool:
        for name in [
            name for name in os.environ if name.startswith(("CLAUDE", "ANTHROPIC", "DISABLE", "CTXTOP"))
        ]:
            del os.environ[name]
        os.environ["CTXTOP_HOME"] = data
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
