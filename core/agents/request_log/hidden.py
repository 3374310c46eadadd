"""Text that a provider adds to a prompt and that no request shows."""

from typing import Any

from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.families import GPT, family_of

_HOSTED = ("web_search", "web_fetch", "image_generation", "code_execution", "code_interpreter", "file_search")
# A Codex warm-up request with these two tools and no messages was billed 2,340 tokens more than it held.
# How that divides is not known. The ledger lets these sizes move freely.
_OPENAI_TOKENS = {"web_search": 1170, "image_generation": 1170}
# Anthropic's price list gives the size of the system prompt that enables tools; it varies a little by model.
_CLAUDE_TOOL_USE_TOKENS = 346


def is_hosted(definition: Block) -> bool:
    """Whether the provider runs the tool. Its definition is then a name and a few settings."""
    return definition.tool is not None and definition.tool.name.startswith(_HOSTED) and definition.size < 300


class HiddenText:
    def __init__(self) -> None:
        self._blocks: dict[str, Block] = {}

    def for_tools(self, prefix: list[Block], model: str) -> list[Block]:
        family, tools = family_of(model), [block for block in prefix if block.tool]
        sizes = {}
        if family is GPT:
            names = (block.tool.name for block in tools if block.tool and is_hosted(block))
            sizes = {name: _OPENAI_TOKENS[name] for name in names if name in _OPENAI_TOKENS}
        elif family.ctok_version and tools:
            sizes = {"tool use": _CLAUDE_TOOL_USE_TOKENS}
        for name, tokens in sizes.items():
            if name not in self._blocks:
                label = f"The provider's instructions for {name}"
                self._blocks[name] = Block(Category.UNRECORDED_PREFIX, label, usual_tokens=tokens)
        return [self._blocks[name] for name in sizes]


def found_by_provider(items: list[dict[str, Any]], said: list[Block]) -> Block | None:
    """A provider that searches in mid-response bills what it found to the same call's prompt."""
    searched = any(item.get("type") in ("web_search_call", "file_search_call") for item in items)
    for block in said:
        if block.category is (Category.TOOL_CALLS if searched else Category.TOOL_RESULTS):
            return Block(Category.TOOL_RESULTS, "(kept by the provider)", tool=block.tool, opaque=True)
    return None
