import gzip
import io
import os

import pytest
import zstandard

from ctxtop.core.base.decoding import Encoding
from ctxtop.core.search.store.ingest import index_paths, index_stream
from ctxtop.core.search.store.store import Store
from tests.search.samples import NEEDLE, access_log
from tests.search.store.finding import labels

CZECH = "Příliš žluťoučký kůň úpěl ďábelské ódy\n"


@pytest.mark.parametrize(
    ("text", "codec", "word"),
    [
        (CZECH, "cp1250", "ŽLUŤOUČKÝ"),
        (access_log() * 7 + CZECH, "cp1250", "žluťoučký"),
        ("Ошибка подключения к базе данных\n", "koi8_r", "подключения"),
        ("支払いに失敗しました\n", "cp932", "失敗"),
        ("".join(f"10:00 INFO 订单处理完成 {number}\n" for number in range(3000)), "gbk", "订单"),
        ("größe zebrafish\n" * 9, "utf_16_be", "größe"),
        ("größe zebrafish\r", "utf_8_sig", "größe"),
    ],
    ids=lambda value: value[-6:],
)
def test_encodings_are_detected(ctxtop, project, text, codec, word):
    (project / "a.log").write_bytes(text.encode(codec))
    ctxtop("index", "a.log")
    hit = ctxtop("search", word, "--json").json["hits"][0]
    assert word.lower() in ctxtop("get", hit["address"]).raw.decode(codec)
    assert "a.log" not in ctxtop("search", "absentword").err  # No other encoding would spell that word.


def test_a_bad_byte_does_not_cost_a_utf8_log_its_other_letters(ctxtop, project):
    (project / "a.log").write_bytes(b"\0" * 9000 + "größe 支払い\n".encode() + b"\xff\xfe\n")
    ctxtop("index", "a.log")
    assert ctxtop("search", "größe").code == 0


def test_a_chosen_encoding_settles_it_for_later_versions_too(ctxtop, project):
    (project / "a.log").write_bytes("да\n".encode("cp866"))
    assert "guess" in ctxtop("index", "a.log").out
    (item,) = ctxtop("index", "a.log", "--encoding", "IBM866", "--json").json["indexed"]
    assert (item["outcome"], ctxtop("search", "да").code) == ("reread", 0)
    (project / "a.log").write_bytes("нет\n".encode("cp866"))
    assert ctxtop("search", "нет").code == 0 and "guess" not in ctxtop("search", "absentword").err


@pytest.mark.parametrize("name", ["nonsense", "hex", "iso2022_jp", "cp037", ""])
def test_an_encoding_that_cannot_be_used_is_refused(ctxtop, project, name):
    (project / "a.log").write_text("text\n")
    assert ctxtop("index", "a.log", "--encoding", name).code == 2


def test_a_log_that_was_ascii_at_first_is_read_again_when_it_grows(ctxtop, project):
    (project / "a.log").write_bytes(b"started\n")
    ctxtop("index", "a.log")
    (project / "a.log").write_bytes(b"started\n" + CZECH.encode("cp1250"))
    assert ctxtop("search", "žluťoučký").code == 0 and labels(Store.of(project)) == ["a.log"]


@pytest.mark.parametrize("ending", [b"\x81", b"\x810", b"\x810\x81", b"\x81a\xff"])
def test_every_byte_of_a_cut_gb18030_character_is_decoded(ending):
    encoding, data = Encoding("gb18030"), "订单".encode("gb18030") + ending
    assert encoding.encode("".join(encoding.decode_all([data]))) == data


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_compressed_log_stands_for_its_text(ctxtop, project, compress):
    log, packed = access_log(9000).encode(), project / "a.log.1"
    packed.write_bytes(compress(log[:400_000]) + compress(log[400_000:]))
    ctxtop("index", packed)
    assert ctxtop("search", "88421", "--json").json["hits"][0]["text"] == NEEDLE
    os.utime(packed)
    got = ctxtop("get", "a.log.1")
    assert (got.raw, got.err) == (log, "")
    packed.write_bytes(compress(log + b"lateword")[:-9])
    assert "cut short" in ctxtop("search", "lateword").err


def test_an_archive_is_binary(ctxtop, project):
    (project / "a.tar.gz").write_bytes(gzip.compress(b"name" + b"\0" * 500 + bytes(range(256))))
    assert ctxtop("index", ".", "--json").json["skipped"][-1] == {"path": "a.tar.gz", "reason": "binary file"}


def test_get_says_when_its_text_is_old(ctxtop, project):
    (project / "a.log").write_text("first\n")
    ctxtop("index", "a.log", "--keep", "2h")
    (project / "a.log").write_text("second\n")
    got = ctxtop("get", "a.log")
    assert got.out == "first\n" and "has changed" in got.err
    (item,) = ctxtop("index", "a.log", "--json").json["indexed"]
    assert item["source"]["expires_at"] and "earlier version" in ctxtop("get", item["earlier"]).err


def test_a_store_is_made_without_hard_links(ctxtop, project, monkeypatch):
    monkeypatch.delattr(os, "link")
    (project / "a.log").write_text("text\n")
    assert ctxtop("index", "a.log").code == 0


def test_a_log_that_rotates_by_a_link_is_named_until_it_is_indexed(ctxtop, project, home):
    for day in "12":
        (project / f"d{day}.log").write_text(f"day{day}word\n")
    (project / "current.log").symlink_to("d1.log")
    ctxtop("index", "current.log")
    (project / "current.log").unlink()
    (project / "current.log").symlink_to("d2.log")
    assert "current.log (the link now leads to d2.log)" in ctxtop("search", "day2word").err
    ctxtop("index", "current.log")
    assert "current.log" not in ctxtop("search", "day2word").out
    ctxtop("purge", "current.log", "-y")
    assert b"current.log" not in Store.of(project).path.read_bytes()


@pytest.mark.parametrize("zeros", [8, 63, 9001])
def test_zeros_that_a_crash_left_do_not_make_a_log_binary(ctxtop, project, zeros):
    (project / "a.log").write_bytes(b"INFO up\n" * 9 + b"\0" * zeros + b"FATAL ibis\n")
    assert "guess" not in ctxtop("index", "a.log").out and ctxtop("search", "fatal", "ibis").code == 0


@pytest.mark.parametrize("earlier", ["file", "pipe"])
@pytest.mark.parametrize("text", ["да\n", "да\nmore\n", "other größe\n"], ids=["same", "longer", "other"])
def test_piped_text_inherits_nothing_from_its_label(project, earlier, text):
    store = Store.of(project)
    terms = {"label": "note", "keep": 3600, "encoding": "koi8-r"}
    (project / "a.log").write_text("да\n")
    if earlier == "file":
        index_paths(store, ["a.log"], **terms)
    else:
        index_stream(store, io.BytesIO("да\n".encode()), origin="the command make", **terms)
    (indexed,) = index_stream(store, io.BytesIO(text.encode()), label="note").indexed
    assert (indexed.source.expires_at, indexed.source.file_path) == (None, None)
    if earlier == "file" or not text.startswith("да"):  # The same bytes keep their origin and encoding.
        assert (indexed.source.origin, "".join(store.stream_text("note"))) == (None, text)
