"""Which attachments Claude Code sends, and where their text is in versions that do not render them."""

import re
from typing import Any

from ctxtop.core.agents.json_values import at
from ctxtop.core.agents.reading.content import listed_skills
from ctxtop.core.model.records import Block, Category, Pointer, Provenance

_TEXT_AT: dict[str, tuple[str, ...]] = {
    "agent_listing_delta": ("addedLines",),
    "compact_file_reference": ("filename",),
    "deferred_tools_delta": ("addedLines",),
    "diagnostics": ("files",),
    "edited_text_file": ("snippet",),
    "file": ("content", "file", "content"),
    "hook_additional_context": ("content",),
    "hook_success": ("content",),
    "invoked_skills": ("skills",),
    "mcp_instructions_delta": ("addedBlocks",),
    "nested_memory": ("content", "content"),
    "plan_file_reference": ("planContent",),
    "queued_command": ("prompt",),
    "selected_lines_in_ide": ("content",),
    "skill_listing": ("content",),
}
_NAMES = {
    "agent_listing_delta": "Sub-agent types",
    "deferred_tools_delta": "Names of deferred tools",
    "hook_additional_context": "Hook context",
    "hook_success": "Hook output",
    "instructions": "Project memory",
    "mcp_instructions_delta": "MCP server instructions",
    "nested_memory": "Memory",
    "skill_listing": "Skill list",
}
# These are sent with wording, line numbers or a selection that their records lack.
REWORDED = frozenset(
    {"file", "invoked_skills", "plan_mode", "plan_mode_exit", "auto_mode", "task_reminder", "todo_reminder"}
)
MOST_WORDING_TOKENS = 2000
"""Of 580 real reminders, 99% were under 700 tokens. Plan mode's instructions are the longest."""
FIRST_RECORDING_VERSION = (2, 1, 100)
"""No public transcript up to 2.1.81 has an attachment record, and every one from 2.1.101 has."""
# A compaction attaches up to 5 files of 5,000 tokens and 25,000 of skills, and a mention up to 25,000 a file.
_MOST_REATTACHED_TOKENS = 50_000
_MOST_MENTIONED_TOKENS = 25_000
_MENTION = r"(?<!\S)@[\w.~/-]*[./][\w/-]"


def reattached() -> Block:
    """What an older version sends after a compaction's summary."""
    return _presumed("Files, skills and plans attached again (not recorded)", _MOST_REATTACHED_TOKENS)


def mentioned_files(text: str) -> list[Block]:
    """What an older version sends with a prompt or a command that has `@path` in it."""
    count = len(re.findall(_MENTION, text)) if "@" in text else 0
    if not count:
        return []
    return [_presumed("Files mentioned with @ (not recorded)", count * _MOST_MENTIONED_TOKENS)]


def _presumed(name: str, most_tokens: int) -> Block:
    return Block(Category.INSTRUCTIONS, name, opaque=True, most_tokens=most_tokens, is_presumed=True)


def name_of(attachment: dict[str, Any]) -> str:
    kind = str(attachment.get("type", "attachment"))
    file = attachment.get("displayPath") or attachment.get("filename") or attachment.get("path") or ""
    return f"{_NAMES.get(kind) or kind.replace('_', ' ').capitalize()} {file}"


def provenance_of(attachment: dict[str, Any]) -> Provenance | None:
    match attachment.get("type"):
        case "nested_memory":
            return Provenance("memory", (str(attachment.get("path")),))
        case "instructions":
            return Provenance("memory", tuple(str(file.get("path")) for file in attachment.get("files", ())))
        case "skill_listing":
            return listed_skills(str(attachment.get("content")))
        case "mcp_instructions_delta":
            names = attachment.get("addedNames", ())  # They are spelt as in their tools' names.
            return Provenance("server", tuple(re.sub(r"[^\w-]", "_", name) for name in names))
    return None


def payload_of(attachment: dict[str, Any]) -> tuple[Any, Pointer]:
    """The sent value and the way to it; None if the attachment has no text to send."""
    kind = attachment.get("type", "")
    if kind not in _TEXT_AT or (kind == "hook_success" and attachment.get("hookEvent") != "SessionStart"):
        return None, ()
    return at(attachment, *_TEXT_AT[kind]), ("attachment", *_TEXT_AT[kind])
