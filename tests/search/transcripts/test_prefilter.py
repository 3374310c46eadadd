import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts import prefilter
from ctxtop.core.search.transcripts.prefilter import Prefilter
from tests.builders import prose

LETTERS = 'abEsy1_-=/"\\<éÉßяЯ支…²ำﾒİ\u0301ﬁ'


@given(
    st.text(LETTERS, min_size=1, max_size=6),
    st.text(LETTERS + " \n", max_size=6),
    st.sampled_from([str, str.upper, str.lower]),
    st.booleans(),
)
def test_no_text_that_matches_is_ruled_out(word, around, case, escaped):
    text, query = f"{around}{case(word)}{around}", Query(word)
    if not query.missing(fold(text)):
        assert Prefilter(query).in_record(json.dumps(text, ensure_ascii=escaped).encode(), 1)


@pytest.mark.parametrize("escapes", [0, 1, 2])
@pytest.mark.parametrize(
    ("typed", "written"),
    [
        *(
            (word, word)
            for word in ("ทำงาน", "ﾒﾓﾘ", "40m²", "Acme™", "№12345", "手順①", "wait…", "支付" * 20)
        ),
        *(
            ("ngrok", word)
            for word in ("ng\x1b[31mrok", "ng\x1b[38:5:2mrok", "ｎｇｒｏｋ", "𝐧𝐠𝐫𝐨𝐤", "ng\ufeffrok")
        ),
        ("ẩƒ", "ẨƑ"),
        ("café", "CAFE\u0301"),
        ("café", "caf\\u00e9"),
    ],
)
def test_every_spelling_that_the_matcher_accepts(typed, written, escapes):
    data = json.dumps(f"so {written} it is", ensure_ascii=escapes > 0)
    data = json.dumps(data) if escapes == 2 else data
    assert not Query(typed).missing(fold(written))
    assert Prefilter(Query(typed)).in_record(data.encode(), 1)
    assert not Prefilter(Query("zqabsent")).in_record(data.encode(), 1)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9000], lambda data: data[:9000] + bytes(200) + data[9200:]]
)
def test_a_damaged_archive_is_no_miss(tmp_path, damage):
    lines = "".join(f'"{prose(100, seed)}"\n' for seed in range(2000))
    path, packed = (
        tmp_path / "s.jsonl.zst",
        zstandard.ZstdCompressor(write_checksum=True).compress(lines.encode()),
    )
    path.write_bytes(packed)
    assert not Prefilter(Query("quokka")).in_file(str(path), 1)
    path.write_bytes(damage(packed))
    with pytest.raises(CtxtopError, match="cut short or damaged"):
        Prefilter(Query("quokka")).in_file(str(path), 1)


def test_a_word_across_two_pieces_of_a_file(tmp_path):
    path = tmp_path / "s.jsonl"
    for shift in range(-6, 4):
        path.write_bytes(b"x" * (prefilter._PIECE_BYTES + shift) + b"NGROK" + b"y" * 9)
        assert Prefilter(Query("ngrok")).in_file(str(path), 1)
    assert not Prefilter(Query("tunnel")).in_file(str(path), 1)


def test_the_keywords_must_share_a_record(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text('"ngrok"\n"tunnel"\n')
    assert [Prefilter(Query("ngrok tunnel")).in_file(str(path), n) for n in (1, 2)] == [
        True,
        False,
    ]
