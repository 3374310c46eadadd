import json

from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.base.decoding import fold
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts import probes
from ctxtop.core.search.transcripts.probes import Probes

LETTERS = 'abEsy1_-=/"\\<éÉßяЯ支'


@given(
    st.text(LETTERS, min_size=1, max_size=6),
    st.text(LETTERS + " \n", max_size=6),
    st.sampled_from([str, str.upper, str.lower]),
    st.booleans(),
)
def test_no_text_that_matches_is_ruled_out(word, around, case, escaped):
    text, query = f"{around}{case(word)}{around}", Query(word)
    if not query.missing(fold(text)):
        assert Probes(query, thorough=True).in_record(json.dumps(text, ensure_ascii=escaped).encode(), 1)


def test_only_a_thorough_look_sees_through_colour_codes_and_width():
    for text in ("ng\x1b[31mrok", "ｎｇｒｏｋ"):
        data = json.dumps(text, ensure_ascii=False).encode()
        assert [Probes(Query("ngrok"), thorough=each).in_record(data, 1) for each in (False, True)] == [
            False,
            True,
        ]


def test_a_word_across_two_pieces_of_a_file(tmp_path):
    path = tmp_path / "s.jsonl"
    for shift in range(-6, 4):
        path.write_bytes(b"x" * (probes._PIECE_BYTES + shift) + b"NGROK" + b"y" * 9)
        assert Probes(Query("ngrok"), thorough=False).in_file(str(path), 1)
    assert not Probes(Query("tunnel"), thorough=False).in_file(str(path), 1)


def test_the_keywords_must_share_a_record(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text('"ngrok"\n"tunnel"\n')
    assert [Probes(Query("ngrok tunnel"), thorough=False).in_file(str(path), n) for n in (1, 2)] == [
        True,
        False,
    ]
