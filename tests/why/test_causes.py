"""The 38 ways that a context-mode search can miss, each made with the real program.

Each test is named for its row in core/search/context_mode/README.md, and must end in the stage and reason
shown there.
"""

import gzip
import json
import os
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from ctxtop.core.search.context_mode.locate import project_keys
from ctxtop.core.search.context_mode.predict import read_cli, read_mcp
from tests.context_mode.real import access_log
from tests.why.transcript import Recording

DOCS = Path(__file__).parents[2] / "core/search/context_mode/README.md"
ROWS = {
    row[0]: row[1:]
    for row in re.findall(r"^\| ([A-G]\d) \|.*?\| `(\w+)` \| `(\w+)` \|", DOCS.read_text(), re.M)
}
DAY = 86_400


class Lab:
    def __init__(self, program, ctxtop, row, folder):
        self.program, self.project, self._ctxtop, self._row = program, program.project, ctxtop, row
        self.database = program.root / "content" / f"{project_keys(program.project)[0]}.db"
        self.transcript = Recording(folder / "session.jsonl")

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def index(self, content, name="notes.md"):
        path = self.write(name, content)
        self.program.index(path)
        return path

    def call(self, tool, **arguments):
        with self.program.server() as server:
            return server.call(tool, **arguments)

    def mcp(self, query, **arguments):
        """The text that the real server returns."""
        return "\n".join(hit.text for hit in read_mcp(self.call("ctx_search", queries=[query], **arguments)))

    def cli(self, query, *options):
        return "\n".join(hit.text for hit in read_cli(self.program.search(query, *options)))

    def sql(self, statement, path=None):
        with closing(sqlite3.connect(path or self.database)) as connection:
            connection.executescript(statement)

    def ask(self, *words):
        result = self._ctxtop("why", "--json", *words)
        assert result.code == 0, result.err
        return result.json

    def why(self, *words, says=""):
        answer = self.ask(*words)
        assert (answer["stage"], answer["reason"]) == ROWS[self._row], answer["cause"]
        assert says in answer["cause"]
        assert answer["fix"]
        return answer

    def record_session(self, session, prompt):
        """What its hooks would write. They are not run, because they try to install a package."""
        sessions = self.program.root / "sessions"
        sessions.mkdir(parents=True, exist_ok=True)
        self.sql(
            f"""CREATE TABLE session_events (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id, type, category,
                priority, data, project_dir, attribution_source, attribution_confidence, bytes_avoided,
                bytes_returned, source_hook, created_at DEFAULT (datetime('now')), data_hash);
            INSERT INTO session_events (session_id, type, category, priority, data, project_dir)
                VALUES ('{session}', 'user_prompt', 'user-prompt', 1, '{prompt}', '{self.project}')""",
            sessions / self.database.name,
        )


@pytest.fixture
def lab(program, ctxtop, request, tmp_path):
    return Lab(program, ctxtop, request.node.name.split("_")[1].upper(), tmp_path)


def backdate(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_every_row_of_the_table_has_a_test():
    tested = {name.split("_")[1].upper() for name in globals() if re.match(r"test_[a-g]\d_", name)}
    assert len(ROWS) == 38
    assert tested == set(ROWS)


def test_a1_short_output(lab):
    lab.index("other text")
    with lab.program.server() as server:
        lab.transcript.real(server, "ctx_execute", language="shell", code="echo marmo''set", intent="animals")
        lab.transcript.real(server, "ctx_search", queries=["marmoset"]).say()
    lab.why("marmoset", "--session", lab.transcript.path, says="5,000 bytes")
    assert "too short to be indexed" in lab.ask("marmoset")["unknown"]


def test_a2_stderr(lab):
    lab.call("ctx_execute", language="shell", code="seq 2000; echo stderrword >&2", intent="numbers")
    assert "stderr of a successful run" in lab.why("stderrword")["unknown"]


def test_a3_folder_filters(lab):
    skipped = {
        "a.log": ".log files",
        "A.java": ".java files",
        "build/a.md": "named build",
        "private.md": ".gitignore",
        "a/b/c/d/e/f/deep.md": "5 folders down",
    }
    for number, name in enumerate(skipped):
        lab.write(name, f"needle{number}x")
    lab.write(".gitignore", "private.md\n")
    lab.write("docs/kept.md", "kept")
    lab.program.index(lab.project)
    for number, rule in enumerate(skipped.values()):
        lab.why(f"needle{number}x", says=rule)


def test_a4_file_cap_and_deny_rule(lab):
    for number in range(201):
        lab.write(f"docs/{number:03}.md", f"page{number:03}x")
    lab.program.index(lab.project / "docs")
    lab.why("page200x", says="200 files")
    lab.write(".claude/settings.json", json.dumps({"permissions": {"deny": ["Read(**/secret.md)"]}}))
    assert "deny pattern" in lab.call("ctx_index", path=str(lab.write("secret.md", "walrus")))
    assert lab.ask("walrus")["reason"] == "denied"


def test_a5_encoding(lab):
    lab.index("die größe stimmt".encode("latin-1"), "old.txt")
    lab.index(gzip.compress(b"a packed wombat " * 50), "packed.gz")
    lab.why("größe", says="not UTF-8")
    lab.why("wombat", says="gzip")


def test_a6_index_is_behind(lab):
    edited = lab.write("docs/a.md", "first")
    lab.program.index(lab.project / "docs")
    edited.write_text("first walrus")
    backdate(edited, DAY)
    lab.write("docs/b.md", "narwhal")
    assert not lab.mcp("walrus narwhal")
    lab.why("narwhal", says="never looks for new files")
    answer = lab.ask("walrus")
    assert (answer["stage"], "old date" in answer["cause"]) == ("stale", True)
    assert lab.ask("walrus", "--fix", "--yes")["stage"] == "found"
    assert "walrus" in lab.mcp("walrus")


def test_b1_label_reused(lab):
    with lab.program.server() as server:
        for code in ("seq 2000; echo walrus", "seq 2000"):
            server.call("ctx_execute", language="shell", code=code, intent="numbers")
    lab.why("walrus", says="execute:shell")


def test_b2_refresh(lab):
    path = lab.index("an old walrus")
    path.write_text("a new narwhal")
    backdate(path, -5)
    assert "next search will replace" in lab.ask("walrus")["cause"]
    assert not lab.mcp("walrus")
    lab.why("walrus", says="notes.md")


def test_b3_expiry(lab):
    lab.index("an old walrus")
    lab.sql("UPDATE sources SET indexed_at = datetime('now', '-15 days')")
    stages = {route["route"]: route["reason"] for route in lab.ask("walrus")["routes"]}
    assert stages == {"cli": "found", "mcp": "expiring"}
    assert not lab.mcp("walrus")
    lab.why("walrus", says="14-day")


def test_b4_store_unlinked(lab, tmp_path):
    lab.call("ctx_index", content="a walrus", source="zoo")
    backdate(lab.database, 15 * DAY)
    assert lab.ask("walrus")["reason"] == "store_expiring"
    (tmp_path / "other").mkdir()
    with replace(lab.program, project=tmp_path / "other").server() as server:
        server.call("ctx_index", content="anything")
    assert not lab.database.exists()
    assert "clean-up" in lab.why("walrus")["unknown"]


def test_b5_corruption(lab, ctxtop):
    lab.call("ctx_index", content="a walrus", source="zoo")
    with lab.database.open("r+b") as file:
        file.write(b"not a header at all")
    before = ctxtop("why", "walrus")
    assert (before.code, "replaces a damaged store with an empty one" in before.err) == (2, True)
    assert not lab.cli("walrus")
    assert "damaged" in lab.why("walrus")["unknown"]


def test_c1_other_project(lab):
    lab.program.run("index", str(lab.write("logs/a.txt", "a walrus")), "--project", str(lab.project / "logs"))
    lab.why("walrus", says=str(lab.project / "logs"))
    assert not lab.cli("walrus")
    lab.why("walrus", "--store", lab.database, says="another project")


def test_c2_other_agent(lab, home):
    lab.index("a walrus")
    codex = replace(lab.program, root=home / ".codex/context-mode")
    assert not read_cli(codex.search("walrus"))
    lab.why("walrus", "--store", codex.root / "content" / lab.database.name, says="Claude Code")


def test_c3_filters(lab):
    lab.index("def walrus(): pass")
    lab.why("walrus", "--source", "ntoes", says="ntoes")
    lab.why("walrus", "--type", "code", says="as prose")
    with lab.program.server() as server:
        commands = [{"label": "list", "command": "echo hello"}]
        lab.transcript.real(server, "ctx_batch_execute", commands=commands, queries=["walrus"]).say()
    lab.why("walrus", "--session", lab.transcript.path, says="its own run's output")


def test_c4_session_filter(lab):
    lab.record_session("known", "hello")
    with replace(lab.program, variables={"CLAUDE_SESSION_ID": "stranger"}).server() as server:
        server.call("ctx_index", content="a walrus", source="zoo")
    assert not lab.mcp("walrus")
    assert lab.mcp("walrus", project="global")
    lab.why("walrus", says="no record of")


def test_c5_only_in_events(lab):
    lab.index("other text")
    lab.record_session("known", "rename the narwhal module")
    assert not lab.mcp("narwhal")
    assert lab.mcp("narwhal", sort="timeline")
    assert "timeline" in lab.why("narwhal")["fix"]
    assert "exact phrase" in lab.why("module narwhal")["fix"]


def test_d1_short_substring(lab):
    lab.index("id 9fz7ab21 今天支付失败了三次")
    for part in ("z7", "支付"):
        assert not lab.mcp(part)
        lab.why(part, says="under 3 characters")
    assert lab.ask("z7a")["stage"] == lab.ask("支付失败")["stage"] == "found"


def test_d2_unspaced_phrase(lab):
    lab.index("今天支付失败了三次")
    lab.why("支付失败的原因", says="only “支付失败” is stored")


def test_d3_punctuation(lab):
    lab.index("x => y != z; echo $? xxstd::vectorized --force this OR that")
    for query in ("=>", "!=", "$?", "std::vec"):
        lab.why(query, says="drops punctuation")
    assert lab.ask("OR")["reason"] == "stop_word"
    assert lab.ask("--", "--force")["reason"] == "taken_for_option"


def test_d4_stored_form(lab):
    lab.index('ＥＲＲＯＲ and zebra\x1b[31mfish and {"city": "M\\u00fcnchen"}')
    lab.why("error", says="full-width")
    lab.why("zebrafish", says="colour code")
    lab.why("München", says="\\u escapes")


def test_d5_chunk_edge(lab):
    lab.write("line.txt", "x" * 4090 + "splitneedle" + "y" * 4000)
    lab.call("ctx_execute", language="shell", code="cat line.txt", intent="anything")
    assert not lab.mcp("splitneedle")
    lab.why("splitneedle", says="cut in two")


def test_d6_no_regex_or_synonyms(lab):
    lab.index("checkout_failed: payment declined for order 88421")
    lab.why(r"\d{5}", says="regular expression")
    assert lab.ask("failed_checkout")["reason"] == "parts_reordered"
    assert "other words" in lab.ask("billing rejected")["unknown"]
    assert lab.ask("billing rejected", "--word", "declined")["reason"] == "other_words"


def test_d7_typo(lab):
    lab.index("# A\nkubernetes restarted\n# B\ndisk is full")
    assert "kubernetes" not in lab.mcp("kuberntes disk")
    assert lab.why("kuberntes disk", says="“kubernetes” is")["action"]["query"] == "kubernetes disk"


def test_e1_result_cap(lab):
    lab.index("".join(f"# Part {number}\nwalrus number{number}\n" for number in range(5)))
    lab.why("walrus", "--limit", "10", says="only 2 of the 5")
    answer = lab.ask("walrus", "--limit", "10", "--word", "number4")
    assert {route["route"]: route["stage"] for route in answer["routes"]} == {
        "mcp": "not_returned",
        "cli": "found",
    }


def test_e2_throttle(lab):
    lab.index("a walrus")
    with replace(lab.program, variables={}).server() as server:
        for query in [*["anything"] * 8, "walrus"]:
            lab.transcript.real(server, "ctx_search", queries=[query])
    lab.why("walrus", "--session", lab.transcript.say().path, says="call 9")


def test_e3_same_title(lab):
    lab.index("# Err\nwalrus first\n# Err\nwalrus second and longer")
    assert "second" not in lab.cli("walrus", "--limit", "10")
    lab.why("walrus", "--word", "second", says="titled “Err”")
    assert lab.ask("walrus")["reason"] == "same_title"


def test_e4_stop_word(lab):
    lab.index("# A\nlogin failed\n# B\ntest failed after a long and slow start")
    assert "test" not in lab.cli("test failed", "--limit", "1")
    lab.why("test failed", "--limit", "1", says="stop word")


def test_e5_too_slow(lab):
    lab.index(access_log(40_000), "access.log")
    answer = lab.why("HTTP checkout_failed")
    assert "can time out" in answer["routes"][0]["notes"][0]
    assert not lab.ask("checkout_failed")["routes"][0]["notes"]


def test_f1_cli_shows_the_start(lab):
    log = access_log()
    lab.index(log, "access.log")
    answer = lab.why("checkout_failed", "--store", lab.database, says="500 characters")
    assert f"byte {log.index('checkout_failed'):,} of one chunk of 70 KB" in answer["cause"]
    assert {route["route"]: route["stage"] for route in answer["routes"]} == {
        "mcp": "found",
        "cli": "not_in_slice",
    }
    assert "checkout_failed" not in lab.cli("checkout_failed")
    assert "checkout_failed" in lab.mcp("checkout_failed")


def test_f2_common_term(lab):
    lab.index(access_log(), "access.log")
    answer = lab.why("HTTP checkout_failed", "--store", lab.database, says="earlier matches of “HTTP”")
    assert [route["stage"] for route in answer["routes"]] == ["not_in_slice"] * 2
    assert "checkout_failed" not in lab.mcp("HTTP checkout_failed")


def test_f3_intent_preview(lab):
    lab.write("access.log", access_log())
    with lab.program.server() as server:
        lab.transcript.real(
            server, "ctx_execute", language="shell", code="cat access.log", intent="checkout_failed"
        )
    lab.why("checkout_failed", "--session", lab.transcript.say().path, says="first line")
    lab.why("checkout_failed", "--route", "intent", says="first line")


def test_f4_later_occurrences(lab):
    lab.index(("filler " * 150 + "walrus ") * 10)
    assert lab.mcp("walrus").count("walrus") == 2
    lab.why("walrus", "--route", "mcp", says="only 2 of at least 10")


def test_f5_only_word_matches_are_located(lab):
    lab.index("order " + "filler " * 400 + "zebrafish")
    assert "zebrafish" not in lab.mcp("order ebrafis")
    lab.why("order ebrafis", says="whole-word matches only")


def test_f6_nul_byte(lab):
    lab.index("alpha\0 omegaword")
    assert lab.mcp("omegaword") == "alpha"
    lab.why("omegaword", says="NUL")
    lab.index("a wide narwhal".encode("utf-16"), "wide.txt")
    lab.why("narwhal", says="UTF-16")


def test_g1_or_matching(lab):
    lab.index("# A\norder 88421 was paid\n# B\nerror timeout")
    assert "88421" in lab.mcp("refund order 99999")
    lab.why("refund order 99999", says="joined with OR")
    assert "NOT is ignored" in lab.ask("error NOT timeout")["cause"]
    assert "quotes are ignored" in lab.ask('"paid order"')["cause"]


def test_g2_silent_fuzzy(lab):
    lab.index("invoice 77315")
    assert "77315" in lab.mcp("77399")
    lab.why("77399", says="“77315” in place of “77399”")


def test_g3_stemming(lab):
    lab.index("# A\nthe university\n# B\nplan C")
    lab.why("universe", says="“university”")
    assert "“C++” matches “C”" in lab.ask("C++")["cause"]


def test_g4_deleted_file(lab):
    lab.index("a walrus").unlink()
    assert "walrus" in lab.mcp("walrus")
    lab.why("walrus", says="deleted")
