"""What servers, tools, skills and memory files cost by being in every prompt, and which of them were used."""

import functools
import re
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
_SKILL_FILE = re.compile(r"([\w.-]+)[/\\]+SKILL\.md")

_name_tokens = functools.lru_cache(4096)(name_tokens)


class StandingCost(Struct):
    usd: float = 0
    token_calls: float = 0
    calls: int = 0
    """The calls that carried any of it."""


def standing_costs(session: Session, carrying: Carrying) -> dict[Subject, StandingCost]:
    """The cost of everything that the transcript shows to be on offer, used or not."""
    costs: dict[Subject, StandingCost] = {}

    def add(subject: Subject, usd: float, token_calls: float, calls: int) -> None:
        cost = costs.get(subject) or costs.setdefault(subject, StandingCost())
        cost.usd += usd
        cost.token_calls += token_calls
        cost.calls = min(carrying.number, cost.calls + calls)

    for block, carried in carrying.blocks.items():
        if origin := block.provenance:
            weights = origin.sizes or (1,) * len(origin.names)
            whole = max(sum(weights), block.size if origin.sizes else 1)
            for name, weight in zip(origin.names, weights, strict=False):
                share = weight / whole
                add((origin.kind, name), carried.dollars * share, carried.token_calls * share, carried.calls)
        elif block.tool and block.category is Category.TOOL_DEFINITIONS:
            add(_subject_of(block.tool), carried.dollars, carried.token_calls, carried.calls)
    model, calls = session.model, carrying.number
    for name, tool in session.reader.deferred_tools.items():
        if tool.server:
            tokens = _name_tokens(name, model)
            add(("server", tool.server), carrying.prefix_cost(tokens), tokens * calls, calls)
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
