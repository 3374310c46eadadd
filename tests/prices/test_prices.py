import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.analysis.costs.prices import PriceList, cache_lifetime_seconds
from ctxtop.core.model import catalogue
from ctxtop.core.model.records import Call, CallSetup, Charge, Prefix, Step, Usage
from tests.advice.sessions import grow
from tests.builders import Claude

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


@pytest.mark.parametrize("model", ["anthropic/claude-opus-4.6", "global.anthropic.claude-opus-4-6-v1:0"])
def test_a_wrapped_id_has_its_makers_price(model):
    assert PriceList().cost(call(model, "2026-09-01", Usage(100_000))) == pytest.approx(0.5)


USAGE = Usage(80_000, 1000, 50_000, 20_000)


def billed(model, *others, **charge):
    ours = call(model, "2026-09-01", USAGE)
    ours.billed = (*others, Charge(model, ours.timestamp, USAGE, **charge))
    return ours


@pytest.mark.parametrize(
    ("model", "charge", "factor"),
    [
        ("claude-opus-4-6", {"fast": True}, 6),
        ("claude-opus-5-6", {"fast": True}, 2),
        ("claude-sonnet-4-6", {"fast": True}, 1),
        ("claude-opus-5-6", {"fast": True, "region": "us"}, 2.2),
        ("claude-opus-5-6", {"tier": "priority"}, 1),
        ("gpt-5.5", {"tier": "priority"}, 2.5),
        ("gpt-5.4", {"tier": "priority"}, 2),
        ("gpt-5.5", {"tier": "flex"}, 0.5),
    ],
)
def test_a_service_multiplies_the_rates_and_the_bill(model, charge, factor):
    prices, standard, special = PriceList(), call(model, "2026-09-01", USAGE), billed(model, **charge)
    assert prices.cost(special) == pytest.approx(prices.cost(standard) * factor)
    assert prices.rates(special).cache_read == pytest.approx(prices.rates(standard).cache_read * factor)


def test_advisers_and_searches_are_billed_on_top():
    adviser = Charge("claude-opus-4-6", "2026-09-01", Usage(100_000), purpose="advisor")
    plain = PriceList().cost(billed("claude-sonnet-4-6"))
    assert PriceList().cost(billed("claude-sonnet-4-6", adviser, web_searches=3)) == pytest.approx(
        plain + 0.53
    )


def test_without_a_price_the_agents_own_figure_is_used():
    assert PriceList().cost(billed("homemade-7b", recorded_usd=0.25)) == 0.25
    assert PriceList().cost(billed("homemade-7b")) is None


def test_a_sessions_bill_has_the_requests_that_are_no_calls(tmp_path):
    session, prices = grow(Claude(), 3).load(tmp_path), PriceList()
    calls = prices.session_cost(session)
    session.reader.side_charges.append(Charge(session.model, "2026-09-01", Usage(100_000), after_call=2))
    assert prices.session_cost(session) == pytest.approx(calls + 0.5)
    for number in (1, 2, 3):
        parts = prices.session_cost(session, number), prices.session_cost(session, after=number)
        assert sum(parts) == pytest.approx(calls + 0.5)


@pytest.mark.parametrize(
    "time", ["2026-12-15T03:00:00Z", "2026-12-15T12:00:00Z", "2026-12-15T23:00:00+02:00"]
)
def test_prices_kept_on_disk_equal_the_librarys_at_any_hour(home, monkeypatch, time):
    (home / "ctxtop").mkdir()
    ours = Call("deepseek-chat", time, Usage(100_000, 1000), Prefix(), Step(None, []), [])
    usage = genai_prices.Usage(input_tokens=100_000, output_tokens=1000)
    theirs = genai_prices.calc_price(usage, ours.model, genai_request_timestamp=ours.time).total_price
    for _ in range(2):
        catalogue.listed_model.cache_clear()
        assert PriceList().cost(ours) == pytest.approx(float(theirs))
        monkeypatch.setattr(catalogue, "_look_up", None)


@pytest.mark.parametrize(
    ("model", "hourly", "seconds"),
    [
        ("claude-opus-5-6", 0, 300),
        ("claude-opus-5-6", 900, 3600),
        ("gpt-5.5", 0, 86_400),
        ("gpt-5.6-sol", 0, 1800),
        ("gpt-5.4", 0, 600),
        ("gemini-2.5-pro", 0, None),
    ],
)
def test_cache_lifetimes(model, hourly, seconds):
    assert cache_lifetime_seconds(call(model, "2026-09-01", Usage(1000, 0, 0, 900, hourly))) == seconds


def test_one_call_with_no_usage_leaves_the_session_its_price(tmp_path):
    log = Claude()
    log.user("Go.")
    for _ in range(3):
        log.run("ls", "a")
    whole = PriceList().session_cost(log.load(tmp_path))
    del next(record for record in reversed(log.records) if record["type"] == "assistant")["message"]["usage"]
    assert 0 < PriceList().session_cost(log.load(tmp_path)) < whole


@pytest.mark.parametrize(
    ("spelling", "model"),
    [
        ("anthropic/claude-4-6-sonnet", "claude-sonnet-4-6"),
        ("claude-4.5-opus-high-thinking", "claude-opus-4-5"),
        ("claude-opus-4.5", "claude-opus-4-5"),
        ("databricks-claude-haiku-4-5", "claude-haiku-4-5"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("gpt-5-4-mini", "gpt-5.4-mini"),
        ("openai/gpt-5.4(high)", "gpt-5.4"),
        ("models/gemini-2.5-pro", "gemini-2.5-pro"),
        ("databricks-gpt-5-2", "gpt-5.2"),
        ("antigravity-gemini-3-pro-high", "gemini-3-pro-preview"),
        ("gemini-3-flash", "gemini-3-flash-preview"),
        ("deepseek,deepseek-chat", "deepseek-chat"),
        ("z-ai/glm-4.6:exacto", "glm-4.6"),
        ("xai/grok-4.1-fast-reasoning", "grok-4-1-fast-reasoning"),
    ],
)
def test_a_gateways_spelling_has_the_models_price(spelling, model):
    assert (
        catalogue.listed_model(spelling).periods[-1].tokens
        == catalogue.listed_model(model).periods[-1].tokens
    )


@pytest.mark.parametrize(
    ("model", "provider", "usd_a_million"),
    [
        ("us.anthropic.claude-opus-4-6-v1", "", 5.5),
        ("global.anthropic.claude-opus-4-6-v1", "amazon-bedrock", 5),
        ("glm-4.7", "zai-coding-plan", 0.6),
        ("glm-4.7", "zhipuai", 0.276),
        ("gpt-4.1", "github-copilot", 2),
        ("anthropic/claude-opus-4.8-fast", "openrouter", 10),
        ("qwen/qwen3-coder", "lmstudio", None),
        ("qwen/qwen3-coder:free", "openrouter", None),
        ("deepseek/deepseek-r1:free", "openrouter", None),
        ("kimi-k2.5-free", "opencode", None),
        ("deepseek-r1:14b", "ollama", None),
        ("glm-4.7:latest", "", None),
        ("ollama_chat/deepseek-r1:14b", "", None),
        ("openai/gpt-oss-20b", "lmstudio", None),
    ],
)
@pytest.mark.parametrize("is_itemised", [False, True])
def test_a_call_has_its_providers_price(model, provider, usd_a_million, is_itemised):
    ours = Call(
        model, "2026-09-01", Usage(1000), Prefix(), Step(None, []), [], setup=CallSetup(provider=provider)
    )
    if is_itemised:
        ours.billed = (Charge(model, ours.timestamp, ours.usage),)
    assert PriceList().cost(ours) == pytest.approx(usd_a_million and usd_a_million / 1000)


def test_a_reseller_that_lists_no_price_for_the_cache_has_the_makers_discount():
    resold = catalogue.listed_model("deepseek/deepseek-chat", "openrouter").periods[-1].tokens
    assert resold["cache_read"][0][1] < resold["input"][0][1] / 2
