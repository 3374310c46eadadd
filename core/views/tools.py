"""What tools cost: in one session, across many, and for a server that is not installed yet."""

from msgspec import Struct

from ctxtop.core.analysis.prices.money import money, total
from ctxtop.core.analysis.tools.mcp_tool_costs import Offer
from ctxtop.core.analysis.tools.rent import Rent, State, ToolRent
from ctxtop.core.analysis.tools.survey import Survey, Use
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.views.document import Document
from ctxtop.core.views.layout import Section, table


class ToolRow(Struct):
    """One tool, or all the tools of one server."""

    name: str
    server: str | None
    definition_tokens: int | None
    deferred: bool
    calls: int


class SessionToolRow(ToolRow):
    state: State
    basis: Basis
    result_tokens: int
    rent_tokens: int
    rent_usd: float | None
    break_even_tokens: int | None


class SurveyToolRow(ToolRow):
    sessions_offered: int
    sessions_never_called: int
    never_called_share: float | None
    result_tokens: int
    rent_tokens: int
    rent_usd: float | None


class ServerToolRow(ToolRow):
    name_tokens: int


class SessionTools(Document):
    tools: list[SessionToolRow]
    servers: list[SessionToolRow]
    model_calls: int
    unrecorded_tokens: int
    cost_usd: float | None


class SurveyTools(Document):
    sessions: int
    tools: list[SurveyToolRow]
    servers: list[SurveyToolRow]
    skipped: list[str]


class ServerTools(Document):
    server: str
    tokenizer: str
    basis: Basis
    tools: list[ServerToolRow]
    definition_tokens: int
    instruction_tokens: int
    model_calls: int | None
    rent_tokens: int | None
    rent_usd: float | None
    break_even_tokens: int | None


def rent_sections(rent: ToolRent) -> list[Section]:
    sized = [tool for tool in rent.tools if tool.definition_tokens]
    idle = [tool for tool in sized if not tool.calls]
    lines = []
    if sized:
        dollars = total(tool.rent_usd for tool in sized)
        share = f", {money(dollars)} of the session's {money(rent.cost_usd)}" if dollars is not None else ""
        lines.append(
            f"{plural(len(sized), 'tool')} at {_per_call(sized)} tokens a call."
            f" Over {plural(rent.model_calls, 'call')} that is a rent of"
            f" {short_count(sum(tool.rent_tokens for tool in sized))} tokens{share}."
        )
    if idle:
        lines.append(f"Never called: {len(idle):,} of them, at {_per_call(idle)} tokens a call.")
    if rent.unrecorded_tokens:
        lines.append(
            f"{short_count(rent.unrecorded_tokens)} tokens on every call are a system prompt and"
            " definitions that the agent did not record. To measure an MCP server, use"
            " `ctxtop tools --server COMMAND`."
        )
    note = "Must save: the output that each use has to keep out of the window to pay the tool's rent."
    return [
        table(
            "Servers",
            ("Server", *_HEADINGS),
            ((one_line(s.name, 40), *_cells(s)) for s in rent.servers),
            *lines,
        ),
        table(
            "Tools",
            ("Tool", *_HEADINGS, "Server"),
            ((tool.short_name, *_cells(tool), one_line(tool.server or "", 40)) for tool in rent.tools),
            *(() if rent.tools else ("No tool was recorded or called.",)),
            notes=[note] if sized else [],
            subjects=(tool.definition for tool in rent.tools),
        ),
    ]


_HEADINGS = (">Definition", "State", ">Calls", ">Results", ">Rent", ">Cost", ">Must save")


def _cells(rent: Rent) -> tuple[str, ...]:
    return (
        f"{rent.basis.mark}{rent.definition_tokens:,}" if rent.definition_tokens else "?",
        rent.state.removeprefix("loaded "),
        f"{rent.calls:,}" if rent.calls else "never",
        *(short_count(tokens) if tokens else "-" for tokens in (rent.result_tokens, rent.rent_tokens)),
        money(rent.rent_usd),
        short_count(rent.break_even_tokens) if rent.break_even_tokens else "-",
    )


def _per_call(tools: list[Rent]) -> str:
    largest = max(tools, key=lambda tool: tool.definition_tokens or 0)
    return f"{largest.basis.mark}{sum(tool.definition_tokens or 0 for tool in tools):,}"


def survey_sections(survey: Survey) -> list[Section]:
    headings = (">Definition", ">Offered in", ">Never called", ">Calls", ">Results", ">Rent", ">Cost")
    lines = [
        f"Over {plural(survey.sessions, 'session')}. A tool counts as offered where the transcript says so."
    ]
    if survey.skipped:
        lines.append(f"{len(survey.skipped):,} left out, such as {one_line(survey.skipped[0], 300)}")
    servers = ((one_line(use.name, 40), *_use_cells(use)) for use in survey.servers)
    tools = (
        (one_line(u.name.rpartition("__")[2], 40), *_use_cells(u), one_line(u.server or "", 40))
        for u in survey.tools
    )
    return [
        table("Servers", ("Server", *headings), servers, *lines),
        table("Tools", ("Tool", *headings, "Server"), tools),
    ]


def _use_cells(use: Use) -> tuple[str, ...]:
    share = use.never_called_share
    return (
        f"~{use.definition_tokens:,}" if use.definition_tokens else "?",
        f"{use.sessions_offered:,}" if use.sessions_offered else "?",
        "?" if share is None else f"{share:.0%}",
        f"{use.calls:,}",
        *(short_count(tokens) if tokens else "-" for tokens in (use.result_tokens, use.rent_tokens)),
        money(use.rent_usd),
    )


def offer_sections(offer: Offer) -> list[Section]:
    mark, names = offer.basis.mark, sum(tool.name_tokens for tool in offer.tools)
    lines = [
        f"{plural(len(offer.tools), 'tool')} would add {mark}{offer.definition_tokens:,} tokens to every call"
        f" ({offer.basis} for {offer.tokenizer}), or ~{names:,} if the agent defers them."
    ]
    if offer.instruction_tokens:
        lines.append(
            f"The server's instructions add {mark}{offer.instruction_tokens:,} where an agent sends them."
        )
    if offer.model_calls and offer.rent_tokens:
        dollars = "" if offer.rent_usd is None else f", or {money(offer.rent_usd)}"
        lines.append(
            f"Over the session's {plural(offer.model_calls, 'call')} that is {short_count(offer.rent_tokens)}"
            f" tokens{dollars}. To break even, the tools must keep"
            f" {short_count(offer.break_even_tokens or 0)} tokens of output out of the window."
        )
    rows = (
        (one_line(t.name, 60), f"{mark}{t.definition_tokens:,}", f"~{t.name_tokens}") for t in offer.tools
    )
    return [table(one_line(offer.server), ("Tool", ">Loaded", ">Deferred"), rows, *lines)]
