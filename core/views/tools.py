"""What tools cost: in one session, across many, and for a server that is not installed yet."""

from ctxtop.core.agents.settings.setup import Setup
from ctxtop.core.analysis.costs.money import money, total
from ctxtop.core.analysis.tools.rent import Rent, SurveyTools, ToolRent, ToolUsage
from ctxtop.core.analysis.tools.servers import ServerTools
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.views.layout import Section, table
from ctxtop.core.views.verdict import share_of_bill

_HEADINGS = (">Cost", ">Calls", ">Results", ">Carried", ">Definition", "State", ">Must save")
_WORTH_TURNING_OFF_TOKENS = 500


def rent_sections(rent: ToolRent, setup: Setup) -> list[Section]:
    """What costs most and what to do about it, and then every server and tool, dearest first."""
    # A deferred tool that was never loaded costs one line in a list, so it gets no row of its own.
    listed = [tool for tool in rent.tools if tool.calls or tool.state != "deferred"]
    dormant = [tool for tool in rent.tools if not tool.calls and tool.state == "deferred"]
    notes = []
    if dormant:
        notes.append(
            f"{plural(len(dormant), 'more tool')} offered by name alone: {_per_call(dormant)} tokens a call."
        )
    if any(tool.break_even_tokens for tool in listed):
        notes.append(
            "Must save: the output that each use has to keep out of the window to pay for the definition."
        )
    if not rent.tools:
        return [Section("Tools", tuple(filter(None, ("No tool was recorded or called.", _unrecorded(rent)))))]
    unused, paste = _unused_servers(rent, setup)
    findings = filter(None, (_dearest(rent), _unrecorded(rent), unused))
    return [
        Section("What costs most", tuple(findings), paste=paste),
        table(
            "Tools",
            ("Tool", *_HEADINGS, "Server"),
            ((one_line(t.short_name, 40), *_cells(t), one_line(t.server or "", 40)) for t in listed),
            notes=notes,
            subjects=(rent.definitions.get(tool.name) for tool in listed),
        ),
        table("Servers", ("Server", *_HEADINGS), ((one_line(s.name, 40), *_cells(s)) for s in rent.servers)),
    ]


def _dearest(rent: ToolRent) -> str:
    tool = rent.tools[0]
    if not tool.rent_tokens and not tool.use_tokens:
        return ""
    lead = f"{one_line(tool.short_name, 40)} costs most: {_worth([tool], rent)}."
    if tool.rent_tokens > tool.use_tokens:
        return (
            f"{lead} That is mostly its definition, at {_per_call([tool])} tokens a call, for"
            f" {plural(tool.calls, 'use')}. `ctxtop whatif` says what can be turned off, and how."
        )
    return (
        f"{lead} That is mostly its {plural(tool.calls, 'call')} and {short_count(tool.result_tokens)}"
        " tokens of results, which later calls carried. `ctxtop advise` shows how much was waste."
    )


def _unused_servers(rent: ToolRent, setup: Setup) -> tuple[str, str]:
    """A sentence on the servers that were never called, and the text that turns off the dearest."""
    unused = [server for server in rent.servers if server.server and server.rent_tokens and not server.calls]
    if not unused:
        return "", ""
    servers = plural(len(unused), "server")
    dearest = one_line(unused[0].name, 40)
    line = f"{servers} went unused, at {_per_call(unused)} tokens a call: {_worth(unused, rent)}."
    if sum(server.definition_tokens or 0 for server in unused) < _WORTH_TURNING_OFF_TOKENS:
        return f"{line} That is too little to matter.", ""
    if not (setting := setup.server_off_setting(unused[0].name)):
        return f"{line} Turn off {dearest} first.", ""
    return f"{line} To turn off {dearest}, {setting.instruction('the agent')}:", setting.text


def _unrecorded(rent: ToolRent) -> str:
    if not rent.unrecorded_tokens:
        return ""
    return (
        f"The agent does not record {short_count(rent.unrecorded_tokens)} tokens of system prompt and"
        f" definitions on each call{share_of_bill(rent.unrecorded_usd, rent.cost_usd)}. To measure an MCP"
        " server, use `ctxtop tools --server COMMAND`."
    )


def _worth(tools: list[Rent], rent: ToolRent) -> str:
    carried = short_count(sum(tool.rent_tokens + tool.use_tokens for tool in tools))
    return f"{carried} tokens carried{share_of_bill(total(tool.cost_usd for tool in tools), rent.cost_usd)}"


def _cells(rent: Rent) -> tuple[str, ...]:
    carried = rent.rent_tokens + rent.use_tokens
    return (
        money(rent.cost_usd),
        f"{rent.calls:,}" if rent.calls else "never",
        *(short_count(tokens) if tokens else "-" for tokens in (rent.result_tokens, carried)),
        f"{rent.basis.mark}{rent.definition_tokens:,}" if rent.definition_tokens else "?",
        rent.state.removeprefix("loaded "),
        short_count(rent.break_even_tokens) if rent.break_even_tokens else "-",
    )


def _per_call(tools: list[Rent]) -> str:
    largest = max(tools, key=lambda tool: tool.definition_tokens or 0)
    return f"{largest.basis.mark}{sum(tool.definition_tokens or 0 for tool in tools):,}"


def survey_sections(survey: SurveyTools, most: int | None = None) -> list[Section]:
    """The dearest tools and servers, and the servers that nothing called."""
    headings = (">Cost", ">Calls", ">Results", ">Definition", ">Rent", ">Never called")
    lines = [
        f"Over {sessions_words(survey.sessions, survey.subagents)}. Cost is for the definition,"
        " the calls and the results, on every call that carried them. Rent is the definition's part."
    ]
    if survey.skipped:
        lines.append(f"{len(survey.skipped):,} left out, such as {one_line(survey.skipped[0], 300)}")
    tools = (
        (one_line(use.name.rpartition("__")[2], 40), *_use_cells(use), one_line(use.server or "", 40))
        for use in survey.tools
    )
    servers = ((one_line(use.name, 40), *_use_cells(use)) for use in survey.servers)
    return [
        table("Tools", ("Tool", *headings, "Server"), tools, *lines, most=most),
        table("Servers", ("Server", *headings), servers, most=most, notes=_never_called(survey)),
    ]


def sessions_words(sessions: int, subagents: int) -> str:
    """Such as `3 sessions and 1 sub-agent`."""
    counts = ((sessions, "session"), (subagents, "sub-agent"))
    return " and ".join(plural(count, noun) for count, noun in counts if count)


def _never_called(survey: SurveyTools) -> list[str]:
    idle = [use for use in survey.servers if use.server and use.sessions_offered and not use.calls]
    if not idle:
        return []
    names = ", ".join(one_line(use.name, 40) for use in idle[:3])
    return [
        f"{plural(len(idle), 'server')} went unused, for {money(total(use.cost_usd for use in idle))}."
        f" The dearest: {names}. `ctxtop whatif` says which are worth turning off, and how."
    ]


def _use_cells(use: ToolUsage) -> tuple[str, ...]:
    """Only the sessions whose transcript shows a tool on offer can show that it was never called."""
    share = use.never_called_share
    return (
        money(use.cost_usd),
        f"{use.calls:,}",
        short_count(use.result_tokens) if use.result_tokens else "-",
        f"~{use.definition_tokens:,}" if use.definition_tokens else "?",
        money(use.rent_usd),
        "?" if share is None else f"{share:.0%} of {use.sessions_offered:,}",
    )


def offer_sections(offer: ServerTools) -> list[Section]:
    mark = offer.basis.mark
    names = sum(tool.name_tokens for tool in offer.tools)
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
