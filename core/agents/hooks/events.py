"""What an agent tells its hook, in terms that are the same for every agent.

The hook runs after each tool call, so this module and each agent's `hook.py` import nothing that Python
has not loaded at start-up. That is why these are plain classes.
"""

import os

SERVER = "ctxtop"
"""The name under which every agent knows ctxtop's MCP server."""
DEFAULT_AGENT = "claude-code"
"""The agent that a bare `ctxtop hook` serves."""

# What an event asks of the hook.
TOOL_RESULT = "tool_result"
OWN_TOOL_CALL = "own_tool_call"
BEFORE_COMPACTION = "before_compaction"
AFTER_COMPACTION = "after_compaction"
AT_PROMPT = "at_prompt"
"""The agent waits for the person, or the person has given ctxtop a command there."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ctxtop.core.agents.hooks.at_prompt import PromptReply, PromptState


class ToolOutput:
    """A successful result that the agent is about to send to its model."""

    def __init__(
        self,
        text: str,
        *,
        tool: str,
        file: str = "",
        command: str = "",
        arguments: str = "",
        whole_in: str = "",
        sent_characters: int | None = None,
    ) -> None:
        self.text = text
        self.tool = tool
        self.file = file
        """The file, if this is a read of a whole one."""
        self.command = command
        """The command line, if this is a shell's output."""
        self.arguments = arguments
        """For any other tool, the values of its arguments, separated by spaces."""
        self.whole_in = whole_in
        """The file that has all of the text, if the agent cut `text` short."""
        self.sent_characters = len(text) if sent_characters is None else sent_characters
        """How much of `text` the agent would send if the hook did nothing."""


class HookEvent:
    """One event. Each agent's `hook.py` has a subclass, which it also names `EVENT`."""

    def __init__(self, fields: "dict[str, Any]") -> None:
        self.fields = fields
        self.kind = ""
        """One of the constants above, or empty for an event that asks nothing."""
        self.session: str = fields.get("session_id") or ""
        """Whose window the event is about. For a sub-agent, `SESSION/SUB-AGENT`."""
        self.transcript: str = os.path.expanduser(fields.get("transcript_path") or "")
        self.cwd: str = fields.get("cwd") or os.getcwd()
        self.first_folder = ""
        """Where the session started, if the agent says so."""
        self.call_id: str = fields.get("tool_use_id") or ""
        self.instruction: str = fields.get("custom_instructions") or ""
        """What the person typed to steer a compaction."""
        self.model = ""
        self.window_tokens = 0
        """The model's limit, if the agent states it."""

    def output(self) -> ToolOutput | None:
        """The result, if it is text that the hook can replace. None for a read of part of a file."""
        return None

    def replacing(self, text: str) -> str:
        """The answer that makes the agent send `text` in place of `output`."""
        return text

    def informing(self, text: str) -> str:
        """The answer that adds `text` to the summarising request, or to the request after a compaction."""
        return text

    def prompt_state(self) -> "PromptState":
        """What an `AT_PROMPT` event says. By default it comes from one of ctxtop's own scripts."""
        from ctxtop.core.agents.hooks.at_prompt import state_from_script

        return state_from_script(self.fields)

    def showing(self, reply: "PromptReply") -> str:
        """The answer to an `AT_PROMPT` event."""
        from ctxtop.core.agents.hooks.at_prompt import reply_to_script

        return reply_to_script(reply)


def read_event(agent: str, data: bytes) -> HookEvent:
    """Parse what the named agent sent. Raises `ValueError` if it is not a JSON object."""
    fields = _parse(data)
    if not isinstance(fields, dict):
        raise ValueError("the event is not a JSON object")
    module = __import__(f"ctxtop.core.agents.{agent.replace('-', '_')}.hook", fromlist=["EVENT"])
    event: HookEvent = module.EVENT(fields)
    return event


class _ScannerOptions:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


def _parse(data: bytes) -> object:
    """Use the scanner behind `json` directly: importing `json` nearly doubles the time of a passing call."""
    try:
        from _json import make_scanner

        return make_scanner(_ScannerOptions())(data.decode(), 0)[0]  # type: ignore[arg-type]
    except Exception:
        import json

        return json.loads(data)
