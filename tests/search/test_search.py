import io
import re
import statistics
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxtop.core.analysis.probe import plant_and_search
from ctxtop.core.base.decoding import Encoding, fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.index import chunks, ranking
from ctxtop.core.search.index.engine import Index, scratch_index
from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.passages import MAX_CHUNK_BYTES, split
from ctxtop.core.search.store.store import Store
from tests.search.samples import FORMATS, NEEDLE, NOTE, access_log


def search(store, query, **options):
    return Index([store]).search(query, **options)


@pytest.fixture(params=["small store", "large store"])
def store(request, project, monkeypatch):
    if request.param == "large store":
        monkeypatch.setattr(chunks, "_WIDESPREAD", 2)
        monkeypatch.setattr(ranking, "_READ", 2)
        monkeypatch.setattr(ranking, "_WEIGHED", 4)
    store = Store.of(project)
    index_texts(store, [Text("log", access_log()), Text("note", NOTE)])
    return store


@pytest.mark.parametrize("query", ["checkout_failed", "HTTP checkout_failed"])
def test_the_failed_checkout_comes_first(store, query):
    (hit,) = search(store, query).hits
    assert (hit.text.split("\n")[0], hit.line, hit.match) == (NEEDLE, 351, "words")
    assert store.get(hit.address).decode() == hit.text + "\n"


@pytest.mark.parametrize("query", ["database migration deadlock", "HTTP zebra", "check*ut", "a NEAR/3 zz"])
def test_no_false_hits(store, query):
    assert search(store, query).hits == ()


def test_only_the_right_section(store):
    assert [hit.text for hit in search(store, "invoices").hits] == ["# Billing\nInvoices are retried."]


@pytest.mark.parametrize(
    ("content", "query", "match"),
    [
        ("id 9fz7ab21", "z7a", "part"),
        ("x => y", "=>", "words"),
        ("今天支付失败了三次", "支付", "words"),
        ("\x1b[31mkab\x1b[1moom\x1b[0m", "kaboom", "words"),
        ('{"a": "\\u652f\\u4ed8"}', "支付", "words"),
        ("\x1b[3 kaboom", "kaboom", "words"),
        ("ＫＡＢＯＯＭ", "kaboom", "words"),
        ("Die Größe".encode("latin-1"), "größe", "words"),
        ("今天支付失败了三次，请稍后再试。\n".encode("gbk") * 9, "支付", "words"),
        ("no mark, kaboom\n".encode("utf-16-le") * 9, "kaboom", "words"),
        ("alpha\0 kaboom", "kaboom", "words"),
        ("kaboom", "kaboom?", "words"),
        ("it kabooms", "kaboom", "approximate"),
        ("kaboom", "kaboom HTTP", "partial"),
    ],
)
def test_awkward_words_are_found_and_labelled(store, content, query, match):
    index_texts(store, [Text("odd", content)])
    hit = search(store, query).hits[0]
    assert (hit.source, hit.match) == ("odd", match)
    assert fold(query.split()[0].rstrip("?")) in fold(hit.text)


def test_parts_of_words_are_found_beside_whole_ones(store):
    index_texts(store, [Text("a", "timeout set\n"), Text("b", "ConnectionTimeoutError\n")])
    hits = search(store, "timeout", limit=9).hits
    assert {hit.source: hit.match for hit in hits} == {"a": "words", "log": "words", "b": "part"}


def test_the_one_line_with_every_word_beats_any_number_of_chunks_that_have_them_apart(store):
    apart = "PATCH /a 200\nPOST /b 507\n" * 2000
    index_texts(store, [Text("many", f"PATCH /c 5071\n{apart}PATCH /wanted 507\n{apart}")])
    assert search(store, "PATCH 507").hits[0].text.startswith("PATCH /wanted")


def test_a_newer_log_does_not_crowd_out_a_heading(store):
    index_texts(store, [Text("noise", f"billing {'x' * 500}\n" * 1000)])
    assert search(store, "billing").hits[0].source == "note"


def test_trace(store):
    common, rare, absent = Index([store]).trace("HTTP checkout_failed zebra").terms
    assert (common.index_hits, rare.index_hits, absent.place) == (699, 1, None)
    assert (rare.place.byte, rare.place.rank, rare.in_reply) == (access_log().index("checkout"), 1, True)


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=4)
@given(random=st.randoms(use_true_random=True))
def test_planted_words_are_in_the_first_hit(name, random):
    text, common, codec = FORMATS[name]
    gaps = [found.start() for found in re.finditer("[ ,\n>。]", text)]
    words = []
    for number, at in enumerate(sorted(random.sample(gaps, 8), reverse=True)):
        cjk = name == "cjk.txt"
        word = chr(0x9A00 + number) + "鲸" if cjk else "".join(random.choices("bcdfghjkvwxz", k=9))
        text = text[:at] + (word if cjk else f" {word} ") + text[at:]
        words.append(word)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / name).write_bytes(text.encode(codec))
        with scratch_index(file) as index:
            (store,) = index.stores
            assert store.get(name) == file.read_bytes()
            sizes = []
            for word in words:
                for query in (word, f"{common} {word}"):
                    reply = search(store, query)
                    assert word in reply.hits[0].text
                    assert word in "".join(store.stream_text(reply.hits[0].address))
                    sizes.append(len(reply.text.encode()))
    assert statistics.median(sizes) <= 440


@pytest.mark.parametrize("name", FORMATS)
def test_probe_passes_and_touches_nothing(name, ctxtop, project, home):
    text, _, codec = FORMATS[name]
    (project / name).write_bytes(text.encode(codec))
    result = ctxtop("probe", name, "--word", "my_word", "--json")
    places = {trial["plant"]["place"] for trial in result.json["routes"][0]["trials"]}
    assert result.code == 0
    assert places >= {"start", "middle", "end", "chunk edge", "your word"}
    assert (project / name).read_bytes() == text.encode(codec)
    assert not (home / "ctxtop").exists()


def test_probe_fails_an_engine_that_loses_text(project):
    def halving(copy):
        copy.write_bytes(copy.read_bytes()[:10_000])
        return scratch_index(copy)

    (project / "a.log").write_text(access_log())
    report = plant_and_search(project / "a.log", halving, job=Job())
    assert not report.passed
    assert all(trial.stored == (trial.plant.byte < 10_000) for trial in report.routes[0].trials)


BITS = ["\n", "\r\n", "\r", "# h\n", "```\n", " ", "\x1b[31m", "\\u00e9", "支", "😀", "ß", '"', "word", "},"]
TEXTS = st.lists(
    st.tuples(st.sampled_from(BITS) | st.text(max_size=5), st.sampled_from([1, 1, 2, 1500])), max_size=12
).map(lambda runs: "".join(bit * times for bit, times in runs))


@given(TEXTS, st.sampled_from(["utf_8", "utf_16_le"]), st.integers(50, 9000))
def test_chunks_cover_the_text_under_the_cap(text, codec, step):
    data, encoding = text.encode(codec), Encoding(codec)
    chunks = list(split([text], encoding, headings=True))
    pieces = encoding.decode_all(data[at : at + step] for at in range(0, len(data), step))
    assert list(split(pieces, encoding, headings=True)) == chunks
    covered = 0
    for chunk in chunks:
        assert chunk.start <= covered < chunk.end <= chunk.start + MAX_CHUNK_BYTES
        assert data[chunk.start : chunk.end].decode(codec) == chunk.text
        assert chunk.line == data[: chunk.start].decode(codec).count("\n") + 1
        covered = chunk.end
    assert covered == len(data)


@settings(max_examples=40)
@given(TEXTS, st.lists(st.floats(0, 1), max_size=3))
def test_a_source_that_grew_is_like_one_stored_whole(text, shares):
    data = f"start\n{text}".encode()
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "index.db")
        index_texts(store, [Text("x", data[: int(len(data) * share)]) for share in (*sorted(shares), 1)])
        lines = io.BytesIO(data).readlines()
        assert store.source_at("x").lines == len(lines)
        for number in {1, (len(lines) + 1) // 2, len(lines)}:
            assert store.get(f"x:{number}") == lines[number - 1]
        assert bool(search(store, "word", sources=["x"]).hits) == (b"word" in fold(text))


@settings(max_examples=80)
@given(TEXTS.map(str.encode) | st.binary(), st.lists(st.sampled_from(BITS) | st.text(max_size=4), max_size=4))
def test_any_query_on_any_bytes(data, words):
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "index.db")
        index_texts(store, [Text("x", data)])
        assert store.get("x") == data
        try:
            trace = Index([store]).trace(" ".join(words))
        except CtxtopError as error:
            assert "empty" in str(error)
            return
        for hit in trace.reply.hits:
            assert store.get(hit.address) == data[hit.start : hit.end]
        assert any(term.in_reply for term in trace.terms) == bool(trace.reply.hits)
