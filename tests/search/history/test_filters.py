import json
import os
import random

import pytest
import zstandard

from ctxtop.core.base.cache import cache_path
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.history import archive as filters
from ctxtop.core.search.history.archive import Filters
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts import prefilter
from ctxtop.core.search.transcripts.prefilter import Prefilter
from tests.builders import Claude, prose
from tests.search.history.test_search import IDS, find, put, said


@pytest.fixture(autouse=True)
def filter_everything(monkeypatch, home):
    monkeypatch.setattr(filters, "_SMALLEST_FILE", 0)
    monkeypatch.setattr(filters, "_WORTH_BUILDING", 1)


def build(path, job=None):
    first = Filters()
    first.rule_out(str(path), Prefilter(Query("anything")), 1)
    first.build_missing(job or Job())


def is_ruled_out(path, query, least=1):
    return Filters().rule_out(str(path), Prefilter(Query(query)), least)


@pytest.fixture
def transcript(project, home):
    log = Claude(cwd=project, id=IDS[0])
    log.user("Start the NgrokTunnel.")
    log.reply(prose(500))
    return put(log, home / f".claude/projects/shop/{IDS[0]}.jsonl")


@pytest.mark.parametrize("seed", range(40))
def test_what_a_scan_would_find_is_never_ruled_out(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(prefilter, "_PIECE_BYTES", 1500)
    chance = random.Random(seed)
    letters = [*'abcdKsS19_-/" éÉßяЯ支ﬁｎ…ำ', "\x1b[31m"]
    text = "".join(chance.choices(letters, k=3000))
    data = json.dumps(text, ensure_ascii=seed % 2 == 0).encode()
    name, content = [
        ("s.json", data),
        ("s.json", data.decode().encode("utf_16")),
        ("s.jsonl.zst", zstandard.compress(data + b"\n")),
        ("s.json", b"".join(data[at : at + 90] + chance.randbytes(2) for at in range(0, len(data), 90))),
        ("s.jsonl", data),
    ][seed % 5]
    path = tmp_path / name
    path.write_bytes(content)
    build(path)
    starts = (chance.randrange(len(text)) for _ in range(60))
    words = [word for at in starts for word in text[at : at + chance.randint(1, 12)].swapcase().split()]
    words = [word for word in words if "\x1b" not in word]
    found = [word for word in words if Prefilter(Query(word)).in_file(str(path), 1)]
    assert len(found) > 10
    assert [word for word in found if is_ruled_out(path, word)] == []
    assert is_ruled_out(path, "zqabsentword")


def test_a_later_search_reads_no_transcript_that_lacks_the_word(transcript, monkeypatch):
    assert said("zqabsentword") == []
    assert said("tunnel") == said("NGROK") == [("user", "seen")]
    monkeypatch.delattr(Prefilter, "in_file")
    assert said("zqabsentword") == said("ngrok zqabsentword") == []


def test_a_question_may_lack_one_word_of_three(transcript):
    build(transcript)
    assert [is_ruled_out(transcript, "start ngrok zqabsentword", least) for least in (2, 3)] == [False, True]
    assert find("start ngroktunnel zqabsentword").hits[0].missing == ("zqabsentword",)


def test_a_change_is_found_even_if_size_and_time_are_kept(transcript):
    build(transcript)
    assert is_ruled_out(transcript, "zqplantword")
    before = transcript.stat()
    transcript.write_text(transcript.read_text().replace("NgrokTunnel", "zqplantword"))
    while transcript.stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock is coarse.
        transcript.touch()
    os.utime(transcript, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert said("zqplantword") == [("user", "seen")]


@pytest.mark.parametrize(("age", "filtered_again"), [(60, False), (7200, True)])
def test_a_session_gets_a_new_filter_once_it_has_stopped_growing(transcript, age, filtered_again):
    build(transcript)
    with transcript.open("a") as file:
        file.write("\n")
    os.utime(transcript, (0, transcript.stat().st_mtime - age))
    build(transcript)
    assert is_ruled_out(transcript, "zqabsentword") == filtered_again


@pytest.mark.parametrize("fill", [b"", b"\0"])
def test_a_filter_that_a_crash_left_short_or_zeroed_hides_nothing(transcript, fill):
    build(transcript)
    whole = cache_path().read_bytes()
    for kept in range(0, len(whole), 512):
        cache_path().write_bytes(whole[:kept] + fill * (len(whole) - kept))
        assert not is_ruled_out(transcript, "ngroktunnel")


def test_a_few_small_transcripts_get_no_filter(transcript, monkeypatch):
    monkeypatch.setattr(filters, "_WORTH_BUILDING", transcript.stat().st_size + 1)
    assert said("zqabsentword") == []
    assert not is_ruled_out(transcript, "zqabsentword")


def test_a_search_answers_where_filters_cannot_be_saved(transcript):
    cache_path().mkdir(parents=True)
    assert said("ngrok") == [("user", "seen")]


def test_building_can_be_cancelled(transcript):
    with pytest.raises(Cancelled):
        build(transcript, Job(cancelled=lambda: True))


@pytest.mark.parametrize("purge", [["--caches"], ["--all", "--yes"]])
def test_the_caches_hold_no_text_and_are_listed_and_purged(ctxtop, transcript, purge):
    ctxtop("search", "ngrok", "--sessions")
    ctxtop("status", transcript)
    (cache,) = ctxtop("sources", "--json").json["caches"]
    assert (cache["name"], cache["size"]) == ("cache.db", cache_path().stat().st_size)
    assert "purge --caches" in ctxtop("sources").out and "cache.db" in ctxtop("sources", "--all").out
    assert [file for file in data_home().rglob("*") if file.is_file()] == [cache_path()]
    assert b"ngrok" not in cache_path().read_bytes().lower()
    assert cache_path().stat().st_mode & 0o77 == 0
    assert "Removed caches" in ctxtop("purge", *purge).out
    assert not cache_path().exists()
