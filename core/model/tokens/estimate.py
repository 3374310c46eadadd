"""The shape of a text: a few numbers from which any tokenizer's count can be estimated.

Tokens mostly end where one kind of character gives way to another. Each kind has an 8-bit code,
fitted so that the bits that differ between neighbours track the cost of that edge. Summing them over
a whole text is then one XOR and one bit count on a big integer, with no vocabulary to load.
`scripts/fit_estimator.py` fits the codes, and docs/counting.md gives the error.
"""

from msgspec import Struct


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
