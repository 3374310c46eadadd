"""The ways in which providers report usage, each turned into the neutral one."""

from typing import Annotated

from msgspec import Meta, Struct

from ctxtop.core.model.records import Charge, Usage

_PROMPT_ITERATIONS = ("message", "fallback_message")
_PURPOSES = {"advisor_message": "advisor", "compaction": "summary"}
_STANDARD = (None, "", "standard")
_ANYWHERE = (None, "", "global", "not_available")

Tokens = Annotated[int, Meta(ge=0, le=1 << 40)] | None
"""A count as a transcript may give it. Anything else makes the record a damaged one."""
SignedTokens = Annotated[int, Meta(ge=-1 << 40, le=1 << 40)] | None
"""A count that a gateway may have worked out by subtraction."""


def provider_usage(
    fresh: Tokens, output: Tokens, read: Tokens = 0, written: Tokens = 0, hourly: Tokens = 0
) -> Usage:
    """Usage from a provider that counts uncached input apart from cached.

    Input is negative where a gateway subtracted the cache from a count that never held it, so that is
    undone. With no input at all, the ledger sizes the call by its own count.
    """
    fresh = fresh or 0
    read = read or 0
    written = written or 0
    cached = read + written
    prompt = max(0, fresh + cached) + cached if fresh < 0 else fresh + cached
    return Usage(prompt, output if output and output > 0 else 0, read, written, hourly or 0, 0, prompt > 0)


def inclusive_usage(prompt: Tokens, output: Tokens, read: Tokens = 0, written: Tokens = 0) -> Usage:
    """Usage from a provider whose count of the prompt is meant to include the cache.

    A count too small to hold what was read from the cache or written to it did not include that.
    """
    prompt = max(prompt or 0, 0)
    read = read or 0
    written = written or 0
    if prompt < read:
        prompt += read + written
    elif prompt < read + written:
        prompt += written
    return Usage(prompt, max(output or 0, 0), read, written, reported=prompt > 0)


class InclusiveUsage(Struct, rename="camel", gc=False):
    """As Cline and Copilot CLI both report it."""

    input_tokens: SignedTokens = 0
    """The cache included."""
    output_tokens: SignedTokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0

    def neutral(self) -> Usage:
        read = self.cache_read_tokens
        written = self.cache_write_tokens
        return inclusive_usage(self.input_tokens, self.output_tokens, read, written)


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = 0


class ServerToolUse(Struct, gc=False):
    web_search_requests: Tokens = 0


class AnthropicUsage(Struct, gc=False):
    """As Anthropic's API reports it, for every format that stores it unchanged."""

    input_tokens: SignedTokens = 0
    cache_creation_input_tokens: Tokens = 0
    cache_read_input_tokens: Tokens = 0
    output_tokens: SignedTokens = 0
    cache_creation: CacheCreation | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    speed: str | None = None
    iterations: "list[AnthropicUsage] | None" = None
    type: str = ""
    model: str | None = None

    def prompt_usage(self) -> Usage:
        """The usage of the request that wrote the reply. The top level can be a sum over several."""
        if self.iterations and len(self.iterations) > 1:
            for iteration in reversed(self.iterations):
                if iteration.type in _PROMPT_ITERATIONS:
                    return iteration._counts()
        return self._counts()

    def charges(self, model: str, timestamp: str) -> tuple[Charge, ...]:
        """What was billed. Empty if that is one request at the standard rates."""
        fast = self.speed == "fast"
        searches = (self.server_tool_use and self.server_tool_use.web_search_requests) or 0
        region = "" if self.inference_geo in _ANYWHERE else self.inference_geo or ""
        tier = "" if self.service_tier in _STANDARD else self.service_tier or ""
        is_one = not self.iterations or len(self.iterations) == 1
        if is_one and not (fast or searches or region or tier):
            return ()
        requests = [self] if is_one else self.iterations or []
        charges = tuple(
            Charge(
                model=request.model or model,
                timestamp=timestamp,
                usage=request._counts(),
                fast=fast and request.type != "advisor_message",
                region=region,
                tier=tier,
                purpose=_PURPOSES.get(request.type, "work"),
            )
            for request in requests
        )
        charges[-1].web_searches = searches
        return charges

    def _counts(self) -> Usage:
        read = self.cache_read_input_tokens
        written = self.cache_creation_input_tokens
        hourly = self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else 0
        return provider_usage(self.input_tokens, self.output_tokens, read, written, hourly)
