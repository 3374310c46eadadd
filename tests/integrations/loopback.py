"""A scripted model on the loopback interface, for running real agents."""

import itertools
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

POOR_SUMMARY = "<summary>Did some work.</summary>"
_SUMMARY_REQUESTS = ("<summary>", "checkpoint compaction", "context summarization")


class Model(ThreadingHTTPServer):
    """Answers each working request with the next step of `script`: a tool's name and its input.

    A step may also be a closing text, None for a short one, an HTTP status to fail with, or a function of the
    request that returns any of these.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.summary_requests = [], [], []
        self.prompt_tokens = 1000
        self.cached_tokens = None
        """The prompt that the last reply left in the cache. None for a provider that has no cache."""
        self.answered_at = 0.0
        self.summary_status = 200
        self.headers = {}
        self.numbers = itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body, model = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        if "count_tokens" in self.path:
            return self.send_error(404)
        last = json.dumps((body.get("messages") or body["input"])[-2:]).lower()
        last = re.sub("<task-notification>.*?</task-notification>", "", last)  # It has a summary too.
        asks = any(words in last for words in _SUMMARY_REQUESTS) and "did some work" not in last
        step, text = None, POOR_SUMMARY
        if (body.get("text") or {}).get("format"):  # Codex wants a title for the session.
            text = '{"title": "Work"}'
        elif asks or not body.get("tools"):
            model.summary_requests.append(body)
            if model.summary_status != 200:
                return self.send_error(model.summary_status)
            model.prompt_tokens = 1000
        else:
            model.requests.append(body)
            step, text = model.script.pop(0) if model.script else None, "Done."
            step = step(body) if callable(step) else step
            if isinstance(step, int):
                return self.send_error(step)
            if isinstance(step, str):
                step, text = None, step
        self.send_response(200)
        for name, value in model.headers.items():
            self.send_header(name, value)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        dialect = self.anthropic if "messages" in body else self.openai
        dialect = self.chat if "chat/completions" in self.path else dialect
        dialect(body, step, text, next(model.numbers))
        model.answered_at = time.monotonic()
        if model.cached_tokens is not None:
            model.cached_tokens = model.prompt_tokens

    def event(self, kind, **data):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())

    def anthropic(self, body, step, text, number):
        usage = {"input_tokens": self.server.prompt_tokens, "output_tokens": 1}
        if self.server.cached_tokens is not None:
            read = min(self.server.cached_tokens, self.server.prompt_tokens - 1)
            written = self.server.prompt_tokens - 1 - read
            usage |= {
                "input_tokens": 1,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
            }
        head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
        if step:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": step[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
        self.event("message_start", message={**head, "content": [], "usage": usage})
        self.event("content_block_start", index=0, content_block=block)
        self.event("content_block_delta", index=0, delta=delta)
        self.event("content_block_stop", index=0)
        stop = {"stop_reason": "tool_use" if step else "end_turn"}
        self.event("message_delta", delta=stop, usage={"output_tokens": 20})
        self.event("message_stop")

    def openai(self, body, step, text, number):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "id": f"m_{number}", "role": "assistant", "content": content}
        if step:
            namespace, _, name = step[0].rpartition(".")
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name}
            item |= {"arguments": json.dumps(step[1]), **({"namespace": namespace} if namespace else {})}
        tokens = self.server.prompt_tokens
        usage = {"input_tokens": tokens, "output_tokens": 20, "total_tokens": tokens + 20}
        usage["input_tokens_details"] = {"cached_tokens": min(self.server.cached_tokens or 0, tokens)}
        self.event("response.created", response={"id": f"r_{number}"})
        self.event("response.output_item.added", output_index=0, item=item)
        self.event("response.output_item.done", output_index=0, item=item)
        done = {"id": f"r_{number}", "status": "completed", "output": [item], "usage": usage}
        self.event("response.completed", response=done)

    def chat(self, body, step, text, number):
        delta = {"role": "assistant", "content": text}
        if step:
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [call]}
        tokens = self.server.prompt_tokens
        usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
        head = {"id": f"c_{number}", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if step else "stop"}
        for chunk in ({"choices": [{"index": 0, "delta": delta}]}, {"choices": [end], "usage": usage}):
            self.wfile.write(f"data: {json.dumps(head | chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")
