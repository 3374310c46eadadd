import pytest

from ctxtop.core.api.advice import advice_page, advise
from ctxtop.core.base.errors import Cancelled
from tests.advice.sessions import Cached, edit, grow
from tests.builders import prose


def lines(first, last, seed=""):
    return "\n".join(f"{number:6}\t{prose(10, f'{seed}{number}')}" for number in range(first, last))


def read(claude, file, text, **range_):
    (use,) = claude.reply(tools=[("Read", {"file_path": f"{claude.cwd}/{file}", **range_})])
    claude.result(use, text)


@pytest.fixture
def claude():
    builder = Cached()
    builder.user("Go.")
    return builder


@pytest.fixture
def waste(claude, tmp_path):
    return lambda: advise(grow(claude, 5, 10).load(tmp_path)).waste


def test_code_and_diffs_that_are_read_once_are_no_waste(claude, waste):
    read(claude, "cart.py", lines(0, 900))
    edit(claude, "cart.py")
    claude.run("sed -n '1,900p' stock.py", lines(0, 900, "stock"))
    claude.run("git diff main", lines(0, 900, "diff"))
    assert waste() == []


def test_only_the_lines_that_the_window_held_count(claude, waste):
    read(claude, "cart.py", lines(0, 200), limit=200)
    claude.run("sed -n '150,350p' cart.py", lines(150, 350))
    (row,) = waste()
    assert (row.by, row.label, row.kind, row.runs, row.call, row.calls) == (
        "file",
        "cart.py",
        "repeated",
        2,
        3,
        5,
    )
    assert row.tokens == pytest.approx(claude.tokens(lines(150, 200)), rel=0.1)


def test_many_small_runs_of_one_command_add_up(claude, waste):
    read(claude, "server.log", prose(5000))
    for run in range(30):
        claude.run(f"cd api && rg -n word{run}", prose(1800, run))
    search, log = waste()
    each = claude.tokens(prose(1800))
    assert (search.by, search.label, search.runs, log.label) == ("command", "rg", 30, "server.log")
    assert search.tokens == pytest.approx(30 * (each - 1000), rel=0.05)
    assert search.window_share == pytest.approx(30 * each / claude.prompts[-1], rel=0.05)
    # Written to the cache once, and read on each later call.
    assert log.cost_usd * 1e6 == pytest.approx(log.tokens * (6.25 + 34 * 0.5), rel=0.01)


def test_a_habit_of_printing_files_is_one_row(claude, waste):
    for run in range(12):
        claude.run(f"nl -ba part{run // 2}.go", lines(0, 60, run // 2))
    (row,) = waste()
    assert (row.label, row.runs, row.kind) == ("nl", 12, "repeated")
    assert row.tokens == pytest.approx(row.total_tokens / 2, rel=0.02)


def test_advice_can_be_cancelled(claude, tmp_path):
    with pytest.raises(Cancelled):
        advice_page(grow(claude, 2).load(tmp_path), cancelled=lambda: True)


def test_with_no_price_the_next_step_is_worth_what_the_table_shows(ctxtop, tmp_path):
    claude = Cached(model="homemade-7b")
    claude.user("Go.")
    claude.run("make", prose(6000))
    out = ctxtop("advise", grow(claude, 30, 10).write(tmp_path / "s.jsonl")).out
    kept_out = out.partition("would have kept out ")[2].partition(". ")[0]
    assert f"Next, for up to {kept_out} tokens a call:" in out
