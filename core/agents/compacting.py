"""What several agents' compactions have in common."""

from collections import defaultdict

from ctxtop.core.model.records import Block, Category, Step


def summarising_step(covered: Step) -> Step:
    """What a summarising call saw: the window, and a request that the agent does not record."""
    step = covered.next()
    step.blocks.append(Block(Category.INSTRUCTIONS, "Instructions for summarising", opaque=True))
    return step


def with_originals(old: list[Block], copies: list[Block]) -> list[Block]:
    """`copies`, with each swapped for an equal block of `old` while there is one, to show as kept."""
    spare = defaultdict(list)
    for block in reversed(old):
        spare[_likeness(block)].append(block)
    return [equals.pop() if (equals := spare.get(_likeness(block))) else block for block in copies]


def _likeness(block: Block) -> tuple[object, ...]:
    category = Category.USER if block.category is Category.SUMMARY else block.category
    return category, block.shape, block.name, block.tool and block.tool.subject
