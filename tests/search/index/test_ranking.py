import json
import random

import pytest

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index import chunks as lines
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.index.options import SearchOptions
from ctxtop.core.search.index.replies import reply_records
from ctxtop.core.search.matcher import holds
from ctxtop.core.search.store import sharing
from ctxtop.core.search.store.ingest import Text, index_paths, index_texts
from ctxtop.core.search.store.sessions import keep_text, owner_stores
from ctxtop.core.search.store.store import Store


@pytest.fixture
def index(project):
    def holding(sources):
        index_texts(Store.of(project), [Text(label, text) for label, text in sources.items()])
        return Index([Store.of(project)])

    return holding


def sources(reply):
    return [hit.source for hit in reply.hits]


def auth_log(count=3000):
    def line(number):
        user = "root" if number % 10 == 3 else "admin"
        return f"Dec 10 07:{number // 60:02}:00 sshd[{number}]: Failed password for {user} from h\n"

    return "".join(map(line, range(1, count + 1)))


def test_filler_words_neither_exclude_an_answer_nor_make_one(index):
    found = index({"a": "Skills are loaded from ~/skills.", "b": "Where are we from, and where to?"})
    assert sources(found.search("where are skills loaded from")) == ["a"]


def test_indexing_the_exact_word_elsewhere_removes_no_hit(index):
    assert sources(index({"a": "It is loaded."}).search("loads")) == ["a"]
    assert sources(index({"b": "It loads."}).search("loads")) == ["b", "a"]


@pytest.mark.parametrize("query", ["terminators", "job terminators"])
def test_the_word_as_typed_leads_any_number_of_its_other_forms(index, query):
    rows = [f"12:00:{number} job was terminated, terminal" for number in range(9000)]
    rows[7000] = "12:00:00 job has two terminators"
    reply = index({"a.log": "\n".join(rows), "b.md": "# Job terminal\nA job's terminal."}).search(query)
    assert (reply.hits[0].line, reply.hits[0].match) == (7001, "words")


def test_partial_matches_fill_the_limit_and_say_what_they_lack(index):
    found = index({"one": "the invoice", "all": "invoice rounding error", "two": "rounding error", "no": "x"})
    reply = found.search("invoice rounding error")
    assert [(hit.source, hit.missing) for hit in reply.hits] == [
        ("all", ()),
        ("two", ("invoice",)),
        ("one", ("rounding", "error")),
    ]
    assert "partial match, lacks: invoice" in reply.text


def test_a_common_word_alone_does_not_pad_an_exact_answer(index):
    others = {f"log{number}": "GET /a" for number in range(6)} | {f"doc{n}": "prose" for n in range(40)}
    assert sources(index({**others, "rare": "GET /walrus"}).search("GET walrus")) == ["rare"]


def test_a_question_gets_what_there_is_and_bare_words_do_not(index):
    found = index({"a": "import failed", "b": "other"})
    assert sources(found.search("what went wrong with the import")) == ["a"]
    assert (
        found.search("went wrong import").text
        == 'No match for "went wrong import".\nStored nowhere: went wrong'
    )


def test_a_question_that_guesses_a_name_is_answered_by_its_pieces(index):
    found = index({"a": "exports.static = require('serve-static')", "b": "other"})
    (hit,) = found.search("where does express.static come from").hits
    assert (hit.source, hit.missing) == ("a", ("express.static", "express"))
    assert not found.search("express.static").hits


def test_a_short_word_inside_another_is_no_partial_match(index):
    found = index({"a": "id 15003", "b": "other"})
    assert (sources(found.search("500")), sources(found.search("zebra 500"))) == (["a"], [])


def test_a_word_that_a_text_is_about_beats_a_mention(index):
    found = index({"mention": "One walrus. " + "Other things. " * 50, "about": "A walrus is a walrus."})
    assert sources(found.search("walrus")) == ["about", "mention"]


def test_one_chunk_does_not_take_every_place(index):
    repeats = ("The walrus has tusks.\n\n" + "Other things.\n" * 40 + "\n") * 4
    assert "b" in sources(index({"a": repeats, "b": "A walrus with tusks."}).search("how are walrus tusks"))


def test_labels_paths_and_headings_count(index, project):
    found = index(
        {"invoice rounding check": "total = 3\n" * 2000, "note": "# Billing\n## Retries\nThrice.\n"}
    )
    (hit,) = found.search("invoice rounding").hits
    assert (hit.source, hit.match, hit.line) == ("invoice rounding check", "name", 1)
    assert found.search("billing thrice").hits[0].missing == ()
    (project / "größe.txt").write_text("ten\n")
    index_paths(found.stores[0], [project / "größe.txt"], label="other")
    assert sources(index({"支付记录": "x"}).search("支付")) == ["支付记录"]
    assert found.search("txt ten").hits[0].missing == ()


def test_a_definition_comes_before_its_uses(index):
    uses = "".join(f"value_{number} = settle(order)\n" + "pass\n" * 60 for number in range(5))
    found = index({"shop.py": f"{uses}\ndef settle(order):\n    return 1\n"})
    assert found.search("settle").hits[0].text.startswith("def settle")


def test_earlier_versions_come_last_but_come(index):
    index({"a": "walrus walrus walrus, once"})
    found = index({"a": "a walrus now, among other things"})
    assert [hit.superseded for hit in found.search("walrus").hits] == [False, True]
    assert "Earlier versions have 1 more line." in found.search("walrus", limit=1).notes
    index({"a": "a walrus now, among other things\n" + "\n" * 9000 + "x"})
    assert len(index({"a": "gone"}).search("among", limit=9).hits) <= 2


def test_a_full_match_in_an_earlier_version_gets_the_last_place(index):
    index({"a": "walrus tusk"})
    found = index({"a": "none", "b": "walrus", "c": "tusk", "d": "walrus", "e": "x", "f": "y"})
    assert [hit.superseded for hit in found.search("walrus tusk").hits] == [False, False, True]


def test_no_source_is_crowded_out(index):
    index({"guide.md": "# Intro\nText.\n\n## Retrying\n" + "Wait a while. " * 100})
    found = index({f"run-{n}": "".join(f"12:00:{i} retry {i}\n" for i in range(3000)) for n in range(10)})
    assert len(set(sources(found.search("retry", limit=100)))) == 11


def test_a_key_beside_its_value_beats_the_value_of_another_key(index):
    rows = [{"status": 200, "latency_ms": 500}] * 900
    rows[700] = {"status": 500, "latency_ms": 7}
    reply = index({"rows": "\n".join(json.dumps(row, separators=(",", ":")) for row in rows)}).search(
        "status 500"
    )
    assert (reply.hits[0].line, reply.hits[0].text) == (701, '{"status":500,"latency_ms":7}')
    assert "900 lines matched, 1 as a phrase" in reply.text


def test_a_repeated_line_is_counted_with_its_first_and_last(index):
    reply = index({"auth.log": auth_log()}).search("Failed password for root")
    assert [hit.line for hit in reply.hits[:2]] == [3, 2993]
    assert reply.text.split("\n")[0].endswith("300 lines matched; first auth.log:3, last auth.log:2993")


def test_a_count_that_is_cut_short_says_so_and_keeps_the_ends(index, monkeypatch):
    monkeypatch.setattr(lines, "COUNTED_CHUNKS", 6)
    found = index({"auth.log": auth_log(), "small": "Failed password for root", "other.log": auth_log(999)})
    reply = found.search("password root")
    assert "at least" in reply.text
    assert {(each.first, each.last) for each in reply.counts} == {
        ("auth.log:3", "auth.log:2993"),
        ("small:1", "small:1"),
        ("other.log:3", "other.log:993"),
    }
    assert found.search("password root", order="file").matched_lines == 401


def test_a_long_line_counts_once(index):
    assert index({"a": "walrus " * 3000 + "\nwalrus"}).search("walrus").matched_lines == 2


def test_file_order(index):
    found = index({"auth.log": auth_log(), "apart": "late\n" * 200 + "early"})
    assert [hit.line for hit in found.search("root password", order="file", limit=4).hits] == [3, 13, 23, 33]
    starts = [hit.start for hit in found.search("early late", order="file").hits]
    assert starts == sorted(starts) != []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_regex(index, newline):
    found = index(
        {"a": "order 88421\nORDER 7\n\x1b[31morder\x1b[0m 12345\nborder 123456\n".replace("\n", newline)}
    )

    def matched(pattern):
        return [hit.line for hit in found.search(pattern, regex=True, limit=9).hits]

    assert matched(r"^order \d{5}$") == [1, 3]
    assert (matched(r"\border\W"), matched("ORDER"), matched(r"\Aorder \d\Z")) == ([1, 2, 3], [2], [2])
    assert found.search(r"\d$", regex=True, limit=1).matched_lines == 4
    with pytest.raises(CtxtopError, match="not a regular expression"):
        matched("(")


def test_a_regex_that_would_never_finish_is_stopped(index, monkeypatch):
    monkeypatch.setattr(lines, "_PATTERN_SECONDS", 0.01)
    with pytest.raises(CtxtopError, match="takes too long"):
        index({"a": "a" * 200 + "!"}).search("(a|aa)+$", regex=True)


def test_context_crosses_chunks_and_repeats_no_line(index):
    found = index({"auth.log": auth_log()})
    (hit,) = found.search("sshd[1500]", context=100).hits
    assert (hit.address, hit.line, hit.text.count("\n")) == ("auth.log:1400-1600", 1500, 200)
    hits = found.search("root", order="file", context=7, limit=2).hits
    assert [hit.address for hit in hits] == ["auth.log:1-10", "auth.log:11-20"]


def test_a_line_that_is_cut_is_marked(index):
    reply = index({"a": "x " * 900 + "walrus " + "y " * 900, "b": "seal " + "z " * 900}).search("walrus")
    assert reply.text.split("\n")[2] == f"…{reply.hits[0].text}…"
    assert index({}).search("seal").hits[0].marked.startswith("seal z")


def test_several_queries_share_a_footer(index):
    replies = index({"a": "walrus\n\n\n", "b": "seal"}).search_many(
        ["walrus", "zebra", "seal"], SearchOptions()
    )
    text = reply_records(replies, as_tool=True)
    assert [bool(reply.hits) for reply in replies] == [True, False, True]
    assert (text.count("More: get ADDRESS"), 'No match for "zebra".' in text) == (1, True)


def test_a_search_sees_what_was_appended_or_names_the_file(project):
    (log := project / "a.log").write_text("fine\n")
    index_paths(Store.of(project), [log])
    log.write_text("fine\nFATAL disk\n")
    found = Index([Store.of(project)])
    assert found.search("FATAL").hits[0].line == 2
    log.unlink()
    log.symlink_to(project / "b.log")
    (project / "b.log").write_text("walrus")
    assert "Not searched as they are now: a.log" in found.search("walrus").text


def test_a_miss_names_what_has_expired(index, project):
    found = index({"b": "other"})
    index_texts(Store.of(project), [Text("a", "wombat")], keep=1e-6)
    assert found.search("wombat").notes == ("Not searched: a (expired).",)


def test_a_miss_names_guessed_encodings(index):
    found = index({"a": "Příliš žluťoučký kůň úpěl ďábelské ódy.\n".encode("cp1250") * 5, "b": "walrus"})
    misread = "žluťoučký".encode("cp1250").decode("cp1251")
    assert "Read in a guessed encoding: a (" in found.search(misread).text
    assert "guessed" not in found.search(misread, sources=["b"]).text + found.search("walrus").text
    # No encoding makes these of the source's bytes.
    assert "guessed" not in found.search("zebra").text + found.search("größer").text


@pytest.mark.parametrize(
    ("question", "line"),
    [
        ("支付回调超时应该怎么处理？", "支付回调超时"),
        ("为什么订单会重复", "重复的订单"),
        ("如何配置nginx的日志", "nginx 日志"),
        ("タイムアウトの設定はどこですか", "タイムアウト"),
    ],
)
def test_a_question_without_spaces_is_answered_by_its_stored_phrases(index, question, line):
    texts = [
        "当支付回调超时，重试三次。",
        "重复的订单被合并。",
        "nginx 日志在这里。",
        "タイムアウトは30秒。",
        "支付成功。",
    ]
    found = index({f"note{number}": text for number, text in enumerate(texts)})
    best = found.search(question).hits[0]
    assert (line in best.text, best.match) == (True, "partial")
    assert not found.search("支付失败").hits + found.search("今天天气非常好我们去支付吧").hits


def test_the_stores_of_sessions_are_searched_with_the_projects(index, project):
    index({"docs/a": "walrus one", "docs/b": "walrus two", "c": "walrus three"})
    kept = keep_text(project, "s1", "Bash", "walrus four")
    found = Index(owner_stores(project))
    assert set(sources(found.search("walrus", limit=9))) == {"docs/a", "docs/b", "c", kept.label}
    assert set(sources(found.search("walrus", sources=["docs", kept.label]))) == {
        "docs/a",
        "docs/b",
        kept.label,
    }


def test_a_word_that_other_sources_have_is_not_called_stored_nowhere(index):
    reply = index({"a": "walrus", "b": "tusk"}).search("walrus tusk", sources=["a"])
    assert reply.notes == ("Not in these sources: tusk",)


def test_what_an_agent_may_not_see_leaves_no_trace_in_its_reply(project):
    (project / "secret.txt").write_text("walrus tusk")
    (project / "open.txt").write_text("tusk")
    index_paths(Store.of(project), [project])
    agent = Store.of(project).for_agent(lambda path: "secret.txt" not in path, "session")
    sharing.approve_files(agent, Store.of(project).sources())
    view = Index([agent])
    reply = view.search("walrus tusk")
    assert (sources(reply), reply.matched_chunks) == (["open.txt"], 1)
    assert reply.notes[0] == "Stored nowhere: walrus" and "secret" not in reply.text
    assert not view.search("wal.us", regex=True).hits + view.search("secret").hits + view.search("alru").hits


def test_hits_from_elsewhere_share_the_reply(index):
    def said(query, _):
        return [Hit("transcript", f"transcript:{number}", None, query.text) for number in range(3)]

    found = index({"a": "walrus", "b": "walrus", "c": "walrus"})
    even, better = found.search_many(["walrus", "walrus zebra"], SearchOptions(), also=said)
    assert (sources(even), even.more) == (["a", "transcript", "b"], True)
    assert (sources(better), better.notes) == (["transcript"] * 3, ())


@pytest.mark.parametrize("seed", range(6))
def test_every_matching_line_is_counted_and_can_be_listed(index, seed):
    chance = random.Random(seed)
    words = ["retry", "retried", "maxRetry", "disk", "Disks", "500", "15003", "größe", "=>", "x" * 90]
    rows = [f"12:00 {' '.join(chance.choices(words, k=3))}" for _ in range(300)]
    found = index({"a": chance.choice(["\n", "\r\n"]).join(rows)})
    for query in ("retries", "retry disk", "größe =>", "disk 500"):
        wanted = [
            number
            for number, row in enumerate(rows, 1)
            if all(word in row.split() if word == "500" else holds(row, word) for word in query.split())
        ]
        assert [hit.line for hit in found.search(query, order="file", limit=300).hits] == wanted
        ranked = found.search(query, limit=300)
        assert ranked.matched_lines == len(wanted)
        assert set(wanted) <= {hit.line for hit in ranked.hits}
