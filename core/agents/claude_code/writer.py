"""Writes invented sessions in Claude Code's format, for the demo and the benchmark."""

import random
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.model.tokens.families import family_of

Tool = tuple[str, dict[str, Any], str]
"""A tool's name, its arguments and its result."""


class TranscriptWriter:
    """Plays the provider too: usage is the estimate of each text, give or take a few percent."""

    def __init__(self, cwd: str, start: datetime, seed: int, model: str, parent_id: str = "") -> None:
        """With `parent_id`, the session is a sub-agent of that one."""
        self._records: list[dict[str, Any]] = []
        self._parent_id = parent_id
        self.prompt = 0
        self._random = random.Random(seed)
        self.id = self._fresh_id()
        self._cwd = cwd
        self._clock = start
        self._model = model
        self._prefix = self._cached = 0
        self._head: str | None = None

    def path_in(self, folder: Path) -> Path:
        """Where the agent would keep the session, given the folder of its project's sessions."""
        if self._parent_id:
            return folder / self._parent_id / f"subagents/agent-{self.id[:8]}.jsonl"
        return folder / f"{self.id}.jsonl"

    def list_as_open(self, projects: Path, pid: int, *, needs_permission: bool = False) -> None:
        """Notes, as a running agent does, that a process has the session open."""
        entry = {"pid": pid, "sessionId": self.id, "cwd": self._cwd}
        if needs_permission:
            entry |= {"status": "waiting", "waitingFor": "permission prompt"}
        register = projects.with_name("sessions")
        register.mkdir(exist_ok=True)
        (register / f"{pid}.json").write_bytes(msgspec.json.encode(entry))

    def take_lines(self, ending_at: datetime | None = None) -> list[bytes]:
        """What has been written since the last time, moved in time so that it ends at `ending_at`."""
        records = self._records
        self._records = []
        shift = ending_at - self._clock if ending_at else timedelta()
        self._clock += shift
        for record in records:
            if "timestamp" in record:
                # Claude Code writes milliseconds, and some other readers skip a record with more.
                time = (record["timestamp"] + shift).isoformat(timespec="milliseconds")
                record["timestamp"] = time.replace("+00:00", "Z")
        return [msgspec.json.encode(record) + b"\n" for record in records]

    def prefix(self, system: str, tools: list[dict[str, Any]]) -> None:
        self._write({"type": "api-request-shape", "shape": {"system": [system], "tools": tools}})
        self._prefix = self._tokens(system) + sum(map(self._tokens, tools))
        self.prompt += self._prefix

    def attach(self, kind: str, text: str, **fields: Any) -> None:
        self.prompt += self._tokens(text)
        self._chain("attachment", attachment={"type": kind, **fields}, rendered=[{"content": text}])

    def user(self, text: str, pause: float = 40, **fields: Any) -> None:
        self._clock += timedelta(seconds=pause)
        if pause > 300:
            self._cached = 0
        self.prompt += self._tokens(text)
        self._chain("user", message={"role": "user", "content": text}, **fields)

    def call(self, text: str = "", *tools: Tool, thinking: int = 0) -> None:
        """One response, then the results of its tools."""
        family = family_of(self._model)
        uses = [
            {"type": "tool_use", "id": f"toolu_{self._fresh_id()}", "name": n, "input": i}
            for n, i, _ in tools
        ]
        parts: list[dict[str, Any]] = [{"type": "thinking", "thinking": ""}] if thinking else []
        parts += [*([{"type": "text", "text": text}] if text else []), *uses]
        output = (
            thinking
            + self._tokens(text)
            + sum(family.call_framing + self._tokens(use["input"]) for use in uses)
        )
        usage = {
            "input_tokens": 1,
            "cache_creation_input_tokens": self.prompt - self._cached - 1,
            "cache_read_input_tokens": self._cached,
            "output_tokens": output,
        }
        message = {"id": f"msg_{self._fresh_id()}", "role": "assistant", "model": self._model, "usage": usage}
        self._cached = self.prompt - 1
        self.prompt = self.prompt + output
        records = [self._chain("assistant", message={**message, "content": [part]}) for part in parts]
        for use, parent, (_, _, result) in zip(uses, records[len(parts) - len(uses) :], tools, strict=True):
            self._head = parent
            self.prompt += family.result_framing + self._tokens(result)
            content = [{"type": "tool_result", "tool_use_id": use["id"], "content": result}]
            self._chain(
                "user", message={"role": "user", "content": content}, toolUseResult={"stdout": result}
            )

    def compact(self, summary: str, trigger: str = "auto") -> None:
        self._head = None
        self._chain(
            "system",
            subtype="compact_boundary",
            compactMetadata={"trigger": trigger, "preTokens": self.prompt},
        )
        self.prompt = self._prefix
        self._cached = self._prefix
        self.user(summary, pause=20, isCompactSummary=True)

    def _tokens(self, value: object) -> int:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return round(estimate_tokens(text, self._model) * self._random.uniform(0.96, 1.04))

    def _fresh_id(self) -> str:
        return str(uuid.UUID(int=self._random.getrandbits(128), version=4))

    def _chain(self, kind: str, **fields: Any) -> str:
        self._clock += timedelta(seconds=self._random.uniform(1, 6))
        parent = self._head
        self._head = self._fresh_id()
        common = {"cwd": self._cwd, "version": "2.1.358", "timestamp": self._clock}
        if self._parent_id:
            fields |= {"isSidechain": True, "agentId": self.id[:8]}
        self._write({"parentUuid": parent, "type": kind, "uuid": self._head, **common, **fields})
        return self._head

    def _write(self, record: dict[str, Any]) -> None:
        self._records.append({**record, "sessionId": self._parent_id or self.id})
