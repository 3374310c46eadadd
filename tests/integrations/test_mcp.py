import os
import re
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from ctxtop.core.integrations.mcp.callers import agent_of_client
from ctxtop.core.integrations.mcp.tools import PAGE_BYTES
from ctxtop.core.model.tokens import counting as o200k
from tests.builders import compact


def connect(**options):
    """The SDK's client, talking to the command."""
    start = StdioServerParameters(command=sys.executable, args=["-m", "ctxtop", "mcp"], env=dict(os.environ))
    return Client(start, **options)


REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


@pytest.mark.parametrize("mode", REVISIONS)
async def test_the_command_indexes_searches_and_resolves_its_links(log, project, mode):
    async with connect(mode=mode) as client:
        assert (client.protocol_version, client.server_info.name) == (REVISIONS[mode], "ctxtop")
        assert (await client.list_resources()).resources == []
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["index", "search", "get"]
        assert all(tool.output_schema for tool in tools)
        sent = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
        assert o200k.count(compact(sent)) <= 350

        await client.call_tool("index", {"path": "access.log"})
        found = await client.call_tool("search", {"query": "checkout_failed"})
        text, link = found.content
        assert "order 88421" in text.text
        assert found.structured_content == {"text": text.text}

        assert (await client.read_resource(link.uri)).contents[0].text == log.read_text()
        log.write_text("rotated\n")
        await client.call_tool("index", {"path": str(log)})
        with pytest.raises(MCPError, match="No source"):
            await client.read_resource(link.uri)
        (template,) = (await client.list_resource_templates()).resource_templates
        uri = template.uri_template.format(address="access.log")
        assert (await client.read_resource(uri)).contents[0].text == "rotated\n"


@pytest.mark.parametrize("mode", REVISIONS)
async def test_an_agent_gets_its_sessions_text_only_with_a_ticket(project, log, read, hook, mode):
    read(log)
    hook(hook_event_name="PreToolUse", tool_name="mcp__ctxtop__search", tool_use_id="mine")
    name = types.Implementation(name="claude-code", version="1")
    async with connect(mode=mode, client_info=name) as client:
        for ticket, is_found in (("guessed", False), ("mine", True), ("mine", False)):
            meta = {"claudecode/toolUseId": ticket}
            reply = await client.call_tool("search", {"query": "checkout_failed"}, meta=meta)
            (text,) = reply.content
            assert ("88421" in text.text, reply.structured_content) == (is_found, None)
        with pytest.raises(MCPError, match="get tool"):
            await client.read_resource("ctxtop:///access.log")


BAD_CALLS = [
    ("search", {}, "takes query"),
    ("search", {"query": "a", "session": "two"}, "takes query"),
    ("search", {"query": 5}, "must be text"),
    ("search", {"queries": ["a", ["b"]]}, "must be text"),
    ("search", {"queries": ["a"] * 11}, "at most 10"),
    ("search", {"query": "a", "limit": "many"}, "whole number"),
    ("search", {"query": "a", "limit": 999}, "from 1 to 20"),
    ("search", {"query": "a", "context": -1}, "from 0 to 50"),
    ("get", {"address": "/etc/hostname"}, "No source"),
    ("index", {"path": "none.log"}, "no such file"),
]


async def test_bad_calls_get_a_plain_error(project):
    async with connect() as client:
        for tool, arguments, message in BAD_CALLS:
            result = await client.call_tool(tool, arguments)
            assert result.is_error
            assert message in result.content[0].text


async def test_an_unknown_tool_or_link_is_a_protocol_error(project):
    async with connect() as client:
        with pytest.raises(MCPError, match="no tool called purge") as raised:
            await client.call_tool("purge", {})
        assert raised.value.code == types.INVALID_PARAMS
        with pytest.raises(MCPError, match="not one of"):
            await client.read_resource("file:///none")


def test_search_takes_several_queries_and_lines_of_context(call, log):
    call("index", path="access.log")
    found = call("search", queries=["checkout_failed", "item/17", "zebra"], limit=1)
    assert all(text in found for text in ("order 88421", "/item/17 ", 'No match for "zebra"'))
    assert "/item/338 " not in found
    assert "/item/338 " in call("search", query="checkout_failed", context=12)


def test_a_changed_file_is_read_and_searched_as_it_is(call, log):
    call("index", path="access.log")
    log.write_text(log.read_text() + "\nFATAL disk")
    assert "FATAL disk" in call("get", address="access.log:701")
    assert "FATAL disk" in call("search", query="fatal")


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text", ["a line of 支払い\n" * 3000, "a" + "支😀" * 9000, ""], ids=["lines", "one", "empty"]
)
def test_pages_join_up_to_the_whole_text(project, call, codec, text):
    (project / "a.txt").write_text(text, codec)
    address, pages = "a.txt", []
    call("index", path=address)
    while address:
        page, *rest = re.split(r"\nCut here.* get ", call("get", address=address).partition("\n")[2])
        assert len(page) <= PAGE_BYTES
        pages.append(page)
        address = "".join(rest)
    assert "".join(pages) == text


@pytest.mark.parametrize(
    ("client", "agent"),
    [
        *(
            ("claude-code", "claude-code"),
            ("codex-mcp-client", "codex"),
            ("pi", "pi"),
            ("opencode", "opencode"),
        ),
        *(
            ("gemini-cli-mcp-client", "gemini"),
            ("qwen-cli-mcp-client-ctxtop", "qwen"),
            ("@cline/core", "cline"),
        ),
        *(("copilot-cli", "copilot"), ("claude-ai", ""), ("pipeline", ""), ("mcp", "")),
    ],
)
def test_an_agent_is_known_by_the_name_that_it_gives(client, agent):
    assert agent_of_client(client) == agent
