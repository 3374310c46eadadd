import os
import re
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.mcp.server import build
from ctxtop.core.integrations.mcp.tools import PAGE_BYTES, Tools
from ctxtop.core.model.tokens import o200k
from ctxtop.core.search.store.store import Store
from tests.builders import compact


async def test_the_command_indexes_searches_and_resolves_its_links(log, project):
    start = StdioServerParameters(command=sys.executable, args=["-m", "ctxtop", "mcp"], env=dict(os.environ))
    async with Client(start) as client:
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

        original = log.read_text()
        log.write_text("rotated\n")
        await client.call_tool("index", {"path": str(log)})
        assert (await client.read_resource(link.uri)).contents[0].text == original


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("purge", {}, "no tool called purge"),
        ("search", {}, "takes query"),
        ("search", {"query": 5}, "must be text"),
        ("search", {"query": "a", "limit": "many"}, "whole number"),
        ("search", {"query": "a", "limit": 999}, "from 1 to 20"),
        ("get", {"address": "/etc/hostname"}, "No source"),
        ("index", {"path": "none.log"}, "no such file"),
    ],
)
async def test_bad_calls_get_a_plain_error(project, tool, arguments, message):
    async with Client(build(Tools(project))) as client:
        result = await client.call_tool(tool, arguments)
        assert result.is_error
        assert message in result.content[0].text
        with pytest.raises(MCPError, match="not one of"):
            await client.read_resource("file:///none")


def test_it_reads_only_inside_the_project(project):
    outside = project.parent / "outside.txt"
    outside.write_text("walrus")
    (project / "link.txt").symlink_to(outside)
    (project / "up").symlink_to(project.parent)
    for path in (str(outside), "../outside.txt", "link.txt", "up/outside.txt", "..", "~"):
        with pytest.raises(CtxtopError, match="outside the project"):
            Tools(project).index(path)
    assert Store.of(project).sources() == []


def test_denied_and_credential_files_are_not_stored_by_name_or_by_folder(log, project, permit):
    permit(deny=["Read(payroll.csv)", "Read(.claude)"])
    (project / "payroll.csv").write_text("walrus")
    (project / ".env").write_text("KEY=quokka")
    for name, reason in (("payroll.csv", "deny rule"), (".env", "credential")):
        with pytest.raises(CtxtopError, match=reason):
            Tools(project).index(name)
    assert "Stored 1 file" in Tools(project).index(".").text
    assert [source.label for source in Store.of(project).sources()] == ["access.log"]


def test_what_the_person_indexed_is_withheld_if_the_agent_may_not_read_it(project, permit, ctxtop):
    (project / "payroll.csv").write_text("walrus walrus 90000")
    (project / "zoo.txt").write_text("one walrus lives here")
    ctxtop("index", ".")
    permit(deny=["Read(payroll.csv)"])
    tools = Tools(project)
    answer = tools.search("walrus", limit=1)
    assert "lives here" in answer.text
    assert "payroll" not in repr(answer)
    for fetch, address in ((tools.get, "payroll.csv:1"), (tools.resource, "ctxtop:///payroll.csv")):
        with pytest.raises(CtxtopError, match="withheld"):
            fetch(address)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text", ["a line of 支払い\n" * 3000, "a" + "支😀" * 9000, ""], ids=["lines", "one", "empty"]
)
def test_pages_join_up_to_the_whole_text(project, codec, text):
    (project / "a.txt").write_text(text, codec)
    tools, address, pages = Tools(project), "a.txt", []
    tools.index(address)
    while address:
        page, *rest = re.split(r"\nCut here.* get ", tools.get(address).text.partition("\n")[2])
        assert len(page) <= PAGE_BYTES
        pages.append(page)
        address = "".join(rest)
    assert "".join(pages) == text
