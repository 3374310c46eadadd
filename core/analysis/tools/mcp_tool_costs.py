"""What an MCP server's tools would cost."""

from msgspec import Struct

from ctxtop.core.agents.reading.content import text_of
from ctxtop.core.analysis.costs.carrying import Carrying
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.analysis.tools.rent import break_even_tokens, name_tokens, result_lifetime
from ctxtop.core.analysis.tools.tool_list import ToolList
from ctxtop.core.base.document import Document
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.model.tokens.families import family_of
from ctxtop.core.session.session import Session

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


class OfferedTool(Struct, frozen=True):
    name: str
    server: str
    definition_tokens: int
    name_tokens: int
    """What it costs an agent that defers it."""
    deferred: bool = False
    calls: int = 0


class ServerTools(Document):
    server: str
    tokenizer: str
    basis: Basis
    tools: list[OfferedTool]
    definition_tokens: int
    instruction_tokens: int
    model_calls: int | None
    """This and the rest are for a session, had it carried the definitions."""
    rent_tokens: int | None
    rent_usd: float | None
    break_even_tokens: int | None


def measure(listed: ToolList, model: str, session: Session | None, prices: PriceList) -> ServerTools:
    """For `model`, else for the session's, else by o200k."""
    model = model or (session.model if session else "")
    counter = model or "gpt"
    tools = []
    basis = Basis.COUNTED
    for tool in listed.tools:
        name = str(tool["name"])
        schema = next((tool[key] for key in _SCHEMA_KEYS if key in tool), None)
        # Agents send the model only these three fields.
        sent = {"name": name, "description": tool.get("description") or "", "input_schema": schema}
        tokens, basis = count_tokens(text_of(sent), counter)
        tools.append(
            OfferedTool(name, listed.server, tokens, name_tokens(f"mcp__{listed.server}__{name}", counter))
        )
    size = sum(tool.definition_tokens for tool in tools)
    calls = len(session.ledger.entries) if session else 0
    carrying = Carrying(session.ledger, calls, prices) if session and calls else None
    return ServerTools(
        server=listed.server,
        tokenizer=family_of(model).name if model else "o200k",
        basis=basis,
        tools=sorted(tools, key=lambda tool: tool.definition_tokens, reverse=True),
        definition_tokens=size,
        instruction_tokens=count_tokens(listed.instructions, counter).tokens if listed.instructions else 0,
        model_calls=calls or None,
        rent_tokens=size * calls if calls else None,
        rent_usd=carrying.prefix_cost(size) if carrying and carrying.priced else None,
        break_even_tokens=break_even_tokens(size * calls, 1, result_lifetime(carrying)) if carrying else None,
    )
