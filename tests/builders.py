"""Invented transcripts in each agent's shape.

A builder plays the provider too: `prompt` is what the next call will report, and grows by the size of
whatever is added. Tests that need something to leave the window set it themselves.
"""

import base64
import json
import random
import struct
import uuid
from datetime import UTC, datetime, timedelta

from ctxtop.core.model.listing import Location
from ctxtop.core.model.tokens import counting as o200k
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.session import load_session

WORDS = "order cart price total refund invoice customer stock ship retry timeout queue the of and to".split()  # noqa: SIM905

# Claude's tokenizer needs Python 3.12, so o200k stands in for it at the ratio that ctok gives for `prose`.
TOKENS_PER_O200K_TOKEN = {"Claude to 4.6": 1.07, "Claude from 4.7": 1.7}


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def png(width, height):
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIBBBBB", 13, b"IHDR", width, height, 8, 2, 0, 0, 0)
    return base64.b64encode(header + bytes(40_000)).decode()


def definition(name, words=100):
    return {"name": name, "description": prose(words, name), "input_schema": {"type": "object"}}


def labels(session, number, category=None):
    return [b.label for b in session.ledger.window(number) if category in (None, b.category)]


class Builder:
    model = ""

    def __init__(self, prefix=5000, cwd="/home/dev/shop", model=None, id=None):
        self.records = []
        self.prompt = prefix
        self.prompts = []
        self.cwd = str(cwd)
        self.model = model or self.model
        self.id = id or "0f3a9c1e-5b7d-7e2f-8a6b-1c2d3e4f5a6b"
        self.clock = datetime(2026, 9, 1, tzinfo=UTC)
        self.serial = 0

    def now(self):
        self.clock += timedelta(seconds=2)
        return self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def fresh(self, kind):
        self.serial += 1
        return f"{kind}_{self.serial}"

    def tokens(self, text):
        """By a real tokenizer, so that the provider's count owes nothing to ctxtop's estimate."""
        return round(o200k.count(text) * TOKENS_PER_O200K_TOKEN.get(family_of(self.model).name, 1))

    def bill(self, output):
        prompt = self.prompt
        self.prompts.append(prompt)
        self.prompt += output
        return prompt

    def run(self, command, output, **reply):
        """One call that uses the shell, and its result."""
        (use,) = self.reply(tools=[(self.shell, {"command": command})], **reply)
        return self.result(use, output)

    def bytes(self):
        return "".join(compact(record) + "\n" for record in self.records).encode()

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.bytes())
        return path

    def load(self, folder):
        return load_session(Location(self.write(folder / f"{self.id}.jsonl")))


class Claude(Builder):
    model = "claude-opus-4-6"
    shell = "Bash"
    head = None

    def add(self, kind, parent="head", **fields):
        record_id = str(uuid.uuid5(uuid.NAMESPACE_OID, self.id + self.fresh("record")))
        self.records.append(
            {
                "parentUuid": self.head if parent == "head" else parent,
                "type": kind,
                "uuid": record_id,
                "sessionId": self.id,
                "cwd": self.cwd,
                "version": "2.1.70",
                "timestamp": self.now(),
                **fields,
            }
        )
        self.head = record_id
        return record_id

    def user(self, text, **fields):
        self.prompt += self.tokens(text)
        return self.add("user", message={"role": "user", "content": text}, **fields)

    def reply(self, text="", tools=(), thinking=0, **fields):
        """Writes a record for each block, and returns the tool calls for `result`."""
        parts = [{"type": "thinking", "thinking": "", "signature": "c2ln" * 200}] if thinking else []
        parts += [{"type": "text", "text": text}] if text else []
        parts += [{"type": "tool_use", "id": self.fresh("toolu"), "name": n, "input": i} for n, i in tools]
        output = thinking + self.tokens(text) + sum(40 + self.tokens(compact(i)) for _, i in tools)
        prompt = self.bill(output)
        message_id, uses = self.fresh("msg"), []
        for part in parts:
            usage = {
                "input_tokens": 1,
                "cache_creation_input_tokens": prompt // 10,
                "cache_read_input_tokens": prompt - 1 - prompt // 10,
                "output_tokens": output if part is parts[-1] else 1,
            }
            message = {"id": message_id, "role": "assistant", "model": self.model, "content": [part]}
            record = self.add("assistant", message={**message, "usage": usage}, **fields)
            uses += [(part["id"], record)] if "id" in part else []
        return uses

    def result(self, use, content, tokens=None, **part):
        self.prompt += 12 + (self.tokens(content) if tokens is None else tokens)
        block = {"type": "tool_result", "tool_use_id": use[0], "content": content, **part}
        self.add("user", parent=use[1], message={"role": "user", "content": [block]}, toolUseResult="x" * 50)
        return use[0]

    def shape(self, system, tools):
        self.records.append(
            {"type": "api-request-shape", "sessionId": self.id, "shape": {"system": [system], "tools": tools}}
        )
        self.prompt += self.tokens(system) + sum(self.tokens(compact(tool)) for tool in tools)

    def compact(self, summary, prompt, **metadata):
        """`prompt` is what stays besides the summary."""
        metadata = {"trigger": "auto", "preTokens": self.prompt, **metadata}
        self.add("system", parent=None, subtype="compact_boundary", compactMetadata=metadata)
        self.prompt = prompt
        return self.user(summary, isCompactSummary=True)


class Codex(Builder):
    model = "gpt-5.5"
    shell = "exec_command"
    total = 0

    def __init__(self, *args, usage_records=False, meta=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.usage_records = usage_records
        base = prose(300, "base")
        self.add("session_meta", id=self.id, cwd=self.cwd, base_instructions={"text": base}, **(meta or {}))
        self.add("event_msg", type="task_started", model_context_window=258_400)
        self.add("turn_context", model=self.model)
        self.prompt += self.tokens(base)

    def add(self, kind, **payload):
        self.records.append({"timestamp": self.now(), "type": kind, "payload": payload})

    @staticmethod
    def message(role, text):
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return {"type": "message", "role": role, "content": [part]}

    def user(self, text):
        self.prompt += self.tokens(text)
        self.add("response_item", **self.message("user", text))
        self.add("event_msg", type="user_message", message=text)

    def reply(self, text="", tools=(), thinking=0):
        if thinking:
            self.add("response_item", type="reasoning", summary=[], encrypted_content="Zm9v" * 300)
        if text:
            self.add("response_item", **self.message("assistant", text))
        uses = [self.fresh("call") for _ in tools]
        for use, (name, arguments) in zip(uses, tools, strict=True):
            self.add(
                "response_item", type="function_call", name=name, call_id=use, arguments=compact(arguments)
            )
        output = thinking + self.tokens(text) + sum(12 + self.tokens(compact(i)) for _, i in tools)
        prompt = self.bill(output)
        self.total += prompt + output
        usage = {"input_tokens": prompt, "cached_input_tokens": prompt // 2, "output_tokens": output}
        if self.usage_records:
            self.add("token_usage_record", response_id=self.fresh("response"), model=self.model, usage=usage)
        info = {"last_token_usage": usage, "total_token_usage": {"total_tokens": self.total}}
        self.add("event_msg", type="token_count", info={**info, "model_context_window": 258_400})
        return uses

    def result(self, use, output):
        self.prompt += 8 + self.tokens(output)
        self.add("response_item", type="function_call_output", call_id=use, output=output)


class Pi(Builder):
    model = "claude-sonnet-4-6"
    shell = "bash"
    head = None

    def __init__(self, *args, version=3, header=None, **kwargs):
        super().__init__(*args, **kwargs)
        self.version = version
        self.records.append(
            {"type": "session", "id": self.id, "cwd": self.cwd, "timestamp": self.now(), **(header or {})}
        )

    def add(self, kind, /, **fields):
        links = {"id": self.fresh("entry"), "parentId": self.head} if self.version > 1 else {}
        self.records.append({"type": kind, "timestamp": self.now(), **links, **fields})
        self.head = links.get("id")
        return self.head

    def user(self, text):
        self.prompt += self.tokens(text)
        return self.add("message", message={"role": "user", "content": [{"type": "text", "text": text}]})

    def reply(self, text="", tools=(), thinking=0):
        parts = [{"type": "thinking", "thinking": ""}] if thinking else []
        parts += [{"type": "text", "text": text}] if text else []
        parts += [{"type": "toolCall", "id": self.fresh("call"), "name": n, "arguments": i} for n, i in tools]
        output = thinking + self.tokens(text) + sum(40 + self.tokens(compact(i)) for _, i in tools)
        prompt = self.bill(output)
        usage = {"input": 1, "cacheRead": prompt - 1, "cacheWrite": 0, "output": output}
        message = {"role": "assistant", "model": self.model, "content": parts, "usage": usage}
        self.add("message", message={**message, "stopReason": "toolUse" if tools else "stop"})
        return [(part["id"], part["name"]) for part in parts if "id" in part]

    def result(self, use, output):
        self.prompt += 12 + self.tokens(output)
        content = [{"type": "text", "text": output}]
        message = {"role": "toolResult", "toolCallId": use[0], "toolName": use[1], "content": content}
        return self.add("message", message=message)


def short_session(builder):
    """Three calls: two shell commands and an answer."""
    builder.user("Find the failed checkout.")
    builder.run("cat access.log", prose(2000, 1))
    builder.run("git status", prose(40, 2))
    builder.reply("It timed out.")
    return builder
