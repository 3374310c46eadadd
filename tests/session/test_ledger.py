import pytest

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import Basis
from ctxtop.core.session.ledger import Ledger
from tests.agents.following import catch_up, everything
from tests.builders import Claude, prose, short_session
from tests.session.logs import long_session


def test_stays_and_the_biggest_step(tmp_path):
    log = short_session(Claude())
    log.compact("Short.", 5000)
    log.run("ls", prose(300))
    session = log.load(tmp_path)
    ledger = session.ledger
    big = ledger.biggest_step.biggest_arrival
    assert (ledger.biggest_step.number, big.label) == (2, "Bash cat access.log")
    assert ledger.lifetimes()[big][:2] == (2, 4)
    arrived, gone = ledger.coming(session.reader.tip, session.model)
    assert ([block.label for block in arrived], gone) == (["Bash ls", "Bash ls"], [])


def test_a_long_unbroken_session_is_freed_without_recursion(tmp_path):
    log = Claude()
    for _ in range(3000):
        log.user("a")
        log.reply("b")
    ledger = log.load(tmp_path).ledger
    assert len(ledger.window(1500)) == 3000


def test_peaks_are_kept_for_the_session_and_for_each_model(tmp_path):
    log = Claude()
    log.user("Look.")
    for model, log.prompt in (("4-6", 9000), ("4-6", 7000), ("4-5", 6000), ("4-5", 9500)):
        log.model = f"claude-opus-{model}"
        log.reply("Seen.")
    peaks = [(entry.peak, entry.model_peak) for entry in log.load(tmp_path).ledger.entries]
    assert peaks == [(9000, 9000), (9000, 9000), (9000, 6000), (9500, 9500)]


@pytest.mark.parametrize("number", [0, 4])
def test_a_call_that_was_not_made_has_no_window(tmp_path, number):
    with pytest.raises(CtxtopError, match=f"no call {number}: the session has 3"):
        short_session(Claude()).load(tmp_path).ledger.window(number)


def inherit(log, since):
    for record in log.records[since:]:
        record["forkedFrom"] = {"sessionId": "parent"}


def test_a_forks_first_call_brings_in_all_that_it_inherited(tmp_path):
    log = short_session(Claude())
    inherit(log, 0)
    session = long_session(log, 2).load(tmp_path)
    first, _ = session.ledger.entries
    assert (first.number, sum(first.entered.values())) == (1, log.prompts[3])
    everything(session)


def test_what_inherited_calls_change_is_put_down_to_the_next_own_call(tmp_path):
    log = Claude()
    log.user("Look.")
    log.run("cat a", prose(500, 1))
    log.run("cat b", prose(2000, 2))
    log.reply("Done.")
    since = len(log.records)
    log.prompt -= 1500
    log.reply("The parent's.")
    inherit(log, since)
    session = log.load(tmp_path)
    log.reply("Ours.")
    log.write(session.location.path)
    entry = catch_up(session).ledger.entries[-1]
    changes = [[block.label for block in each] for each in (entry.entered, entry.left, entry.resized)]
    assert changes == [["Done.", "The parent's."], ["Bash cat a"], ["Bash cat b"]]
    assert session.ledger.entry(2).entered and sum(session.ledger.window(4).values()) == log.prompts[-1]


def test_any_window_is_found_from_a_few_copies(tmp_path):
    log = Claude()
    for _ in range(12):
        long_session(log, 50).compact("So far.", 5000)
    ledger = log.load(tmp_path).ledger
    for number in (300, 600, 599, *range(1, 600, 7)):
        assert sum(ledger.window(number).values()) == log.prompts[number - 1]
    # Each compaction's round is 250 changes, and a copy is made after 200 more than the window holds.
    assert 9 <= len(ledger._checkpoints) <= 14
    assert ledger._checkpoint_numbers == sorted(set(ledger._checkpoint_numbers))


@pytest.mark.parametrize(
    ("fields", "model", "basis"),
    [
        ({"counted": 9, "counted_for": "GPT"}, "gpt-5.5", Basis.COUNTED),
        ({}, "gpt-5.5", Basis.ESTIMATED),
        ({"counted": 9, "counted_for": "GPT"}, "claude-opus-4-6", Basis.ESTIMATED),
        ({"counted": 9, "counted_for": "GPT", "opaque": True}, "gpt-5.5", Basis.ESTIMATED),
    ],
)
def test_a_block_is_counted_only_whole_and_by_the_models_own_tokenizer(fields, model, basis):
    assert Ledger().basis(Block(Category.THINKING, "Thinking", **fields), model) is basis


def test_what_an_inherited_call_leaves_unexplained_is_named_by_a_call_that_exists(tmp_path):
    log = short_session(Claude())
    log.prompt += 3000
    log.reply("The parent's.")
    inherit(log, 0)
    window = long_session(log, 1).load(tmp_path).ledger.window(1)
    assert "Arrived with no record, by call 1" in [block.label for block in window]
