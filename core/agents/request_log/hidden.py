"""Text that a provider adds to a prompt and that no request shows."""

from typing import Any

from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.families import family_of

_HOSTED = ("web_search", "web_fetch", "image_generation", "code_execution", "code_interpreter", "file_search")
_LONGEST_HOSTED_DEFINITION = 300
# Anthropic's price list gives the size of the system prompt that enables tools; it varies a little by model.
_CLAUDE_TOOL_USE_TOKENS = 346


def is_hosted(definition: Block) -> bool:
    """Whether the provider runs the tool. Its definition is then a name and a few settings."""
    tool = definition.tool
    return tool is not None and tool.name.startswith(_HOSTED) and definition.size < _LONGEST_HOSTED_DEFINITION


class HiddenText:
    """The blocks for such text, which stay the same from call to call."""

    def __init__(self) -> None:
        self._tool_use = Block(
            Category.UNRECORDED_PREFIX,
            "The provider's instructions for tool use",
            usual_tokens=_CLAUDE_TOOL_USE_TOKENS,
        )
        self._hosted: dict[frozenset[Block], Block] = {}

    def for_tools(self, prefix: list[Block], model: str) -> list[Block]:
        tools = [block for block in prefix if block.tool]
        blocks = [self._tool_use] if tools and family_of(model).ctok_version else []
        # No provider publishes what it tells the model about the tools that it runs, so usage must size that.
        if hosted := frozenset(filter(is_hosted, tools)):
            name = "The provider's instructions for the tools that it runs"
            unseen = Block(Category.UNRECORDED_PREFIX, name, opaque=True)
            blocks.append(self._hosted.setdefault(hosted, unseen))
        return blocks


def found_by_provider(items: list[dict[str, Any]], said: list[Block]) -> Block | None:
    """A provider that searches in mid-response bills what it found to the same call's prompt."""
    searched = any(item.get("type") in ("web_search_call", "file_search_call") for item in items)
    for block in said:
        if block.category is (Category.TOOL_CALLS if searched else Category.TOOL_RESULTS):
            return Block(Category.TOOL_RESULTS, "(kept by the provider)", tool=block.tool, opaque=True)
    return None
