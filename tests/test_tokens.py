import gzip
import hashlib
import inspect
import sys

import msgspec
import pytest
from tiktoken_ext import openai_public

from ctxtop.core.model.tokens import counting as o200k
from ctxtop.core.model.tokens.counting import Basis, count_tokens, estimate_tokens
from ctxtop.core.model.tokens.families import (
    CLAUDE_3,
    CLAUDE_47,
    GPT,
    UNKNOWN,
    Shape,
    family_of,
    forgets_thinking,
)

SAMPLES = [
    inspect.getsource(gzip)[:6000],
    inspect.getdoc(inspect),
    "".join(f'10.0.{n % 256}.{n * 7 % 256} "GET /item/{n * 131}" 200\n' for n in range(200)),
    "支払いがタイムアウトしました。Заказ не оплачен.\n" * 30,
]


def test_the_shipped_encoding_is_tiktokens(monkeypatch):
    asked = {}
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda url, **options: asked.update(options))
    assert openai_public.o200k_base()["pat_str"] == o200k.PATTERN
    assert (
        hashlib.sha256(gzip.decompress(o200k.VOCABULARY.read_bytes())).hexdigest() == asked["expected_hash"]
    )
    assert (o200k.count("hello world"), o200k.count("<|endoftext|>")) == (2, 7)


TERMINAL_OUTPUT = [
    ("| Uploading..." + "\b" * 14) * 50,
    '\x1b[36m<div\x1b[39m\n      \x1b[33mclass\x1b[39m=\x1b[32m"flex gap-2"\x1b[39m\n' * 40,
]


def test_a_shape_that_an_earlier_release_stored_is_read():
    assert msgspec.json.decode(b"[400,500,900,3]", type=Shape) == Shape(400, 500, 900, 3, controls=0)


@pytest.mark.parametrize("text", SAMPLES[:3] + TERMINAL_OUTPUT)
def test_estimate_is_within_its_stated_error_of_o200k(text):
    assert o200k.count(text) == pytest.approx(estimate_tokens(text, "gpt-5.5"), rel=GPT.error)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="ctok needs Python 3.12")
@pytest.mark.parametrize("model", ["claude-opus-4-6", "claude-opus-4-8"])
@pytest.mark.parametrize("text", SAMPLES)
def test_estimate_is_near_claudes_tokenizer(model, text):
    tokens, basis = count_tokens(text, model)
    assert basis is Basis.COUNTED
    assert tokens == pytest.approx(estimate_tokens(text, model), rel=0.18 if text.isascii() else 0.35)


def test_without_ctok_claude_is_estimated(monkeypatch):
    monkeypatch.setitem(sys.modules, "ctok", None)
    assert count_tokens(SAMPLES[0], "claude-opus-4-6").basis is Basis.ESTIMATED


@pytest.mark.parametrize(
    ("model", "family", "forgets"),
    [
        ("claude-3-5-sonnet-20241022", CLAUDE_3, True),
        ("claude-sonnet-4-20250514", CLAUDE_3, True),
        ("claude-haiku-4-5-20251001", CLAUDE_3, True),
        ("anthropic/claude-sonnet-4.6", CLAUDE_3, False),
        ("claude-opus-4-7", CLAUDE_47, False),
        ("claude-opus-5[1m]", CLAUDE_47, False),
        ("claude-fable-5", CLAUDE_47, False),
        ("gpt-5.5", GPT, True),
        ("openai/gpt-6.3", GPT, False),
        ("glm-5", UNKNOWN, True),
    ],
)
def test_model_names(model, family, forgets):
    assert (family_of(model), forgets_thinking(model)) == (family, forgets)
