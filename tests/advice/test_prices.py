import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.model.records import Call, Prefix, Step, Usage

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
