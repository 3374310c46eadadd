import pytest

from ctxtop.core.search.matcher import Query
from ctxtop.core.search.slices import best_slice

NOISE = "2027-01-02 09:00:00 INFO all is well\n" * 9
PYTHON = (
    "2027-01-02 09:00:01 ERROR request failed\nTraceback (most recent call last):\n"
    + "".join(
        f'  File "shop/step{n}.py", line {n}, in step{n}\n    return step{n + 1}(order)\n' for n in range(7)
    )
    + "KeyError: 'currency'\n"
)
PYTEST = (
    "Traceback:\n"
    + "shop/cart.py:3: in <module>\n    import toolz\n" * 7
    + "E   ModuleNotFoundError: toolz\n"
)
JAVA = (
    "2027-01-02 09:00:01 ERROR request failed\njava.lang.IllegalStateException: closed\n"
    + "".join(f"\tat shop.Step{n}.run(Step{n}.java:{n})\n" for n in range(9))
    + "Caused by: java.io.IOException: pipe\n\tat shop.Pipe.write(Pipe.java:3)\n\t... 9 more\n"
)


def sliced(text, query):
    return best_slice(text, Query(query))


@pytest.mark.parametrize(
    ("trace", "query"),
    [(PYTHON, "KeyError"), (PYTHON, "step3.py"), (PYTHON, "request failed"), (JAVA, "Step5"), (JAVA, "pipe")],
)
def test_a_stack_trace_comes_whole(trace, query):
    assert sliced(NOISE + trace + NOISE, query).text == trace.rstrip()


def test_a_trace_in_pytests_style_comes_whole():
    assert sliced(f"Hint: check the names.\n{PYTEST}____ ERROR ____\n", "ModuleNotFoundError").text.endswith(
        PYTEST.rstrip()
    )


def test_a_logs_line_comes_alone():
    line = "2027-01-02 09:00:01 WARN walrus"
    found = sliced(f"{NOISE}{line}\n{NOISE}", "walrus")
    assert (found.text, found.line, found.cut_before, found.cut_after) == (line, 10, False, False)


def test_short_lines_bring_few_neighbours():
    numbers = "".join(f"{number}\n" for number in range(9)) * 9
    assert sliced(f"{numbers}error durian", "durian").text == "7\n8\nerror durian"


def test_a_paragraph_comes_whole():
    paragraph = "It starts here,\n" + "and goes on for a good while,\n" * 12 + "to the walrus."
    other = "Something else entirely, at some length.\n" * 9
    assert sliced(f"{other}\n{paragraph}\n\n{other}", "walrus").text == paragraph


def test_a_function_comes_with_its_head():
    function = (
        "@cached\ndef settle(order):\n    total = 0\n\n" + "    total += order.next()\n" * 10 + "    walrus()"
    )
    other = "def other():\n" + "    pass\n" * 50
    assert sliced(f"{other}\n\n{function}\n\n\n{other}", "walrus").text == function


def test_a_long_line_is_cut_around_the_words_from_a_sentences_start():
    text = "Some words here. " * 100 + "The walrus has two tusks. " + "More words. " * 100
    found = sliced(text, "tusk walrus")
    assert found.text.startswith("Some words") and "The walrus has two tusks." in found.text
    assert (found.cut_before, found.cut_after, found.match) == (True, True, "approximate")
    assert text[found.start : found.end] == found.text and len(found.text) <= 240


def test_what_a_text_lacks():
    assert sliced("a walrus", "zebra") is None
    found = sliced("a walrus", "the walrus and zebra")
    assert (found.match, found.missing) == ("partial", ("zebra",))


@pytest.mark.parametrize(
    "filler", ["Straße ﬁn ", r"caf\u00e9 \ud83d\ude00 ", "\x1b[31mred\x1b[0m ", "\x1b]0;a b\x07title "]
)
def test_a_word_is_cut_from_far_into_a_line_that_folds_to_another_length(filler):
    line = f"{filler * 2000} needle {filler * 2000}"
    found = sliced(line, "needle")
    assert " needle " in found.text and found.start < line.index("needle") < found.end < len(line)
