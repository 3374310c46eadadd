"""Stored bytes as text: decoded, cleaned for reading, and folded for matching."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Colour and cursor codes, and titles and links. None spans a line, so line numbers survive cleaning.
# None holds a space either: a code that was cut short would swallow the next word's first letter.
ESCAPE = r"\x1b(?:\[[0-?]*[!-/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-B])"
_JSON_ESCAPES = r"(?:\\u[0-9a-fA-F]{4})+"
_STRAY_BYTES = "[\udc80-\udcff]+"
# Symbols, and scripts written without spaces. The full-text index leaves these to the scan.
_UNINDEXED = "[^\x00-\x7f\xc0-\u0dff\u1e00-\u1fff]+"

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf_32_le"),
    (codecs.BOM_UTF32_BE, "utf_32_be"),
    (codecs.BOM_UTF16_LE, "utf_16_le"),
    (codecs.BOM_UTF16_BE, "utf_16_be"),
)
_WIDE = [name for _, name in _BOMS]
# Codecs without shift states: any chunk can be decoded alone, and its length in bytes is known.
_LEGACY = ["cp1252", "cp1251", "cp932", "euc_jp", "gb18030", "big5", "cp949"]
_CONTROLS = bytes((*range(7), *range(14, 27), *range(28, 32)))
_LETTERS_ONLY = bytes(byte if 0x61 <= byte <= 0x7A else 0x20 for byte in range(256))


class Encoding(NamedTuple):
    """Decoding keeps lengths, so that a position in the text gives one in the bytes."""

    codec: str = "utf_8"
    newline: str = "\n"

    @property
    def errors(self) -> str:
        return "replace" if self.codec in _WIDE else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data.decode(self.codec, self.errors).replace(self.newline, "\n")

    def decode_all(self, pieces: Iterable[bytes]) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.codec)(self.errors)
        for piece in pieces:
            yield decoder.decode(piece).replace(self.newline, "\n")
        yield decoder.decode(b"", final=True)

    def encode(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode(self.codec, self.errors)

    def size(self, text: str) -> int:
        return len(text) if self.codec == "utf_8" and text.isascii() else len(self.encode(text))


def detect_encoding(head: bytes) -> Encoding | None:
    """From the first bytes of a file. None means that it is binary."""
    codec = next((name for bom, name in _BOMS if head.startswith(bom)), None) or _codec(head)
    text = Encoding(codec).decode(head)
    sample = text[:8192].encode(errors="replace")
    if len(sample) - len(sample.translate(None, _CONTROLS)) > max(2, len(sample) // 50):
        return None
    return Encoding(codec, "\r" if "\r" in text and "\n" not in text else "\n")


def _codec(head: bytes) -> str:
    # A few bad bytes must not cost a UTF-8 log its other characters, so the library sees only the rest.
    if head.count(0) > max(2, len(head) // 20):
        choices, sample = _WIDE, head[: min(len(head), 8192) // 4 * 4]
    elif not head.isascii() and _is_legacy(head.decode(errors="surrogateescape")):
        lines = head.splitlines()
        choices, sample = _LEGACY, b"\n".join([line for line in lines[:-1] or lines if not line.isascii()])
    else:
        return "utf_8"
    from charset_normalizer import from_bytes

    best = from_bytes(sample or head, cp_isolation=choices).best()
    return best.encoding if best else "utf_8"


def _is_legacy(text: str) -> bool:
    strays = re.findall(_STRAY_BYTES, text)
    non_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return any(len(run) > 2 for run in strays) and sum(map(len, strays)) * 2 > non_ascii


def clean(text: str) -> str:
    """As a person would read it: no colour codes, and bytes that are not UTF-8 taken as Windows-1252."""
    if "\x1b" in text:
        text = re.sub(ESCAPE, "", text)
    if not text.isascii():
        text = re.sub(_STRAY_BYTES, _as_windows_1252, text).replace("\ufeff", "")
    return text


def _as_windows_1252(found: re.Match[str]) -> str:
    return found[0].encode(errors="surrogateescape").decode("cp1252", "replace")


def unescape(text: str) -> str:
    r"""Spell out JSON's `\u652f` escapes."""
    return re.sub(_JSON_ESCAPES, _spelled_out, text) if "\\" in text else text


def _spelled_out(found: re.Match[str]) -> str:
    return bytes.fromhex(found[0].replace("\\u", "")).decode("utf_16_be", "replace").replace("\n", " ")


def fold(text: str) -> bytes:
    """The form in which text and queries are compared: one spelling for case, width and escapes."""
    text = unescape(clean(text))
    if text.isascii():
        return text.encode().lower()
    return unicodedata.normalize("NFKC", text).casefold().encode(errors="replace")


def indexed_form(folded: bytes) -> bytes:
    """For SQLite's `simple` tokenizer, which takes every byte above ASCII for a letter."""
    return folded if folded.isascii() else re.sub(_UNINDEXED, " ", folded.decode()).encode()


def tokens(folded: bytes) -> list[str]:
    return [token.decode() for token in re.findall(rb"[a-z0-9\x80-\xff]+", indexed_form(folded))]


def vocabulary(folded: bytes) -> set[bytes]:
    """Runs of a to z, digits aside. If one text is inside another, each of its runs is inside one there."""
    return set(folded.translate(_LETTERS_ONLY, b"0123456789").split())


def is_whole(folded: bytes, start: int, end: int) -> bool:
    """Whether neither end of this range is in the middle of a word."""
    return not (_joined(folded, start) or _joined(folded, end))


def _joined(folded: bytes, at: int) -> bool:
    if (bytes_there := folded[max(at - 1, 0) : at + 1]).isascii():
        return len(bytes_there) == 2 and bytes_there.isalnum()
    before, after = folded[max(at - 4, 0) : at], folded[at : at + 4]
    pair = before.decode(errors="ignore")[-1:] + after.decode(errors="ignore")[:1]
    return len(pair) == 2 and pair.isalnum() and (pair.isascii() or not re.search(_UNINDEXED, pair))
