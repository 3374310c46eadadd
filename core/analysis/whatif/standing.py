"""What servers, tools, skills and memory files cost by being in every prompt, and which of them were used."""

import re
from collections import defaultdict
from typing import Literal

from msgspec import Struct

from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.tools.rent import name_tokens, server_name, tools_used
from ctxtop.core.model.records import Category
from ctxtop.core.model.tools import ToolKind, ToolUse
from ctxtop.core.session.session import Session

Subject = tuple[Literal["server", "tools", "skills", "memory"], str]

# Besides having a tool for it, a skill is used by naming it in a prompt or by reading its file.
_NAMED_SKILL = re.compile(r"(?<!\S)[/$]([\w:-]+)")
_SKILL_FILE = re.compile(r"(?<![\w.-])([\w.-]++)[/\\]++SKILL\.md")


class StandingCost(Struct):
    usd: float = 0
    token_calls: float = 0
    calls: int = 0
    """The calls that carried any of it."""

    def add(self, usd: float, token_calls: float, calls: int) -> None:
        self.usd += usd
        self.token_calls += token_calls
        self.calls += calls


def standing_costs(session: Session, carrying: Carrying) -> dict[Subject, StandingCost]:
    """The cost of everything that the transcript shows to be on offer, used or not."""
    costs: dict[Subject, StandingCost] = defaultdict(StandingCost)
    calls = carrying.number
    for block, carried in carrying.blocks.items():
        if origin := block.provenance:
            weights = origin.sizes or (1,) * len(origin.names)
            whole = max(sum(weights), block.size if origin.sizes else 1)
            for name, weight in zip(origin.names, weights, strict=False):
                share = weight / whole
                costs[origin.kind, name].add(
                    carried.dollars * share, carried.token_calls * share, carried.calls
                )
        elif block.tool and block.category is Category.TOOL_DEFINITIONS:
            costs[_subject_of(block.tool)].add(carried.dollars, carried.token_calls, carried.calls)
    for name, tool in session.reader.deferred_tools.items():
        if tool.server:
            tokens = name_tokens(name, session.model)
            costs["server", tool.server].add(carrying.prefix_cost(tokens), tokens * calls, calls)
    for cost in costs.values():
        cost.calls = min(cost.calls, calls)  # A server's tools are carried by the same calls.
    return costs


def subjects_used(session: Session) -> set[Subject]:
    """The servers, tools and skills that a session called, as `usage_key` gives them."""
    used: set[Subject] = set()
    prompts = (prompt.command or prompt.block.name for prompt in session.reader.prompts)
    skills = [name for prompt in prompts for name in _NAMED_SKILL.findall(prompt)]
    for entry in session.ledger.entries:
        for block in entry.call.reply:
            for tool in tools_used(block.tool) if block.tool else ():
                used.add(_subject_of(tool))
                if tool.kind is ToolKind.SKILL:
                    skills.append(tool.subject)
                elif "SKILL.md" in (named := tool.command or tool.subject):
                    skills += _SKILL_FILE.findall(named)
    return used | {usage_key(("skills", name)) for name in skills}


def usage_key(subject: Subject) -> Subject:
    """A skill is listed with its plugin's name before it, and may be called without."""
    kind, name = subject
    return (kind, name.rpartition(":")[2].lower()) if kind == "skills" else subject


def _subject_of(tool: ToolUse) -> Subject:
    server = server_name(tool)
    return ("server", server) if server else ("tools", tool.name)
