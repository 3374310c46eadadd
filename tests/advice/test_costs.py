from datetime import timedelta

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.advice.advice import advise
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.errors import Cancelled
from ctxtop.core.model.records import Call, Prefix, Step, Usage
from tests.advice.sessions import Cached, edit, grow, read
from tests.builders import definition, prose

TOKENS = st.integers(0, 150_000)


def call(model, day, usage):
    return Call(model, f"{day}T12:00:00Z", usage, Prefix(), Step(None, []), [])


@given(
    st.sampled_from(
        ["claude-opus-4-6", "claude-sonnet-4-5", "claude-fable-5-1", "gpt-5.5", "gemini-2.5-pro"]
    ),
    st.sampled_from(["2026-02-10", "2026-12-15"]),
    *[TOKENS] * 4,
)
def test_costs_equal_the_librarys_at_every_date_and_tier(model, day, plain, cached, written, output):
    written *= "claude" in model
    ours = call(model, day, Usage(plain + cached + written, output, cached, written))
    usage = genai_prices.Usage(
        input_tokens=ours.usage.prompt,
        output_tokens=output,
        cache_read_tokens=cached,
        cache_write_tokens=written,
    )
    theirs = genai_prices.calc_price(usage, model, genai_request_timestamp=ours.time)
    assert PriceList().cost(ours) == pytest.approx(float(theirs.total_price))


@pytest.mark.parametrize("model", ["anthropic/claude-opus-4.6", "us.anthropic.claude-opus-4-6-v1:0"])
def test_a_wrapped_id_has_its_makers_price(model):
    assert PriceList().cost(call(model, "2026-09-01", Usage(100_000))) == pytest.approx(0.5)


def test_waste_is_ranked_by_tokens_times_calls(tmp_path):
    claude = Cached()
    claude.user("Go.")
    claude.run("make", prose(5000))
    read(claude, "cart.py", 1000, 1)
    read(claude, "cart.py", 1000, 1)
    read(claude, "stock.py", 600, 2)
    read(claude, "ship.py", 600, 3, limit=50)
    read(claude, "ship.py", 600, 4, offset=50)
    edit(claude, "stock.py")
    grow(claude, 10, 10)
    claude.run("make again", prose(9000, 5))
    claude.reply("Done.")
    waste = advise(claude.load(tmp_path)).waste
    assert [(each.kind, each.block.label, each.calls) for each in waste] == [
        ("large", "Bash make", 18),
        ("repeated", "Read cart.py", 16),
        ("large", "Bash make again", 1),
        ("superseded", "Read stock.py", 12),
    ]
    assert all(each.token_calls == each.tokens * each.calls for each in waste)
    # Written to the cache once, and read on each later call.
    assert waste[0].cost_usd * 1e6 == pytest.approx(waste[0].tokens * (6.25 + 17 * 0.5))


def test_reading_again_after_a_compaction_is_no_repeat(tmp_path):
    claude = Cached()
    claude.user("Go.")
    read(claude, "cart.py", 1000)
    claude.reply("Seen.")
    claude.compact("Summary.", 5000, trigger="manual")
    read(claude, "cart.py", 1000)
    assert advise(grow(claude, 2).load(tmp_path)).waste == ()


def test_cache_misses_and_their_causes(tmp_path):
    claude = Cached(0)
    claude.shape(prose(9000), [definition("Bash")])
    grow(claude, 2)

    def miss():
        claude.cold = True
        return len(grow(claude, 2).prompts) - 1

    claude.clock += timedelta(minutes=20)
    expected = {miss(): "expiry"}
    claude.model = "claude-opus-4-5"
    expected[miss()] = "model switch"
    claude.prompt -= claude.tokens(prose(9000))
    claude.shape(prose(9000), [definition("Bash"), definition("Grep")])
    expected[miss()] = "changed prefix"
    claude.hour = True
    grow(claude, 1)
    claude.clock += timedelta(minutes=20)
    expected[miss()] = "unknown"
    claude.compact("Summary.", 12_000)
    expected[miss()] = "compaction"
    misses = advise(claude.load(tmp_path)).cache_misses
    assert {each.call: each.cause for each in misses} == expected
    expired = next(each for each in misses if each.cause == "expiry")
    assert expired.cost_usd * 1e6 == pytest.approx(claude.prompts[1] * (6.25 - 0.5))


def test_advice_can_be_cancelled(tmp_path):
    with pytest.raises(Cancelled):
        advise(grow(Cached(), 2).load(tmp_path), cancelled=lambda: True)
