import csv
import io
import stat
from hashlib import sha256

import pytest
from markdown_it import MarkdownIt

from tests.builders import Claude, prose

KEY = "sk-" + "a1" * 20


@pytest.fixture
def session(tmp_path):
    log = Claude()
    log.user("Deploy it.")
    log.run(f"deploy --token {KEY}", f"using {KEY}\n```\n# <b>x</b> \x1b[2J\n{prose(300)}")
    log.user("=HYPERLINK(1);@SUM(2) " + prose(400))
    log.reply("Done.")
    log.user("=cmd|x;+1 " + prose(400))
    log.reply("Fine.")
    return log.write(tmp_path / "s.jsonl")


def test_a_block_is_exported_with_an_address_that_gives_it_back(ctxtop, session):
    result = ctxtop("export", session, "--category", "tool_results", "--json", "--unmasked")
    (item,) = result.json["items"]
    assert sha256(item["text"].encode()).hexdigest() == item["sha256"]
    assert ctxtop("get", item["address"]).out == item["text"]
    assert (
        ctxtop("export", "--address", item["address"], "--json", "--unmasked").json["items"][0]["text"]
        == item["text"]
    )


@pytest.mark.parametrize("form", ["markdown", "json", "text"])
def test_credentials_are_masked_and_counted(ctxtop, session, form):
    result = ctxtop("export", session, "--category", "tool_results", "--format", form)
    assert KEY not in result.out
    assert "\x1b" not in result.out
    assert "1 item, 2 credentials masked" in result.err


def test_markdown_holds_text_only_as_code(ctxtop, session):
    html = MarkdownIt().render(ctxtop("export", session).out)
    assert "# &lt;b&gt;x&lt;/b&gt;" in html
    assert "<b>" not in html


def test_calls_and_their_new_blocks(ctxtop, session):
    titles = [
        item["title"] for item in ctxtop("export", session, "--call", 3, "--new", "--json").json["items"]
    ]
    assert [title[:15] for title in titles] == ["Call 3 to claud", "Assistant: Done", "User: =cmd|x;+1"]
    assert ctxtop("export", session, "--label", "no such block").code == 1


def test_the_ledger_as_csv_adds_up_and_holds_no_formula(ctxtop, session):
    rows = list(csv.DictReader(io.StringIO(ctxtop("export", session, "--format", "csv").out)))
    assert [sum(map(int, list(row.values())[9:-1])) for row in rows] == [
        int(row["prompt_tokens"]) for row in rows
    ]
    assert rows[2]["largest_arrival"].startswith("'=cmd|x;'+1")


def test_hits_and_sources(ctxtop, project):
    (project / "notes.txt").write_text("alpha\nbeta\n")
    ctxtop("index", "notes.txt")
    hit, source = (
        ctxtop("export", *words, "--json").json["items"][0]
        for words in (["--search", "beta"], ["--address", "notes.txt"])
    )
    assert (hit["text"], source["text"]) == ("alpha\nbeta", "alpha\nbeta\n")
    assert hit["sha256"] == source["sha256"] == sha256(b"alpha\nbeta\n").hexdigest()
    assert ctxtop("export", "--search", "beta", "--format", "csv").code == 2


def test_an_address_is_a_path_from_where_the_user_stands(ctxtop, project, monkeypatch):
    (project / "api").mkdir()
    (project / "api/app.log").write_text("inner\n")
    ctxtop("index", "api/app.log")
    monkeypatch.chdir(project / "api")
    assert ctxtop("export", "--address", "app.log", "--json").json["items"][0]["text"] == "inner\n"


def test_a_file_is_private_and_never_replaced_unasked(ctxtop, session, project):
    assert ctxtop("export", session, "-o", "out.json").code == 0
    first = (project / "out.json").read_text()
    assert (first[0], stat.S_IMODE((project / "out.json").stat().st_mode)) == ("{", 0o600)
    refused = ctxtop("export", session, "--call", 1, "-o", "out.json")
    assert (refused.code, "--force" in refused.err, (project / "out.json").read_text()) == (2, True, first)
    assert ctxtop("export", session, "--call", 1, "-o", "out.json", "--force").code == 0
    assert (project / "out.json").read_text() != first
    assert ctxtop("export", session, "-o", "gone/out.md").code == 2
