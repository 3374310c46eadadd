"""How each family of models counts, and estimating a count from the shape of a text."""

import functools
import math
import re

from msgspec import Struct
from msgspec.structs import replace

# The shape of a text: a few numbers from which any tokenizer's count can be estimated.
# Tokens mostly end where one kind of character gives way to another. Each kind has an 8-bit code, fitted so
# that the bits that differ between neighbours track the cost of that edge. Summing them over a whole text
# is then one XOR and one bit count on a big integer, with no vocabulary to load. `scripts/fit_estimator.py`
# fits the codes, and docs/accuracy.md gives the error.


class Shape(Struct, frozen=True, array_like=True, gc=False):
    """The hook's journal stores these as arrays, so a new field goes last."""

    size: int = 0
    """In bytes."""
    edges: int = 0
    """Bits that differ between neighbours."""
    bits: int = 0
    """Bits that are set."""
    extra_bytes: int = 0
    """Bytes beyond one a character."""
    controls: int = 0
    """Control characters, such as the escapes and backspaces of a program that draws on a terminal."""


# A later class takes its bytes from an earlier one.
CLASSES: tuple[tuple[bytes | range, int], ...] = (
    (range(0x80), 0b01101010),  # Punctuation and controls.
    (b"bcdfghjklmnpqrstvwxyz", 0b00010001),
    (b"aeiou", 0b00010001),
    (range(0x41, 0x5B), 0b10100001),  # Capitals.
    (b"0123456789", 0b11011110),
    (b" \t", 0b00000000),
    (b"\r\n", 0b01101110),
    (b"-_=*#./", 0b01100010),  # Punctuation that joins words or comes in runs.
    (range(0x80, 0xC0), 0b00000100),  # UTF-8 continuation bytes.
    (range(0xC0, 0xE0), 0b00100100),  # Accents, Greek, Hebrew, Arabic.
    (range(0xD0, 0xD2), 0b00000100),  # Cyrillic.
    (range(0xE0, 0xE3), 0b00000100),  # Indic scripts, symbols, box drawing.
    (range(0xE3, 0x100), 0b10000100),  # CJK and emoji.
)
_CODE_OF = {byte: code for members, code in CLASSES for byte in members}
_CODES = bytes(_CODE_OF[byte] for byte in range(256))
_CONTROLS = bytes(byte for byte in range(0x20) if byte not in b"\t\r\n")


def shape_of(text: str) -> Shape:
    data = text.encode()
    size = len(data)
    codes = int.from_bytes(data.translate(_CODES), "little")
    edges = (codes ^ (codes >> 8)).bit_count()
    controls = size - len(data.translate(None, _CONTROLS))
    return Shape(size, edges, codes.bit_count(), size - len(text), controls)


# What is known of each family of models' way of counting.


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
    system_factor: float = 1
    """Corrects the estimate of a system prompt, whose error would pass for part of an unrecorded prefix."""
    per_control: float = 0
    """The tokens that a control character costs beyond what `weights` gives it as punctuation."""

    def estimate(self, shape: Shape) -> float:
        per_byte, per_edge, per_bit, per_extra_byte = self.weights
        return (
            per_byte * shape.size
            + per_edge * shape.edges
            + per_bit * shape.bits
            + per_extra_byte * shape.extra_bytes
            + self.per_control * shape.controls
        )

    def estimate_image(self, width: int, height: int) -> int:
        scale = min(1, self.image_edge / max(width, height))
        return min(math.ceil(width * height * scale**2 / self.pixels_per_token), self.image_tokens)


CLAUDE_3 = Family(
    name="Claude to 4.6",
    weights=(0.0005, 0.1921, 0.0202, 0.2981),
    error=0.18,
    call_framing=40,
    result_framing=12,
    image_edge=1568,
    image_tokens=1600,
    pixels_per_token=750,
    ctok_version="4.6",
)
CLAUDE_47 = replace(
    CLAUDE_3,
    name="Claude from 4.7",
    weights=(0.0756, 0.1698, 0.0494, 0.1279),
    image_edge=2576,
    image_tokens=4784,
    ctok_version="4.8",
)
GPT = Family(
    name="GPT",
    weights=(0.0153, 0.1326, 0.029, 0.121),
    error=0.2,
    call_framing=12,
    result_framing=8,
    image_edge=2048,
    image_tokens=2500,
    pixels_per_token=1024,
    # The median over 44 real ones. Codex's were 2 to 6% larger than their estimates.
    system_factor=1.04,
    # o200k seldom merges them: a progress spinner's output was 3.5 times its estimate without this.
    per_control=1,
)
UNKNOWN = replace(GPT, name="unknown", error=0.3, system_factor=1, per_control=0)
"""The ledger scales this family's estimates by a factor fitted to the session."""

_CLAUDE = re.compile(r"(opus|sonnet|haiku|fable|mythos)(?:[-_ ](\d)(?!\d)(?:[-_.](\d{1,2})(?!\d))?)?")
_CLAUDE_NUMBER_FIRST = re.compile(r"claude-(\d)(?:[-.](\d))?-(opus|sonnet|haiku|fable|mythos)")
_OPENAI = re.compile(r"(^|[/.:-])(gpt|codex|o\d\b)")
_FIRST_TO_KEEP_THINKING = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}


def claude_version(model: str) -> tuple[str, tuple[int, int]] | None:
    """A Claude model's line and version, such as `("opus", (4, 6))`. None for any other model."""
    if found := _CLAUDE_NUMBER_FIRST.search(model.lower()):  # As Claude 3 was named, and gateways still do.
        return found[3], (int(found[1]), int(found[2] or 0))
    found = _CLAUDE.search(model.lower())
    if not found:
        return None
    line, major, minor = found.groups()
    unnumbered = 3 if line in ("opus", "sonnet", "haiku") else 5
    return line, (int(major or unnumbered), int(minor or 0))


@functools.lru_cache(256)
def family_of(model: str) -> Family:
    if claude := claude_version(model):
        _, version = claude
        return CLAUDE_47 if version >= (4, 7) else CLAUDE_3
    return GPT if _OPENAI.search(model.lower()) else UNKNOWN


@functools.lru_cache(256)
def forgets_thinking(model: str) -> bool:
    """Whether the model's thinking usually leaves the window when the person next writes."""
    if claude := claude_version(model):
        line, version = claude
        return version < _FIRST_TO_KEEP_THINKING.get(line, (0, 0))
    return not re.search(r"gpt-[6-9]", model)
