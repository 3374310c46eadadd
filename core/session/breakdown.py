"""A window in groups, largest first: by category, or by the prompt, command or file that caused each block.

Whichever way it is grouped, the groups add up to the window. What has no such cause goes by category.
"""

import bisect
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple

from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import TOOL_CALLS, TOOL_RESULTS, Block, Category, Prompt
from ctxtop.core.model.subcommands import command_names
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.model.tokens.families import GPT, family_of
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.session.session import Session
from ctxtop.core.session.window import composition_of as composition_of

Sizes = dict[Block, int]

# A total keeps the standing of its parts unless more than this share of it is less well known.
_NEGLIGIBLE = 0.05
# The app groups nearly the same window again at each step through the calls.
_REMEMBERED_BLOCKS = 16_384
_TOOL_TRAFFIC = (TOOL_CALLS, TOOL_RESULTS, Category.IMAGES)
_BY_THE_MODEL = frozenset({Category.ASSISTANT, Category.THINKING, TOOL_CALLS, TOOL_RESULTS})
_OF_NO_PROMPT = frozenset(
    {
        Category.SYSTEM,
        Category.TOOL_DEFINITIONS,
        Category.UNRECORDED_PREFIX,
        Category.SUMMARY,
        Category.UNEXPLAINED,
    }
)


class Grouping(StrEnum):
    CATEGORY = "category"
    PROMPT = "prompt"
    COMMAND = "command"
    FILE = "file"


Cause = Category | Prompt | str
"""A string is the name of a command, a tool or a server, or a file's path."""


class Group(NamedTuple):
    cause: Cause
    tokens: int
    sizes: Sizes
    """A block with several causes, such as one `cat` of two files, is shared equally among them."""

    @property
    def label(self) -> str:
        """The name a person would give it. Safe to show."""
        cause = self.cause
        if isinstance(cause, Category):
            return cause.label
        return prompt_label(cause) if isinstance(cause, Prompt) else one_line(cause, 300)

    @property
    def uses(self) -> list[ToolUse]:
        """The tool calls that its blocks belong to."""
        tools = (block.tool for block in self.sizes if block.tool and block.category in _TOOL_TRAFFIC)
        return list(dict.fromkeys(tools))


def prompt_label(prompt: Prompt) -> str:
    return one_line(prompt.command or prompt.block.name)


def group_window(session: Session, number: int, window: Sizes, by: Grouping) -> list[Group]:
    """Groups the window of call `number`, which may be the call still to be made."""
    if by is Grouping.PROMPT:
        owners = _prompts_of(session, number, window)
        return _grouped(window, lambda block: [owners[block]] if block in owners else [])
    if by is Grouping.CATEGORY:
        return by_category(window)
    return _by_command(window) if by is Grouping.COMMAND else _grouped(window, _files_of)


def by_category(window: Sizes) -> list[Group]:
    return _grouped(window, lambda _: ())


def subgroups(group: Group) -> list[Group]:
    """The level between a group and its blocks, or nothing where it would not divide them."""
    if group.cause is Category.TOOL_DEFINITIONS:
        parts = _grouped(group.sizes, lambda block: [(block.tool and block.tool.server) or "Built in"])
    elif group.cause in (TOOL_CALLS, TOOL_RESULTS) or isinstance(group.cause, Prompt):
        parts = _by_command(group.sizes)
    elif group.cause is Category.INSTRUCTIONS:
        parts = _grouped(group.sizes, lambda block: [block.name])
    else:
        return []
    return parts if len(parts) > 1 else []


def largest_first(sizes: Sizes) -> list[Block]:
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def basis_of(sizes: Sizes, session: Session, model: str) -> Basis:
    """How well the sum of these sizes is known."""
    tokens = Counter[Basis]()
    for block, size in sizes.items():
        tokens[session.ledger.basis(block, model)] += size
    floor = _NEGLIGIBLE * tokens.total()
    if tokens[Basis.ESTIMATED] > floor:
        return Basis.ESTIMATED
    return Basis.COUNTED if tokens[Basis.COUNTED] > floor else Basis.MEASURED


def text_counts(session: Session, blocks: Iterable[Block], model: str) -> Sizes:
    """The exact tokens of each block's text alone, read from disk. Empty for a model that is not OpenAI's.

    Claude's tokenizer would take seconds over a whole window.
    """
    if family_of(model) is not GPT:
        return {}
    whole = (block for block in blocks if block.size and not block.opaque)
    return {block: count_tokens(session.reader.text(block), model).tokens for block in whole}


def answers_earlier_call(block: Block) -> bool:
    """Whether a block is the doing of the call before the one that first carries it."""
    return block.category in _BY_THE_MODEL or block.tool is not None


def _grouped(window: Sizes, causes_of: Callable[[Block], Sequence[Cause]]) -> list[Group]:
    # A category is a string too, and must not meet a command or a file of the same name.
    groups = defaultdict[tuple[bool, Cause], Sizes](dict)
    for block, tokens in window.items():
        causes = causes_of(block)
        if not causes:
            groups[False, block.category][block] = tokens
        for place, cause in enumerate(causes):  # Adding `place` makes the whole shares add up to `tokens`.
            groups[True, cause][block] = (tokens + place) // len(causes)
    found = (Group(cause, sum(sizes.values()), sizes) for (_, cause), sizes in groups.items())
    return sorted(found, key=attrgetter("tokens"), reverse=True)


def _by_command(window: Sizes) -> list[Group]:
    """A shell command goes by its program and subcommand, and any other tool by its name."""
    tools = {block: block.tool for block in window if block.tool and block.category in _TOOL_TRAFFIC}
    names = command_names(tools.values())

    def commands_of(block: Block) -> list[str]:
        if not (tool := tools.get(block)):
            return []
        uses = tool.inner or [tool]
        return _distinct(names.get(use.command) or f"{use.server} {use.short_name}".strip() for use in uses)

    return _grouped(window, commands_of)


@functools.lru_cache(_REMEMBERED_BLOCKS)
def _files_of(block: Block) -> list[str]:
    tool = block.tool
    if tool is None or block.category not in _TOOL_TRAFFIC:
        return []
    # A shell command that writes a file holds its text, but what the command prints is something else.
    written = tool.files_written if block.category is TOOL_CALLS or tool.writes else ()
    return _distinct([*(read.path for read in tool.files_read), *written])


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _prompts_of(session: Session, number: int, window: Sizes) -> dict[Block, Prompt]:
    """The prompt that the agent was answering when each block came in."""
    prompts = session.reader.prompts
    entries = session.ledger.entries
    # What opens a window, such as project memory or the messages that a compaction kept, has no one cause.
    openings = {1, *(compaction.before_call for compaction in session.reader.compactions)}
    owners = {prompt.block: prompt for prompt in prompts if prompt.block in window}
    unplaced = {block for block in window if block.category not in _OF_NO_PROMPT and block not in owners}
    for call in range(min(number, len(entries)), 0, -1):
        if not unplaced:
            break
        for block in unplaced.intersection(entries[call - 1].entered):
            unplaced.remove(block)
            asked_at = call - 1 if answers_earlier_call(block) else call
            place = bisect.bisect_right(prompts, asked_at, key=attrgetter("first_call"))
            if place and call not in openings:
                owners[block] = prompts[place - 1]
    return owners
