"""What Anthropic takes out of a request before the model sees it. The client goes on sending it all."""

from msgspec import Struct

from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tools import ToolUse

_CLEAR_TOOLS = "clear_tool_uses"
_CLEAR_THINKING = "clear_thinking"


class ContextEdit(Struct, gc=False):
    """A rule in a request or, in a response, what that rule did."""

    type: str = ""
    exclude_tools: list[str] | None = None
    clear_tool_inputs: bool | list[str] | None = None
    cleared_tool_uses: int = 0
    cleared_thinking_turns: int = 0


class ProviderEdits:
    def __init__(self) -> None:
        self.summaries: set[Block] = set()
        """Those that the provider wrote, in `compaction` blocks."""
        self._notes: dict[Block, Block] = {}

    def from_last_summary(self, blocks: list[Block]) -> list[Block]:
        """The provider ignores all that comes before its latest summary."""
        if not self.summaries:
            return blocks
        start = max((index for index, block in enumerate(blocks) if block in self.summaries), default=0)
        return blocks[start:]

    def applied(self, blocks: list[Block], rules: list[ContextEdit], edits: list[ContextEdit]) -> list[Block]:
        """A request's blocks after the edits that its response lists, which clear the oldest first."""
        for edit in edits:
            if edit.type.startswith(_CLEAR_THINKING):
                blocks = _without_thinking(blocks, edit.cleared_thinking_turns)
            elif edit.type.startswith(_CLEAR_TOOLS):
                rule = next((rule for rule in rules if rule.type == edit.type), edit)
                blocks = self._without_tool_uses(blocks, rule, edit.cleared_tool_uses)
        return blocks

    def _without_tool_uses(self, blocks: list[Block], rule: ContextEdit, count: int) -> list[Block]:
        calls = (block.tool for block in blocks if block.tool and block.category is Category.TOOL_CALLS)
        cleared = [tool for tool in calls if tool.name not in (rule.exclude_tools or ())][: max(count, 0)]
        results = {tool.id for tool in cleared}
        inputs = {tool.id for tool in cleared if _clears_input(rule, tool)}
        kept = []
        for block in blocks:
            is_call = block.category is Category.TOOL_CALLS
            if not block.tool or block.tool.id not in (inputs if is_call else results):
                kept.append(block)
            elif block.category is not Category.IMAGES:
                note = Block(block.category, "(cleared)", tool=block.tool)
                kept.append(self._notes.setdefault(block, note))
        return kept


def _clears_input(rule: ContextEdit, tool: ToolUse) -> bool:
    chosen = rule.clear_tool_inputs
    return tool.name in chosen if isinstance(chosen, list) else bool(chosen)


def _without_thinking(blocks: list[Block], turns: int) -> list[Block]:
    """A turn is all that the model does between two of the person's messages."""
    kept = []
    has_thought = False
    for block in blocks:
        if block.category is Category.USER and has_thought:
            turns = turns - 1
            has_thought = False
        if block.category is Category.THINKING and turns > 0:
            has_thought = True
        else:
            kept.append(block)
    return kept
