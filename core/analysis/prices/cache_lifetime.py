"""How long each provider keeps a prompt in its cache, by its own documentation."""

import functools
import re

from ctxtop.core.model.records import Call
from ctxtop.core.model.tokens.families import GPT, claude_version, family_of

_MINUTE = 60
_HOUR = 3600
_GPT_GENERATION = re.compile(r"gpt-(\d+)(?:\.(\d+))?")


def cache_lifetime_seconds(call: Call) -> int | None:
    """How long the cache that a call wrote or read lasts unused. None where the provider does not say.

    For Claude, give the last call that wrote to the cache, since only a write shows which kind is in use.
    """
    return _HOUR if call.usage.cache_write_1h else _usual_lifetime(call.model)


@functools.lru_cache(256)
def _usual_lifetime(model: str) -> int | None:
    if claude_version(model):
        return 5 * _MINUTE
    if family_of(model) is not GPT or "gpt-oss" in model:
        return None
    found = _GPT_GENERATION.search(model.lower())
    generation = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    if generation >= (5, 6):
        return 30 * _MINUTE
    # GPT-5.5 has only extended retention. Earlier models' caches were seen to lapse like the in-memory kind.
    return 24 * _HOUR if generation == (5, 5) else 10 * _MINUTE
