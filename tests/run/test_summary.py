import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.failures import finding as scan
from ctxtop.core.analysis.failures.summary import SUMMARY_BYTES, summarise


def summary(text, has_failed=False):
    return summarise(io.BytesIO(text.encode()), has_failed=has_failed)


def repeated(line, times=80):
    return "".join(f"{line.format(n)}\n" for n in range(times))


# Each has what passes, one failure, and the name, message, values and place that must be shown.
RUNS = {
    "failure after its title": (
        "    ✓ reports error {}",
        """  ● basket › sums
    expect(received).toBe(expected)
    Expected: 7
    Received: 9
      at run (node_modules/runner/index.js:3:1)
      at Object.toBe (lib/basket.test.js:12:5)
""",
        ["basket › sums", "Expected: 7", "Received: 9", "basket.test.js:12"],
    ),
    "message on the next line": (
        "test handles_error_{} ... ok",
        """---- sums stdout ----
thread 'sums' panicked at src/basket.rs:4:9:
no such sku
""",
        ["sums stdout", "no such sku", "basket.rs:4"],
    ),
    "name on two lines": (
        "    ✔ reports error {}",
        """  1) basket
       sums:
     TypeError: no price
      at Context.<anonymous> (basket.spec.js:3:8)
""",
        ["sums:", "TypeError: no price", "basket.spec.js:3"],
    ),
    "message of several lines": (
        "ok {} - reports an error",
        """not ok 81 - sums
  location: 'basket.test.js:3:1'
  error: |-
    coupon is not known
""",
        ["not ok 81 - sums", "coupon is not known", "basket.test.js:3"],
    ),
    "programs of the shell": (
        "step {}",
        "E: Unable to locate package foo\nssh: port 22: Connection refused\nsh: 1: tsx: not found\n",
        ["Unable to locate", "Connection refused", "tsx: not found"],
    ),
    "message before its title": (
        "--- PASS: TestError{} (0.00s)",
        """=== RUN   TestSums
    basket_test.go:8: total is 9, not 7
--- FAIL: TestSums (0.00s)
""",
        ["TestSums", "total is 9, not 7", "basket_test.go:8"],
    ),
    "error inside a library": (
        "/usr/include/c++/12/vector:{}:1: note: candidate: f(error_code)",
        """main.cpp:6:3:   required from here
/usr/include/c++/12/algorithm:40:2: error: no match for 'operator<'
""",
        ["no match for", "main.cpp:6"],
    ),
    "values below their labels": (
        "ok {} - reports an error",
        """File "basket.py", line 3, in basket.total
Failed example:
    total()
Expected:
    forty
    one
Got:
    fifty
""",
        ['"basket.py", line 3', "total()", "forty", "one", "fifty"],
    ),
    "finding above a pointer": (
        "ok {} - reports an error",
        """F401 [*] `os` imported but unused
 --> basket.py:1:8
  |
1 | import os
help: Remove it

F821 Undefined name `price`
 --> basket.py:2:3
""",
        ["2 errors", "F401", "basket.py:1:8", "F821", "basket.py:2:3"],
    ),
    "finding after its line and column": (
        "step {}",
        "basket.py:1:1: F401 'os' imported but unused\n",
        ["1 error", "basket.py:1:1: F401"],
    ),
    "difference with no word for an error": (
        "  ✔ reports error {}",
        """  ✘ [fail]: sums
  ✔ lists

  sums

  basket.test.js:4

  Difference (- actual, + expected):

  - 9
  + 7
""",
        ["sums", "basket.test.js:4", "- 9", "+ 7"],
    ),
    "output between rules": (
        " {}/161 shop:retries failed orders   OK     0.01s",
        """ 81/161 shop:sums   FAIL   0.01s   exit status 1
>>> MALLOC_PERTURB_=187 ./sums
――――― ✀  ―――――
total is 9
―――――――――――――
""",
        ["1 error", "shop:sums", "total is 9"],
    ),
    "finding marked by a cross": (
        "  {}:14  ⚠  Unexpected hex color  color-no-hex",
        """  81:6   ✖  Unexpected unknown property "colr"  property-no-unknown
""",
        ["1 error", "colr"],
    ),
    "traceback": (
        "step {}",
        """Traceback (most recent call last):
  File "basket.py", line 5, in total
    return loads(text)
  File "/usr/lib/python3.11/json/__init__.py", line 346, in loads
ValueError: no price
""",
        ["ValueError: no price", '"basket.py", line 5'],
    ),
}


@pytest.mark.parametrize("page_bytes", [200, 1 << 18])
@pytest.mark.parametrize(("passing", "failure", "wanted"), RUNS.values(), ids=RUNS)
def test_a_failure_is_shown_and_what_passed_is_not(passing, failure, wanted, page_bytes, monkeypatch):
    monkeypatch.setattr(scan, "_PAGE_BYTES", page_bytes)
    shown = summary(repeated(passing) + failure + repeated(passing) + "1 failed, 160 passed\n")
    assert [part for part in wanted if part not in shown] == []
    assert passing.format(3) not in shown and "node_modules" not in shown
    assert shown.endswith("1 failed, 160 passed")


@pytest.mark.parametrize("page_bytes", [200, 1 << 18])
@pytest.mark.parametrize("after", ["", "make: *** Error 255\n"])
@pytest.mark.parametrize(
    "failure",
    [
        "cart is empty at basket.pl line 1.",
        "the cart is empty",
        'divide by zero\n"expr {1/0}"\n(file "basket.tcl" line 2)',
        "In basket.sh line 2:\n^-- SC2086: Quote it.\nIn basket.sh line 3:\n^-- SC2086: Quote it.",
    ],
)
def test_a_failure_that_no_rule_knows_is_shown_if_the_command_failed(failure, after, page_bytes, monkeypatch):
    monkeypatch.setattr(scan, "_PAGE_BYTES", page_bytes)
    progress = "".join(f"Fetching {first}{second}\n" for first in "abcdefgh" for second in "klmnopqrst")
    output = f"{progress}{failure}\n{repeated('ok {} - reports an error')}{after}"
    shown = summary(output, has_failed=True).splitlines()
    wanted = [f"{number}: {line}" for number, line in enumerate(failure.splitlines(), 81)]
    assert shown[1 : len(wanted) + 1] == wanted
    assert wanted[0] not in summary(output)


def test_an_unusual_finding_is_shown_among_many_that_open_alike():
    usual = repeated(">> Issue: [B101] Use of assert.\n   Location: a.py:{}:0\n", 20)
    shown = summary(f"{usual}>> Issue: [B602] A call with shell=True.\n{usual}", has_failed=True)
    assert "shell=True" in shown and shown.count("Use of assert") <= 3


def test_a_test_that_is_listed_with_its_place_and_then_reported_counts_once():
    listed = "  ✘  1 basket.spec.js:4:1 › sums (4ms)\n" + repeated("  ✓  {} basket.spec.js:9:1 › lists")
    shown = summary(f"{listed}  1) basket.spec.js:4:1 › sums\n    Error: no price\n\n  1 test failed\n")
    assert shown.startswith("1 error,") and "no price" in shown


def test_a_warning_above_a_pointer_is_no_error():
    assert summary(repeated("step {}") + "warning: unused\n --> src/a.rs:1:1\n").startswith("Start and end")


def test_repeats_are_folded_with_their_count():
    shown = summary(
        repeated("____ test_{0} ____\ntests/t{0}.py:1: in <module>\nE   ImportError: no basket", 11)
        + "11 errors in 1s"
    )
    assert shown.count("ImportError") == 1 and "no basket  (×11)" in shown


def test_failures_that_differ_in_their_values_stay_apart():
    shown = summary(repeated("● sums\nExpected: 7\nReceived: {}", 3))
    assert [f"Received: {n}" in shown for n in range(3)] == [True, True, True]


def test_too_many_errors_are_grouped_by_their_code():
    words = [first + second for first in "abcdefghij" for second in "klmnopqrst"]
    shown = summary(
        "".join(
            f"a.ts({n},1): error TS200{n % 4}: {word} {'is wrong ' * 9}\n" for n, word in enumerate(words)
        )
    )
    assert shown.startswith("100 errors, of 4 kinds") and shown.count("(×25)") == 4


def test_the_one_odd_error_of_a_noisy_log_is_shown():
    noise = repeated("12:00:{0} ERROR retry {0} timed out", 3000)
    shown = summary(noise * 3 + "12:30:00 FATAL disk is full\n" + noise)
    assert "FATAL disk is full" in shown and shown.startswith("12,001 errors")


LINES = [line for passing, failure, _ in RUNS.values() for line in (passing, *failure.splitlines())]


@given(st.lists(st.sampled_from([*LINES, "error: " + "é" * 900, ""]), max_size=300), st.booleans())
def test_a_summary_fits_and_gives_true_line_numbers(lines, has_failed):
    lines = [f"{line} {chr(97 + n % 26) * (n % 7)}".rstrip() for n, line in enumerate(lines)]
    shown = summary("\n".join(lines), has_failed)
    assert len(shown.encode()) <= SUMMARY_BYTES
    for row in shown.splitlines()[1:]:
        number, _, text = row.partition(": ")
        assert text.partition("  (×")[0].strip("…- ")[:11] in lines[int(number) - 1]


def scenario(name, *ending):
    steps = [f"  Scenario: {name}  # cart.feature:1", "    Given a cart  # steps.py:2", *ending]
    return "\n".join(steps) + "\n\n"


def test_a_failed_step_is_shown_with_its_own_scenario_and_no_other():
    passing = scenario("lists errors") * 40
    shown = summary(passing + scenario("pays", "      ASSERT FAILED: 20 is not 25") + passing + "1 failed\n")
    assert shown.startswith("1 error") and "Scenario: pays" in shown and "20 is not 25" in shown
    assert "lists errors" not in shown


def test_a_message_that_no_rule_knows_is_shown_under_its_verdict():
    passing = repeated("Lists Errors {}   | PASS |\n" + "-" * 30)
    shown = summary(f"{passing}Pays   | FAIL |\n80 != 85\n{'-' * 30}\n{passing}1 failed, 160 passed\n")
    assert [row.partition(": ")[2] for row in shown.splitlines()[1:]] == [
        "Pays   | FAIL |",
        "80 != 85",
        "1 failed, 160 passed",
    ]


@pytest.mark.parametrize(
    "ignored",
    [
        "[ERROR]: Task failed\nOrigin: play.yml:3:5\n\nfatal: [web]: FAILED! => optional\n...ignoring\n",
        "ls: optional: No such file or directory\nmake: [Makefile:2: all] Error 2 (ignored)\n",
    ],
)
def test_an_error_that_the_program_ignored_is_not_a_failure(ignored):
    shown = summary(ignored + repeated("step {}") + "fatal: the till is locked\n")
    assert shown.startswith("1 error") and "optional" not in shown and "Task failed" not in shown


def test_a_failure_just_before_an_ignored_one_is_kept():
    output = "fatal: [db]: FAILED! => locked\n\nfatal: [web]: FAILED! => optional\n...ignoring\n"
    shown = summary(output + repeated("step {}"))
    assert "locked" in shown and "optional" not in shown


def test_a_mention_of_an_error_is_shown_when_nothing_is_surer():
    assert "An error occurred" in summary(repeated("step {}") + "An error occurred\n" + repeated("step {}"))


def test_a_long_report_on_one_line_is_shown_whole_where_there_is_room():
    report = f'fatal: FAILED! => {{"cmd": "{"x " * 200}", "stderr": "locked"}}\n'
    assert '"stderr": "locked"' in summary(repeated("step {}") + report + repeated("step {}"))
