import pytest

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.matcher import (
    Fit,
    Query,
    Term,
    checked_text,
    holds,
    key_stems,
    key_words,
    query_words,
    stem,
)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("shipment_lost?", ["shipment_lost"]),
        ('"payment declined", (again).', ["payment", "declined", "again"]),
        ("C++ => $? a[0] --force .env", ["C++", "=>", "$?", "a[0]", "--force", ".env"]),
        ("parse() f(x)? f(x", ["parse", "f(x)", "f(x"]),
        ("the user's Key key", ["the", "user", "Key"]),
    ],
)
def test_words_lose_the_marks_of_a_sentence_and_keep_their_own(typed, words):
    assert query_words(typed) == words
    assert [term.word for term in Query(typed).terms] == words


@pytest.mark.parametrize(
    ("typed", "keywords"),
    [
        ("where are skills loaded from", ["skills", "loaded"]),
        ("to be or not", ["to", "be", "or", "not"]),
        ("why doesn’t it load, I wonder, when it loads", ["load", "wonder"]),
        ("column NOT NULL", ["column", "NOT", "NULL"]),
        ("I want IS null", ["want", "IS", "null"]),
    ],
)
def test_keywords(typed, keywords):
    assert [term.word for term in Query(typed).keywords] == keywords


@pytest.mark.parametrize(
    ("word", "text", "spelling", "fit"),
    [
        ("Load", "a LOAD.", "load", Fit.EXACT),
        ("loads", "was loaded", "loaded", Fit.FORM),
        ("retries", "one retry", "retry", Fit.FORM),
        ("retry", "it retried", "retried", Fit.FORM),
        ("hope", "hoping", "hoping", Fit.FORM),
        ("possible", "a possibility", "possibility", Fit.FORM),
        ("use", "using it", "using", Fit.FORM),
        ("exception", "NullPointerException", "exception", Fit.PART),
        ("state", "a statstates", "state", Fit.PART),
        ("500", "15003", "500", Fit.PART),
        ("500", "a 5003", "500", Fit.PART),
        ("500", "1500 a", "500", Fit.PART),
        ("gr", "größe", "gr", Fit.PART),
        ("500", "“500”", "500", Fit.EXACT),
        ("io", "ios", "io", Fit.PART),
        ("max_tokens", "x max-tokens", "max-tokens", Fit.FORM),
        ("max_tokens", "maxTokens: 5", "maxtokens", Fit.FORM),
        ("sub-agent", "a sub agent", "sub agent", Fit.FORM),
        ("status=500", '{"status": 500}', 'status": 500', Fit.FORM),
        ("status:ok", "status=ok", "status=ok", Fit.FORM),
        ("支付", "今天支付失败", "支付", Fit.EXACT),
    ],
)
def test_how_a_text_has_a_term(word, text, spelling, fit):
    term, folded = Term(word), fold(text)
    ((start, end, found),) = term.occurrences(folded)
    assert (folded[start:end].decode(), found, term.fit(folded)) == (spelling, fit, fit)
    assert holds(text, word)
    assert term.stands_in(folded) is (fit is not Fit.PART)
    assert term.root in folded
    assert Query(word).spellings(text) == [spelling]


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("state", "status"),
        ("universe", "university"),
        ("loads", "unloaded"),
        ("C++", "plan C"),
        ("a.c", "abc"),
        ("2024-01", "202401"),
        ("a-b", "a b"),
        ("max_tokens", "climax tokens"),
        ("is", "i"),
    ],
)
def test_what_is_no_match(word, text):
    assert not holds(text, word)
    assert Term(word).fit(fold(text)) is None


def test_the_best_fit_counts_wherever_it_stands():
    assert Term("load").fit(b"loaded unload") is Fit.FORM
    assert Term("load").fit(b"unload loaded load unload") is Fit.EXACT


def test_every_form_of_a_word_holds_its_root():
    families = (
        "retry retries|able|ability abilities|create creating created|run running|happy happiness|sky skies"
    )
    for family in families.split("|"):
        for word in family.split():
            assert all(Term(word).root in form.encode() for form in family.split())
            assert len(Term(word).root) >= 2


@pytest.mark.parametrize(
    ("word", "slight"), [("88421", True), ("z7a", True), ("api", True), ("disk", False), ("=>", False)]
)
def test_numbers_and_short_words_are_slight(word, slight):
    assert Term(word).slight is slight


@pytest.mark.parametrize(
    ("query", "text", "found"),
    [
        ("status 500", '"status":500,', True),
        ("status 500", '"status":200,"ms":500', False),
        ("status 500", "status 5001", False),
        ("status 500", "mystatus 500", False),
        ("status 500", "status\n500", False),
        ("no no =>", "no no =>x", True),
        ("--force it", "x--force it", True),
        ("-f it", "x-f it", True),
        ("a- it", "xa- it", False),
        ("it -f", "it -fx", False),
        ("it f-", "it f-x", True),
    ],
)
def test_phrase(query, text, found):
    assert bool(Query(query).phrase.search(fold(text))) is found


@pytest.mark.parametrize(
    ("typed", "is_question"), [("disk full error", False), ("disk full error code", True), ("the disk", True)]
)
def test_a_few_bare_words_are_no_question(typed, is_question):
    assert Query(typed).is_question is is_question


def test_the_root_of_a_joined_word_is_its_longest_piece():
    assert (Term("max_tokens").root, Term("c++").root, Term("io").stem) == (b"tokens", b"c++", b"")


def test_the_pieces_of_a_joined_term_are_added_within_the_limit():
    query = Query("where is express.static in a.b")
    assert query.with_pieces_of(query.terms).text == "where is express.static in a.b express static"
    assert query.with_pieces_of(query.terms[:2]) is query
    full = Query(" ".join(["express.static", *map(str, range(62))]))
    assert full.with_pieces_of(full.terms).terms[-1].word == "express"


def test_a_root_is_as_long_as_it_can_be():
    assert [Term(word).root for word in ("dying", "skies", "retries")] == [b"d", b"sk", b"retr"]
    assert Term("lying").root == b"l" and Term("hoping").root == b"hop"


def test_missing_names_keywords_only():
    assert [term.word for term in Query("is the disk full").missing(b"disks")] == ["full"]


def test_a_query_from_an_ascii_locale_is_read_as_its_bytes_meant():
    assert Query("größe".encode().decode("ascii", "surrogateescape")).text == "größe"
    assert Query("größe".encode("cp1252").decode("ascii", "surrogateescape")).text == "größe"
    assert Query(" a\0b\n\ud800").text == "a b ?"


def test_limits():
    assert Query("x" * 2000).terms
    assert len(Query(" ".join(map(str, range(64)))).terms) == 64
    for text, problem in [
        ("x" * 2001, "2,000 characters"),
        (" ".join(map(str, range(65))), "64 words"),
        (" \0", "empty"),
        ("\x1b[0m", "empty"),
    ]:
        with pytest.raises(CtxtopError, match=problem):
            Query(text)


def test_a_blank_expression_is_refused():
    with pytest.raises(CtxtopError, match="empty"):
        checked_text(" ")


def test_key_words_and_stems():
    assert key_words(["The", "disk"]) == ["disk"]
    assert key_words(["the", "it"]) == ["the", "it"]
    assert key_stems("Don’t touch the migrations!") == {b"touch", stem(b"migration")}
