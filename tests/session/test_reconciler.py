import pytest
from msgspec.structs import replace

from ctxtop.core.model.records import Block, Category, Step, Usage
from ctxtop.core.model.tokens.counting import Basis, estimate_tokens
from ctxtop.core.model.tokens.families import Shape
from tests.builders import Claude, Codex, labels, prose, short_session
from tests.session.logs import closed


def test_a_lone_result_is_measured_and_parallel_ones_are_estimated(tmp_path):
    log = Claude()
    log.user("Look.")
    log.run("cat a", prose(2000))
    for use in log.reply(tools=[("Bash", {"command": name}) for name in ("b", "c")]):
        log.result(use, prose(700))
    log.reply("Done.")
    ledger = log.load(tmp_path).ledger
    lone, *parallel = (block for block in ledger.window(3) if block.category is Category.TOOL_RESULTS)
    assert ledger.window(3)[lone] == pytest.approx(12 + log.tokens(prose(2000)), abs=2)
    assert ledger.basis(lone, log.model) is Basis.MEASURED
    assert {ledger.basis(block, log.model) for block in parallel} == {Basis.ESTIMATED}


def test_growth_beyond_the_counters_error_is_unexplained_until_it_leaves(tmp_path):
    log = short_session(Codex())
    log.run("ls", prose(1000))
    log.prompt += 4000
    log.reply("Hm.")
    log.prompt -= 4000
    log.user("Again.")
    log.reply("Fine.")
    *_, spike, after = log.load(tmp_path).ledger.entries
    assert spike.composition[Category.UNEXPLAINED] == pytest.approx(4000, rel=0.05)
    left = spike.composition[Category.UNEXPLAINED] - after.composition[Category.UNEXPLAINED]
    assert (left, after.shortfall) == (pytest.approx(4000, abs=5), 0)


def test_an_unrecorded_fall_is_flagged_and_taken_from_the_oldest_results(tmp_path):
    log = short_session(Claude())
    log.prompt -= 1500
    log.user("Again.")
    log.reply("Fine.")
    session = log.load(tmp_path)
    entry = session.ledger.entries[-1]
    assert entry.shortfall == pytest.approx(1500, abs=30)
    assert [block.label for block in entry.resized] == ["Bash cat access.log"]
    assert "Again." in labels(session, 4)
    assert session.reader.compactions == []


def test_a_new_tokenizer_resizes_the_whole_window(tmp_path):
    log = short_session(Claude())
    ratio = Claude(model="claude-opus-4-8").tokens(prose(2000, 1)) / log.tokens(prose(2000, 1))
    log.model, log.prompt = "claude-opus-4-8", round(log.prompt * ratio)
    log.user("Again.")
    log.reply("Fine.")
    *_, before, after = log.load(tmp_path).ledger.entries
    results = Category.TOOL_RESULTS
    assert ratio > 1.2
    assert after.composition[results] == pytest.approx(before.composition[results] * ratio, rel=0.02)
    assert (after.composition[Category.UNEXPLAINED], after.left) == (0, {})


def test_an_unknown_tokenizer_is_learnt_from_the_session(tmp_path):
    log = Claude(model="other-1")
    log.tokens = lambda text: round(1.6 * Claude(model="other-1").tokens(text))
    log.user("Look.")
    for seed in range(5):
        log.run("cat a", prose(1000, seed))
    entries = log.load(tmp_path).ledger.entries
    assert entries[1].composition[Category.UNEXPLAINED] == entries[-1].composition[Category.UNEXPLAINED]


def test_a_block_that_comes_back_is_the_size_that_it_was(tmp_path):
    log = short_session(Claude())
    head, size = log.head, log.prompt
    log.head, log.prompt = log.records[0]["uuid"], log.prompts[0]
    log.user("Another way.")
    log.reply("No.")
    log.head, log.prompt = head, size
    log.user(prose(2000, 9))
    log.records[-1]["message"]["content"] = prose(1800, 9)
    log.reply("Back.")
    *_, before, _, after = log.load(tmp_path).ledger.entries
    results = Category.TOOL_RESULTS
    assert after.composition[results] == pytest.approx(before.composition[results], rel=0.022)


def test_a_result_that_was_sent_cut_short_takes_its_own_shortfall(tmp_path):
    log = short_session(Claude())
    (use,) = log.reply(tools=[("Bash", {"command": "make"})])
    log.result(use, prose(3000), tokens=1000)
    log.reply("Done.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert (entry.entered[entry.biggest_arrival], entry.resized) == (pytest.approx(1012, abs=10), {})


def test_what_the_person_typed_is_never_taken_for_cut(tmp_path):
    log = short_session(Claude())
    log.user(prose(3000))
    log.prompt -= 1900
    log.reply("Done.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert [block.label for block in entry.resized] == ["Bash cat access.log"]


def test_with_no_results_to_evict_every_block_gives_its_share(tmp_path):
    log = Claude(prefix=0)
    log.shape(prose(2000, 1), [])
    log.user(prose(2000, 2))
    log.reply("Read.")
    log.prompt //= 2
    entry = closed(log, tmp_path)
    assert entry.composition[Category.SYSTEM] == pytest.approx(entry.prompt_tokens / 2, rel=0.05)
    assert sum(entry.composition.values()) == entry.prompt_tokens


def test_calls_with_no_usage_are_counted_until_usage_corrects_them(tmp_path):
    log = short_session(Claude())
    for record in log.records[:-1]:
        record["message"].pop("usage", None)
    session = log.load(tmp_path)
    _, counted, last = session.ledger.entries
    assert (counted.call.usage.reported, session.ledger.unreported) == (False, 2)
    assert counted.prompt_tokens == pytest.approx(log.prompts[1] - 5000, rel=0.15)
    assert session.ledger.basis(counted.biggest_arrival, log.model) is Basis.ESTIMATED
    assert last.prefix_tokens == pytest.approx(5000, rel=0.1)
    assert (last.prompt_tokens, last.composition[Category.UNEXPLAINED]) == (log.prompts[2], 0)


def test_a_session_with_no_usage_has_nothing_measured(tmp_path):
    log = Claude()
    log.user("Explain.")
    log.reply(prose(500))
    log.user("More.")
    log.reply("No.")
    for record in log.records[1::2]:
        record["message"]["usage"] = {"output_tokens": log.tokens(prose(500))}
    ledger = log.load(tmp_path).ledger
    assert {ledger.basis(block, log.model) for block in ledger.window(2)} == {Basis.ESTIMATED}


def test_a_call_with_no_usage_and_no_history_still_adds_up(tmp_path):
    log = Claude()
    log.reply("Hello.")
    del log.records[0]["message"]["usage"]
    entry = log.load(tmp_path).ledger.entry(1)
    assert sum(entry.composition.values()) == entry.prompt_tokens == 1


@pytest.mark.parametrize(
    ("words", "change", "basis"), [(2000, -200, Basis.MEASURED), (2000, 700, Basis.ESTIMATED)]
)
def test_a_result_is_measured_only_if_its_step_adds_up(tmp_path, words, change, basis):
    log = Claude()
    log.user("Look.")
    log.run("cat a", prose(words))
    log.prompt += change - log.tokens(prose(words)) + estimate_tokens(prose(words), log.model)
    log.reply("Done.")
    session = log.load(tmp_path)
    assert session.ledger.basis(session.tool_runs()[0].results[0], log.model) is basis


@pytest.mark.parametrize(("words", "extra"), [(100, 60), (1000, 20_000)])
def test_small_steps_and_wild_ones_teach_nothing_of_a_tokenizer(tmp_path, words, extra):
    log = Claude(model="other-1")
    log.user("Look.")
    log.run("cat a", prose(words))
    log.prompt += extra
    log.reply("Done.")
    assert log.load(tmp_path).ledger.reconciler.factor == 1


def test_presumed_attachments_are_the_first_to_leave(tmp_path):
    log = short_session(Claude())
    log.user("Read @docs/plan.md")
    log.prompt += 1500
    log.reply("Read.")
    log.prompt -= 1500
    entry = closed(log, tmp_path)
    assert (entry.composition[Category.INSTRUCTIONS], entry.shortfall) == (pytest.approx(0, abs=20), 0)


def test_a_fall_with_nothing_new_still_adds_up(tmp_path):
    log = short_session(Claude())
    log.head, log.prompt = log.records[-2]["uuid"], log.prompts[-1] - 500
    log.reply("Once more.")
    entry = log.load(tmp_path).ledger.entries[-1]
    assert (sum(entry.composition.values()), entry.shortfall) == (entry.prompt_tokens, 500)


def test_a_known_tokenizer_is_not_recalibrated(tmp_path):
    assert short_session(Claude()).load(tmp_path).ledger.reconciler.factor == 1


def test_each_text_is_resized_for_a_new_tokenizer_by_its_own_kind(tmp_path):
    log = Claude(prefix=0)
    log.shape("Be brief.", [])
    log.user("Look.")
    log.run("cat a", prose(2000))
    log.run("cat b", "支払いがタイムアウトしました。" * 200)
    log.reply("Done.")
    log.model, log.prompt = "claude-opus-4-8", round(log.prompt * 1.3)
    log.reply("Fine.")
    session = log.load(tmp_path)
    before, after = session.ledger.window(3), session.ledger.window(4)
    english, japanese = (after[run.results[0]] / before[run.results[0]] for run in session.tool_runs())
    assert english > 1.2 * japanese


def test_a_size_from_before_a_change_of_tokenizer_is_not_recalled(tmp_path):
    log = short_session(Claude(prefix=0))
    head, size = log.head, log.prompt
    log.head, log.prompt, log.model = log.records[0]["uuid"], 20, "claude-opus-4-8"
    log.reply("No.")
    log.head, log.prompt = head, round(size * 1.6)
    assert closed(log, tmp_path).composition[Category.UNEXPLAINED] < 50


def test_a_block_listed_twice_enters_once(tmp_path):
    session = short_session(Claude()).load(tmp_path)
    block = Block(Category.USER, "twice", shape=Shape(400, 500, 900))
    call = session.reader.calls[-1]
    again = replace(
        call, saw=Step(call.saw, [block, block], call.saw.depth + 1), usage=Usage(call.usage.prompt + 120)
    )
    entry = session.ledger.reconciler.settle(again, 4)
    assert entry.entered == {block: 120}


def test_what_is_about_to_come_back_has_its_old_size(tmp_path):
    log = short_session(Claude())
    head = log.head
    log.head, log.prompt = log.records[0]["uuid"], log.prompts[0]
    log.reply("No.")
    log.head = head
    log.user("Back.")
    session = log.load(tmp_path)
    assert session.ledger.window(3).items() <= session.window_now().items()
