"""Writes small invented transcripts."""

import json


class ClaudeTranscript:
    def __init__(self, path, prompt="Find out what went wrong."):
        self.path, self.records, self.parent, self.tokens = path, [], None, 1000
        self._add("user", message={"role": "user", "content": prompt})

    def _add(self, kind, **fields):
        uuid = f"u{len(self.records)}"
        stamp = f"2027-01-02T09:{len(self.records) // 60:02}:{len(self.records) % 60:02}.000Z"
        record = {
            "type": kind,
            "uuid": uuid,
            "parentUuid": self.parent,
            "sessionId": "s1",
            "timestamp": stamp,
        }
        self.records.append({**record, "cwd": str(self.path.parent), "version": "2.1.80", **fields})
        self.parent = uuid
        self.path.write_text("".join(json.dumps(each) + "\n" for each in self.records))
        return self

    def _assistant(self, part):
        self.tokens += 500
        usage = {"input_tokens": self.tokens, "output_tokens": 20}
        message = {"id": f"m{len(self.records)}", "role": "assistant", "model": "claude-opus-4-6"}
        return self._add("assistant", message={**message, "content": [part], "usage": usage})

    def say(self, text="Done."):
        return self._assistant({"type": "text", "text": text})

    def tool(self, name, arguments, reply, **fields):
        call = f"toolu_{len(self.records)}"
        self._assistant({"type": "tool_use", "id": call, "name": name, "input": arguments})
        result = {"type": "tool_result", "tool_use_id": call, "content": reply}
        return self._add("user", message={"role": "user", "content": [result]}, **fields)

    def real(self, server, tool, **arguments):
        """Calls the real context-mode, and records it as the plugin would be."""
        return self.tool(
            f"mcp__plugin_context-mode_context-mode__{tool}", arguments, server.call(tool, **arguments)
        )

    def compact(self, summary="We looked at the logs."):
        before, self.parent, self.tokens = self.parent, None, 500
        metadata = {"trigger": "auto", "preTokens": 9000}
        self._add("system", subtype="compact_boundary", logicalParentUuid=before, compactMetadata=metadata)
        return self._add("user", isCompactSummary=True, message={"role": "user", "content": summary})


def codex_transcript(path, name, arguments, reply, event=None, **call_fields):
    def usage(total):
        last = {
            "input_tokens": total,
            "cached_input_tokens": 0,
            "output_tokens": 20,
            "total_tokens": total + 20,
        }
        return "event_msg", {
            "type": "token_count",
            "info": {"last_token_usage": last, "total_token_usage": last},
        }

    def message(role, kind, text):
        return "response_item", {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}

    call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments), "call_id": "call_1"}
    records = [
        ("session_meta", {"id": "s1", "cwd": str(path.parent), "cli_version": "0.120.0"}),
        ("turn_context", {"model": "gpt-5.2"}),
        message("user", "input_text", "Find out what went wrong."),
        ("response_item", {**call, **call_fields}),
        usage(1000),
        *([("event_msg", {**event, "call_id": "call_1"})] if event else []),
        ("response_item", {"type": "function_call_output", "call_id": "call_1", "output": reply}),
        message("assistant", "output_text", "Done."),
        usage(1500),
    ]
    lines = (
        {"timestamp": "2027-01-02T09:00:00.000Z", "type": kind, "payload": body} for kind, body in records
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
