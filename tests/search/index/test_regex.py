"""`--regex` finds the lines that Python's `re` finds."""

import json
import random
import re

import pytest

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.index import chunks as lines
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.ingest import Text, index_texts
from ctxtop.core.search.store.sessions import keep_text, session_store
from ctxtop.core.search.store.store import Store

WORDS = ["error", "88421", "{", "}", "{e}", "größe", "支払", "Warn", "x", "# title"]
STARTS = ["", "", "^", r"\A", r"\b", r"(?<!\s)", "^(?!.*error)"]
PARTS = [
    "error",
    "88421",
    "[^{]",
    r"\s",
    "größe",
    "Warn",
    "x{e}",
    "{e}",
    ".*",
    ".{4200}",
    "[^x]*+",
    "(x|支払)",
]
ENDS = ["", "", "$", r"\Z", r"(?!\s)"]


def random_line(pick):
    filler = pick.choice([0, 0, 0, 0, 5, 4070, 4096, 9000])
    words = [*pick.choices(WORDS, k=pick.randrange(4)), ("pad," * filler)[:filler]]
    pick.shuffle(words)
    return pick.choice(["", " "]).join(words)


def random_pattern(pick):
    return pick.choice(STARTS) + "".join(pick.sample(PARTS, pick.randrange(3))) + pick.choice(ENDS) or "^$"


def assert_agrees_with_re(index, text_lines, pick):
    for pattern in ["error.*88421", "^[^{]", *(random_pattern(pick) for _ in range(12))]:
        expression = re.compile(pattern, 0 if "Warn" in pattern else re.IGNORECASE)
        expected = [number for number, line in enumerate(text_lines, 1) if expression.search(line)]
        reply = index.search(pattern, regex=True, limit=40, log=False)
        assert reply.matched_lines == len(expected), pattern
        found = [hit.line for hit in reply.hits]
        assert set(found) <= set(expected) and found[:1] == expected[:1], pattern
        # A hit shows the short lines around its own, and those get no hit of their own.
        assert {number for number in expected if len(text_lines[number - 1]) > 4000} <= set(found), pattern


@pytest.mark.parametrize("seed", range(12))
def test_a_stored_text_matches_line_by_line(project, seed):
    pick = random.Random(seed)
    text_lines = [*(random_line(pick) for _ in range(14)), random_line(pick) + "end"]
    newline = ["\n", "\r\n"][seed % 2]
    text = newline.join(text_lines) + pick.choice(["", newline])
    store = Store.of(project)
    index_texts(store, [Text("text", text.encode(["utf_8", "utf_8_sig", "utf_16"][seed % 3]))])
    assert_agrees_with_re(Index([store]), text_lines, pick)


@pytest.mark.parametrize("seed", range(3))
def test_a_transcript_that_was_kept_for_a_session_matches_line_by_line(project, seed):
    pick = random.Random(seed)
    records = [json.dumps({"role": "tool", "content": random_line(pick)}) for _ in range(15)]
    keep_text(project, "1a2b3c4d", "Read", "\n".join(records) + "\n")
    assert_agrees_with_re(Index([Store.of(project), session_store(project, "1a2b3c4d")]), records, pick)


def test_a_hit_on_a_long_line_shows_its_match(project):
    store = Store.of(project)
    coloured = "\x1b[32mgröße\x1b[0m, " * 3000
    index_texts(store, [Text("text", f"first\n{coloured}order 88421 {coloured}\n")])
    (hit,) = Index([store]).search(r"order \d+", regex=True).hits
    assert hit.line == 2 and "order 88421" in hit.text and b"order 88421" in store.get(hit.address)


def test_a_common_start_does_not_make_a_long_line_take_too_long(project):
    store = Store.of(project)
    index_texts(store, [Text("text", "88421 " + "error " * 100_000 + "\nerror 88421\n")])
    assert [hit.line for hit in Index([store]).search("error.*88421", regex=True).hits] == [2]


def test_short_patterns_agree_with_re_on_short_lines():
    pick = random.Random(1)
    atoms = ["a", "b", "[ab]", ".*", ".+", ".*?", "a?", "b+", "|", "^", "$", r"\b", r"\s", "(a|bb)", "a{2}"]
    for _ in range(400):
        text = "".join(pick.choices(atoms, k=pick.randint(1, 5)))
        pattern = lines.LinePattern(text)
        for _ in range(20):
            line = "".join(pick.choices("ab ", k=pick.randrange(8)))
            found = re.search(text, line)
            assert pattern.span_in(line) == (found and found.span()), (text, line)


def test_a_line_past_the_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(lines, "_LONGEST_LINE", 10_000)
    store = Store.of(project)
    index_texts(store, [Text("text", "first\n" + "word " * 3000)])
    with pytest.raises(CtxtopError, match="Line 2 of text is longer"):
        Index([store]).search("word", regex=True)


@pytest.mark.parametrize(
    "pattern",
    [
        "((a{1000}){1000}){100}",
        "a{99999999}",
        "(?:[)(]{1000,}){1000,2000}",
        "(?x)(a{1000}) {1000}",
        "(a{1000})(?#note){1000}",
        "(" * 20 + "a" + ")+" * 20,
    ],
)
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern):
    with pytest.raises(CtxtopError, match="too large"):
        lines.LinePattern(pattern)


def test_large_optional_counts_are_allowed():
    assert lines.LinePattern(r"(\w{0,5000} ){0,5000}.{20000}").span_in("a" * 20_000) == (0, 20_000)
