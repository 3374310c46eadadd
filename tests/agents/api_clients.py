"""Invented conversations with each API, logged as a proxy would log them."""

import copy
import json

from tests.builders import prose

SECRET = "sk-secret"


def sse(*events):
    return "".join(f"event: x\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)


class Client:
    """One conversation with an API. Several may write to the same log."""

    def __init__(self, log=None, system="Help with code.", tools=("read",), streams=False):
        self.log = [] if log is None else log
        self.system, self.streams, self.history, self.prompts = system, streams, [], []
        self.tools = [self.tool({"name": name, "description": prose(200, name)}) for name in tools]

    def user(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    def ask(self, text="", output=None, argument="a.py", **extra):
        body = copy.deepcopy(self.body() | extra)
        self.prompts.append(len(json.dumps(body)) // 5)
        id = f"id{len(self.log)}"
        whole, events = self.answer(id, text, None if output is None else {"path": argument}, output)
        response = {"body_raw": sse(*events)} if self.streams else {"body": whole}
        headers = {"authorization": SECRET}
        request = {"url": f"https://api.test{self.path}?key={SECRET}", "headers": headers, "body": body}
        self.log.append(
            {"request": request, "response": {"status_code": 200, "headers": headers, **response}}
        )
        return id


class Messages(Client):
    path = "/v1/messages"

    def tool(self, tool):
        return tool

    def body(self):
        note = {"type": "text", "text": f"x-anthropic-billing-header: cch={len(self.log)}"}
        system = [note, {"type": "text", "text": self.system}]
        return {"model": "some-1", "system": system, "tools": self.tools, "messages": self.history}

    def answer(self, id, text, arguments, output):
        usage = {"input_tokens": 3, "cache_read_input_tokens": self.prompts[-1] - 3, "output_tokens": 12}
        part, delta = {"type": "text", "text": text}, {"type": "text_delta", "text": text}
        start = part | {"text": ""}
        if arguments:
            part = {"type": "tool_use", "id": id, "name": "read", "input": arguments}
            start, delta = (
                part | {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            )
        self.history.append({"role": "assistant", "content": [part]})
        if arguments:
            self.user([{"type": "tool_result", "tool_use_id": id, "content": output}])
        return {"id": id, "content": [part], "usage": usage}, [
            {"type": "message_start", "message": {"id": id, "usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "message_delta", "usage": {"output_tokens": 12, "input_tokens": None}},
        ]


class Responses(Client):
    path = "/v1/responses"

    def tool(self, tool):
        return {"type": "function", **tool}

    def body(self):
        return {"model": "some-1", "instructions": self.system, "tools": self.tools, "input": self.history}

    def answer(self, id, text, arguments, output):
        usage = {
            "input_tokens": self.prompts[-1],
            "output_tokens": 12,
            "input_tokens_details": {"cached_tokens": 9},
        }
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        if arguments:
            item = {
                "type": "function_call",
                "call_id": id,
                "name": "read",
                "arguments": json.dumps(arguments),
            }
        self.history.append(item)
        if arguments:
            self.history.append({"type": "function_call_output", "call_id": id, "output": output})
        return {"id": id, "output": [item], "usage": usage}, [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": id, "output": [], "usage": usage}},
        ]


class Chat(Client):
    path = "/v1/chat/completions"

    def tool(self, tool):
        return {"type": "function", "function": tool}

    def body(self):
        messages = [{"role": "system", "content": self.system}, *self.history]
        return {"model": "some-1", "tools": self.tools, "messages": messages}

    def answer(self, id, text, arguments, output):
        usage = {"prompt_tokens": self.prompts[-1], "completion_tokens": 12}
        message = {"role": "assistant", "content": text}
        if arguments:
            message["tool_calls"] = [
                {"id": id, "function": {"name": "read", "arguments": json.dumps(arguments)}}
            ]
        self.history.append(message)
        if arguments:
            self.history.append({"role": "tool", "tool_call_id": id, "content": output})
        whole = {"id": id, "choices": [{"message": message}], "usage": usage}
        return whole, [{"id": id, "choices": [{"delta": message}]}, {"choices": [], "usage": usage}]
