import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.base.text import byte_size, one_line, safe_json, short_count, visible


@given(st.text(st.characters(exclude_categories=())))
def test_no_control_character_survives(text):
    shown = visible(text)
    assert {c for c in shown if unicodedata.category(c) in ("Cc", "Cs")} <= {"\n", "\t"}
    assert visible(shown) == shown


def test_escapes_become_marks():
    assert visible("\x1b]0;title\x07 \u202eabc\x9b") == "␛]0;title␇ <U+202E>abc<U+009B>"
    assert one_line("a\n  b\tc" + "x" * 50, 8) == "a b cxx…"


@pytest.mark.parametrize(
    ("number", "text"),
    [(950, "950"), (17_940, "17.9K"), (200_000, "200K"), (999_999, "1M"), (-1500, "-1.5K")],
)
def test_short_count(number, text):
    assert short_count(number) == text


def test_byte_size():
    assert [byte_size(n) for n in (5, 1500, 69_000, 999_999, 2e9)] == [
        "5 B",
        "1.5 KB",
        "69 KB",
        "1.0 MB",
        "2.0 GB",
    ]


def test_json_spells_out_a_name_that_is_not_utf_8():
    name, spelt = "caf\udce9\u202e", "caf\\udce9\u202e"
    data = safe_json({name: (name, Path(name), 1.5, None)})
    assert (json.loads(data), data.isascii()) == ({spelt: [spelt, spelt, 1.5, None]}, True)
