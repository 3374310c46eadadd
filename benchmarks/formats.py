"""The readers of the other agents' formats: a whole read, and one more call."""

import itertools
import json
import shutil
import sqlite3
import statistics
from contextlib import closing
from datetime import timedelta

from inputs import START
from measure import Cost, heading, race, row, timed

from ctxtop.core.api.session import open_session
from ctxtop.core.integrations import demo

_LOG = list(demo.access_log(5000))
_CALLS_A_TURN = 20
_ARGUMENTS = {"command": "tail -40 access.log"}


class Writer:
    """A session in which each call runs a command with about 4 KB of output."""

    def __init__(self, home):
        self.path = home / self.place
        self.cwd = str(home)
        self.calls = 0
        self.prompt = 10_000
        self.path.parent.mkdir(parents=True)
        self.records = self.begin()

    def add(self, calls):
        for _ in range(calls):
            output = "".join(_LOG[self.calls * 7 % 4900 :][:40])
            self.time = (START + timedelta(seconds=self.calls)).isoformat()
            if not self.calls % _CALLS_A_TURN:
                self.records += self.user(f"Look at part {self.calls} of the log.")
            self.records += self.call(f"c{self.calls}", output)
            self.calls = self.calls + 1
            self.prompt = self.prompt + 30 + len(output) * 10 // 22
        self.save()
        return self

    def grow_to(self, megabytes):
        size = self.add(100).path.stat().st_size
        return self.add(max(0, int(megabytes * 1e6 / size * 100) - 100))

    def begin(self):
        return []

    def save(self):
        with self.path.open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in self.records)
        self.records = []


class CopilotWriter(Writer):
    place = ".copilot/session-state/s1/events.jsonl"
    time = START.isoformat()

    def event(self, kind, **data):
        return {"type": kind, "data": data, "timestamp": self.time}

    def begin(self):
        return [
            self.event("session.start", sessionId="s1", copilotVersion="1.0.102", context={"cwd": self.cwd})
        ]

    def user(self, text):
        return [
            self.event("user.message", content=text),
            self.event("system.message", content="Help. " * 3000),
        ]

    def call(self, id, output):
        usage = {"inputTokens": self.prompt, "outputTokens": 30, "apiCallId": id, "toolTokenCount": 5000}
        request = {"toolCallId": id, "name": "bash", "arguments": _ARGUMENTS}
        return [
            self.event("session.usage_record", usage=usage),
            self.event(
                "assistant.message", model="some-1", content="Looking.", toolRequests=[request], apiCallId=id
            ),
            self.event("tool.execution_start", **request),
            self.event("tool.execution_complete", toolCallId=id, success=True, result={"content": output}),
        ]


class QwenWriter(Writer):
    place = ".qwen/projects/bench/chats/s1.jsonl"
    last = 0

    def record(self, kind, part, **fields):
        self.last += 1
        chain = {"uuid": f"u{self.last}", "parentUuid": f"u{self.last - 1}" if self.last > 1 else None}
        envelope = {"sessionId": "s1", "cwd": self.cwd, "timestamp": self.time, "type": kind}
        return chain | envelope | {"message": {"parts": [part]}} | fields

    def user(self, text):
        return [self.record("user", {"text": text})]

    def call(self, id, output):
        named = {"id": id, "name": "run_shell_command"}
        usage = {"promptTokenCount": self.prompt, "candidatesTokenCount": 30}
        answer = {"functionResponse": named | {"response": {"output": output}}}
        return [
            self.record(
                "assistant",
                {"functionCall": named | {"args": _ARGUMENTS}},
                model="some-1",
                usageMetadata=usage,
            ),
            self.record("tool_result", answer, toolCallResult={"resultDisplay": output}),
        ]


class GeminiWriter(Writer):
    place = ".gemini/tmp/bench/chats/session-s1.jsonl"

    def begin(self):
        return [{"sessionId": "s1", "projectHash": "0"}]

    def user(self, text):
        return [{"id": f"u{self.calls}", "type": "user", "timestamp": self.time, "content": [{"text": text}]}]

    def call(self, id, output):
        named = {"id": id, "name": "run_shell_command"}
        answer = [{"functionResponse": named | {"response": {"output": output}}}]
        reply = {
            "id": id,
            "type": "gemini",
            "timestamp": self.time,
            "content": "Looking.",
            "model": "gemini-3-flash",
        }
        reply["tokens"] = {"input": self.prompt, "output": 30}
        done = reply | {"toolCalls": [named | {"args": _ARGUMENTS, "result": answer}]}
        return [reply, done, {"id": f"r{id}", "type": "user", "timestamp": self.time, "content": answer}]


class ClineWriter(Writer):
    place = ".cline/data/sessions/s1/s1.messages.json"

    def user(self, text):
        return [{"role": "user", "content": [{"type": "text", "text": text}]}]

    def call(self, id, output):
        use = {
            "type": "tool_use",
            "id": id,
            "name": "run_commands",
            "input": {"commands": [_ARGUMENTS["command"]]},
        }
        result = {"type": "tool_result", "tool_use_id": id, "content": [{"query": "tail", "result": output}]}
        metrics = {"inputTokens": self.prompt, "outputTokens": 30}
        reply = {"role": "assistant", "content": [use], "modelInfo": {"id": "some-1"}, "metrics": metrics}
        return [reply, {"role": "user", "content": [result]}]

    def save(self):
        self.path.write_text(
            json.dumps({"version": 1, "agent": "lead", "sessionId": "s1", "messages": self.records})
        )


class AtifWriter(Writer):
    place = "agent/trajectory.json"

    def user(self, text):
        return [{"source": "user", "message": text}]

    def call(self, id, output):
        step = {
            "source": "agent",
            "message": "Looking.",
            "metrics": {"prompt_tokens": self.prompt, "completion_tokens": 30},
        }
        step["tool_calls"] = [{"tool_call_id": id, "function_name": "bash", "arguments": _ARGUMENTS}]
        return [step | {"observation": {"results": [{"source_call_id": id, "content": output}]}}]

    def save(self):
        self.path.write_text(json.dumps({"schema_version": "ATIF-v1.8", "agent": {}, "steps": self.records}))


class OpenCodeWriter(Writer):
    place = ".local/share/opencode/opencode.db"

    def begin(self):
        self.numbers = itertools.count()
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript("""
                CREATE TABLE session_v2 (id PRIMARY KEY, directory, time_created, time_updated);
                CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_updated, data);
                CREATE INDEX by_seq ON session_message (session_id, seq);
                INSERT INTO session_v2 VALUES ('s1', '/', 1, 1);""")
        return []

    def user(self, text):
        return [("user", {"text": text})]

    def call(self, id, output):
        state = {"status": "completed", "input": _ARGUMENTS, "content": [{"type": "text", "text": output}]}
        content = [{"type": "tool", "id": id, "name": "shell", "state": state}]
        return [("assistant", {"content": content, "tokens": {"input": self.prompt, "output": 30}})]

    def save(self):
        rows = (
            (f"m{n}", kind, n, json.dumps(data))
            for (kind, data), n in zip(self.records, self.numbers, strict=False)
        )
        with closing(sqlite3.connect(self.path)) as db, db:
            db.executemany("INSERT INTO session_message VALUES (?, 's1', ?, ?, 1, ?)", rows)
        self.records = []


APPENDED = {"Copilot CLI": CopilotWriter, "Qwen Code": QwenWriter, "Gemini CLI": GeminiWriter}
REWRITTEN = {"Cline": ClineWriter, "ATIF": AtifWriter, "OpenCode 2": OpenCodeWriter}


def run(folder, sizes):
    heading("Other agents' formats")
    for title, kind in (APPENDED | REWRITTEN).items():
        smallest = None
        for megabytes in (size for size in sizes.sessions if size < 500):
            home = folder / "home"
            work = f"{title}, {megabytes} MB"
            writer = kind(home).grow_to(megabytes)
            race(
                f"`report --json`, {work}",
                home,
                ["report", writer.path, "--json"],
                runs=3 if megabytes < 50 else 1,
            )
            cost = _one_more_call(writer, tries=15 if title in APPENDED else 1)
            row(
                f"One more call in an open session, {work}",
                cost,
                "the smallest" if smallest else "",
                smallest,
            )
            smallest = smallest or cost
            if title in APPENDED:
                words = ["status", writer.path]
                race(
                    f"`status` after an append, {work}",
                    home,
                    words,
                    before=lambda writer=writer: writer.add(1),
                )
            shutil.rmtree(home)


def _one_more_call(writer, tries):
    session = open_session(writer.path)
    assert len(session.ledger.entries) == writer.calls

    def catch_up():
        while session.advance():
            pass

    costs = [writer.add(1) and timed(catch_up).seconds for _ in range(tries)]
    assert len(session.ledger.entries) == writer.calls
    return Cost(statistics.median(costs))
