"""Which attachments Claude Code sends, and where their text is in versions that do not render them."""

import re
from typing import Any

from ctxtop.core.agents.reading.content import listed_skills
from ctxtop.core.model.records import Pointer, Provenance

_TEXT_AT: dict[str, Pointer] = {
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
_REWORDED = frozenset(
    {"file", "invoked_skills", "plan_mode", "plan_mode_exit", "auto_mode", "task_reminder", "todo_reminder"}
)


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
            # Named as in their tools' names.
            return Provenance(
                "server", tuple(re.sub(r"[^\w-]", "_", name) for name in attachment.get("addedNames", ()))
            )
    return None


def payload_of(attachment: dict[str, Any]) -> tuple[Any, Pointer]:
    """The sent value and the way to it; None if the attachment has no text to send."""
    kind = attachment.get("type", "")
    if kind not in _TEXT_AT or (kind == "hook_success" and attachment.get("hookEvent") != "SessionStart"):
        return None, ()
    value: Any = attachment
    for key in _TEXT_AT[kind]:
        value = value.get(key) if isinstance(value, dict) else None
    return value, ("attachment", *_TEXT_AT[kind])


def is_reworded(attachment: dict[str, Any]) -> bool:
    return attachment.get("type") in _REWORDED
