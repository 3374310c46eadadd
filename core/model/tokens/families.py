"""What is known of each family of models' way of counting."""

import functools
import math
import re

from msgspec import Struct

from ctxtop.core.model.tokens.estimate import Shape


class Family(Struct, frozen=True, eq=False):
    name: str
    weights: tuple[float, float, float, float]
    """Tokens for each unit of a text's shape."""
    error: float
    """The share by which an estimate may be off. About 19 texts in 20 are within it."""
    call_framing: int
    result_framing: int
    image_edge: int
    """Images are scaled down to this many pixels on their long side."""
    image_tokens: int
    """And further, until they cost at most this."""
    pixels_per_token: int
    ctok_version: str = ""

    def estimate(self, shape: Shape) -> float:
        a, b, c, d = self.weights
        return a * shape[0] + b * shape[1] + c * shape[2] + d * shape[3]

    def estimate_image(self, width: int, height: int) -> int:
        scale = min(1, self.image_edge / max(width, height))
        return min(math.ceil(width * height * scale**2 / self.pixels_per_token), self.image_tokens)


CLAUDE_3 = Family("Claude to 4.6", (0.0005, 0.1921, 0.0202, 0.2981), 0.18, 40, 12, 1568, 1600, 750, "4.6")
CLAUDE_47 = Family("Claude from 4.7", (0.0756, 0.1698, 0.0494, 0.1279), 0.18, 40, 12, 2576, 4784, 750, "4.8")
GPT = Family("GPT", (0.0153, 0.1326, 0.029, 0.121), 0.2, 12, 8, 2048, 2500, 1024)
UNKNOWN = Family("unknown", GPT.weights, 0.3, 12, 8, 2048, 2500, 1024)
"""The ledger scales this family's estimates by a factor fitted to the session."""

_CLAUDE = re.compile(r"(opus|sonnet|haiku|fable|mythos)(?:[-_ ](\d)(?!\d)(?:[-_.](\d{1,2})(?!\d))?)?")
_OPENAI = re.compile(r"(^|[/.:-])(gpt|codex|o\d\b)")


def claude_version(model: str) -> tuple[str, tuple[int, int]] | None:
    found = _CLAUDE.search(model.lower())
    if not found:
        return None
    unnumbered = 3 if found[1] in ("opus", "sonnet", "haiku") else 5  # Claude 3 put its number first.
    return found[1], (int(found[2] or unnumbered), int(found[3] or 0))


@functools.lru_cache(256)
def family_of(model: str) -> Family:
    if claude := claude_version(model):
        return CLAUDE_47 if claude[1] >= (4, 7) else CLAUDE_3
    return GPT if _OPENAI.search(model.lower()) else UNKNOWN


@functools.lru_cache(256)
def forgets_thinking(model: str) -> bool:
    """Whether the model's thinking usually leaves the window when the person next writes."""
    if claude := claude_version(model):
        line, version = claude
        return version < {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}.get(line, (0, 0))
    return not re.search(r"gpt-[6-9]", model)
