"""What Claude Code's records say of calls, prompts and the prefix. Their order is `reader`'s job."""

import os
import re
from typing import Any

from ctxtop.core.agents.claude_code import attachments
from ctxtop.core.agents.claude_code.messages import ClaudeCodeContentReader
from ctxtop.core.agents.claude_code.schema import ClaudeMessage, ClaudePart, ClaudeRecord
from ctxtop.core.agents.setup import release_of
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import USER, Block, Call, Pointer, Step, Usage

# A command that the model is to carry out opens with `<command-message>` instead.
_NOT_FOR_THE_MODEL = ("<command-name>", "<bash-", "[Request interrupted")
RESUME_HOOK = "SessionStart:resume"
_EVENT = r"<[a-z-]+-(?:event|notification|reminder)>"
_COMMAND_PARTS = r"(?s)<command-(?:name|args)>(.*?)</command-"
_UUID_LENGTH = 36
_PEOPLE = ("human", "channel")
_SHOWN_WINDOW = r"(?si)Context Usage.*?/ ?(\d{1,4}(?:\.\d+)?)([km]) (?:tokens|\()"
_SHOWN_MODEL = r"## Context Usage\s+\*\*Model:\*\* ([^\s\[]+)"


class ClaudeCodeFactReader(ClaudeCodeContentReader):
    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._file_id = location.path.stem
        self._is_subagent_file: bool | None = None
        self._inheriting = ""
        """While a parent's file is being read: the last record to take from it."""
        self._window_model: str | None = None
        """The model that `window_tokens` was shown for. None until a call follows `/context`."""
        self._last_command: tuple[Block, str, str] | None = None
        """A local command with arguments since the last call: its block, its time and how it was typed."""
        self._has_request_shapes = False
        self._awaiting_tools: int | None = None

    def _start_call(self, record: ClaudeRecord, message: ClaudeMessage, usage: Usage, saw: Step) -> Call:
        if self._window_model not in (None, message.model):  # The size that was shown is another model's.
            self.window_tokens = 0
        self.model = message.model or ""
        self._window_model = self.model
        version = record.version or ""
        setup = self.setup
        effort = record.effort if isinstance(record.effort, str) else ""
        fast = message.usage is not None and message.usage.speed == "fast"
        if setup.version != version or setup.effort != effort or setup.fast != fast:
            self._resumed |= bool(self.calls) and setup.version != version
            self._change_setup(version=version, effort=effort, fast=fast)
        if self._last_command and not self._after_prompt:  # It has set the agent to work, as `/goal` does.
            block, timestamp, command = self._last_command
            block.name = command
            self._prompt(block, timestamp, inherited=self._is_inherited(record), command=command)
        self._last_command = None
        call = self._call(usage, record.timestamp or "", saw, [], self._is_inherited(record))
        match message.diagnostics:
            case {"cache_miss_reason": {"type": str(reason)}} if reason.endswith("_changed"):
                call.miss_reason = reason.removesuffix("_changed")
        return call

    def _is_inherited(self, record: ClaudeRecord) -> bool:
        if self._inheriting or record.forked_from:
            return True
        if record.request_session_id:
            return record.request_session_id != record.session_id
        # Old versions resumed by copying a session into a new file, under its old id.
        path = self.location.path
        if (
            self._is_subagent_file
            or record.session_id in (None, self._file_id)
            or len(self._file_id) != _UUID_LENGTH
        ):
            return False
        return os.path.isfile(os.path.join(path.parent, f"{record.session_id}.jsonl"))

    def _unrecorded_attachments(self, record: ClaudeRecord, content: str | list[ClaudePart]) -> list[Block]:
        if release_of(record.version or "") >= attachments.FIRST_RECORDING_VERSION:
            return []
        if record.is_compact_summary:
            return [attachments.reattached()]
        return attachments.mentioned_files(text_in(content))

    def _note_prompt(
        self, record: ClaudeRecord, content: str | list[ClaudePart], blocks: list[Block]
    ) -> None:
        """Tell what the person typed for the model from command echoes, interruptions and notices."""
        timestamp = record.timestamp or ""
        typed = next((block for block in blocks if block.category is USER), None)
        if typed is None or _is_from_a_program(record, text_in(content)):
            if blocks and blocks[0].name.startswith("Local command"):
                self._turn_ends_at(timestamp)
            elif blocks and not blocks[0].tool:
                self._turn_starts_at(timestamp)
        elif typed.name.startswith(_NOT_FOR_THE_MODEL):
            self.last_input = timestamp
            command = _typed_command(text_in(content))
            if " " in command and not command.startswith("/compact"):
                self._last_command = typed, timestamp, command
            self._resumed |= typed.name.startswith("<command-name>/exit")
            self._turn_ends_at(timestamp)
        else:
            command = _typed_command(text_in(content)) if typed.name.startswith("<command-message>") else ""
            typed.name = command or typed.name
            if record.permission_mode and record.permission_mode != self.setup.mode:
                self._change_setup(mode=record.permission_mode)
            self._prompt(typed, timestamp, inherited=self._is_inherited(record), command=command)

    def _user_text(self, record: ClaudeRecord, text: str, pointer: Pointer) -> Block:
        is_output = text.startswith(("<local-command-stdout>", "## Context Usage"))
        if is_output and not record.context_usage and (shown := re.search(_SHOWN_WINDOW, text[:2000])):
            self._window_model = None
            self.window_tokens = round(float(shown[1]) * (1e3 if shown[2] in "kK" else 1e6))
        if is_output and (named := re.match(_SHOWN_MODEL, text)):
            self.model = named[1]
        return super()._user_text(record, text, pointer)

    def _note_attachment(self, attachment: dict[str, Any]) -> None:
        match attachment.get("type"):
            case "hook_success" if attachment.get("hookName") == RESUME_HOOK:
                self._resumed = True
            case "prompt_snapshot" if not self._has_request_shapes:
                self._take_snapshot(attachment)
            case "model":
                is_large = str(attachment.get("identity", {}).get("modelId")).endswith("[1m]")
                self.model_window_tokens = 1_000_000 if is_large else 0
            case "deferred_tools_record":
                for index, entry in enumerate(attachment.get("entries", ())):
                    if (block := self._unread_definitions.pop(entry["name"], None)) and not self.tip.seen:
                        read = self._block(block.category, entry, ("attachment", "entries", index))
                        block.shape = read.shape
                        block.address = read.address
                        block.pointer = read.pointer
                        block.opaque = False

    def _take_shape(self, shape: dict[str, Any]) -> None:
        self._has_request_shapes = self._renders_attachments = True
        parts = enumerate(shape.get("system") or ())
        system = [self._system_text(part, ("shape", "system", index)) for index, part in parts]
        tools = [
            self._definition(tool, ("shape", "tools", index), str(tool.get("name")))
            for index, tool in enumerate(shape.get("tools") or ())
            if not tool.get("defer_loading")
        ]
        self._set_prefix(system + tools, complete=True)

    def _take_snapshot(self, snapshot: dict[str, Any]) -> None:
        """A snapshot is written twice, and the copy that has the tools comes after the first response."""
        self._renders_attachments = True
        parts = enumerate(snapshot.get("systemPrompt") or ())
        system = [self._system_text(part, ("attachment", "systemPrompt", index)) for index, part in parts]
        if "tools" not in snapshot:
            known = [block for block in self.prefix.blocks if block.tool]
            self._set_prefix(system + known, self.prefix.complete)
            self._awaiting_tools = len(self.calls)
            return
        tools = [
            self._definition(tool["schema"], ("attachment", "tools", index, "schema"), str(tool["name"]))
            for index, tool in enumerate(snapshot["tools"])
            if not tool["schema"].get("defer_loading")
        ]
        self._set_prefix(system + tools, complete=True)
        if self._awaiting_tools is not None:
            for call in self.calls[self._awaiting_tools :]:
                self.amendments += call.prefix is not self.prefix
                call.prefix = self.prefix
            self._awaiting_tools = None


def _is_from_a_program(record: ClaudeRecord, text: str) -> bool:
    """An app that drives Claude Code sends its events as user text, each in a tag such as `<build-event>`."""
    if re.match(_EVENT, text) and text.rstrip().endswith(">"):
        return True
    return isinstance(record.origin, dict) and record.origin.get("kind") not in _PEOPLE


def text_in(content: str | list[ClaudePart]) -> str:
    return content if isinstance(content, str) else "\n".join(part.text or "" for part in content)


def _typed_command(markup: str) -> str:
    """A slash command with its arguments."""
    return " ".join(re.findall(_COMMAND_PARTS, markup)).strip()
