"""Stored bytes as text: decoded, cleaned for reading, and folded for matching."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import byte_size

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
# A chunk is decoded alone, which a codec with shift states does not allow.
_STATEFUL = ("iso2022", "hz", "utf_7", "idna", "punycode", "unicode_escape", "raw_unicode_escape")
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
        # Not `final=True`, with which the CJK decoders drop what follows the first byte of a cut character.
        yield self.decode(decoder.getstate()[0])

    def encode(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode(self.codec, self.errors)

    def size(self, text: str) -> int:
        return len(text) if self.codec == "utf_8" and text.isascii() else len(self.encode(text))


class Detected(NamedTuple):
    encoding: Encoding
    guessed: bool  # The bytes allow other readings.


def detect(pages: Iterable[bytes], codec: str | None = None) -> Detected | None:
    """How to read a file, given as pieces of its bytes. None means that it is binary.

    `codec`, from `codec_named`, settles the encoding.
    """
    pages = iter(pages)
    head = next(pages, b"")
    marked = next((name for bom, name in _BOMS if head.startswith(bom)), None)
    if codec in ("utf_16", "utf_32"):
        codec = marked or f"{codec}_le"
    guessed = False
    if not (codec or marked):
        # Plain ASCII reads the same in every encoding, so the evidence starts with the first other byte.
        telling = head if b"\0" in head else next(dropwhile(bytes.isascii, chain([head], pages)), b"")
        codec, guessed = _guess_codec(_without_holes(telling + next(pages, b"")))
    encoding = Encoding(codec or marked or "utf_8")
    text = encoding.decode(head)
    sample = (re.sub("\0{8,}", "", text) or text if "\0" in text else text)[:8192].encode(errors="replace")
    if len(sample) - len(sample.translate(None, _CONTROLS)) > max(2, len(sample) // 50):
        return None
    return Detected(encoding._replace(newline="\r" if "\r" in text and "\n" not in text else "\n"), guessed)


def detect_encoding(data: bytes) -> Encoding | None:
    """The encoding of some bytes. None means that they are binary."""
    detected = detect([data])
    return detected.encoding if detected else None


def _without_holes(data: bytes) -> bytes:
    """A crash, or emptying a log under its writer, leaves a run of zeros. Whole UTF-32 units go."""
    return (re.sub(rb"(?:\0{4}){2,}", b"", data) or data) if b"\0" * 8 in data else data


def _guess_codec(data: bytes) -> tuple[str, bool]:
    """A codec, and whether it is a guess. UTF-8 with a few bad bytes, as logs have, is still UTF-8."""
    if data.count(0) * 20 <= len(data):
        text = data.decode(errors="surrogateescape")
        ascii_length = len(text.encode("ascii", "ignore"))
        good = len(data.decode(errors="ignore")) - ascii_length
        bad = len(text) - ascii_length - good
        if bad <= good:
            return "utf_8", bad > 3  # The sample can end inside a character.
        data = b"".join(line for line in data.splitlines(keepends=True) if not line.isascii())
    import chardet

    era = chardet.EncodingEra
    name = chardet.detect(
        data, encoding_era=era.MODERN_WEB | era.LEGACY_ISO, prefer_superset=True, compat_names=False
    )["encoding"]
    codec = _canonical(name or "utf_8")
    return ("utf_8", True) if codec.startswith(_STATEFUL) else (codec, codec not in _WIDE)


def codec_named(name: str) -> str:
    """The codec that a person means by `--encoding NAME`."""
    try:
        "\n".encode(name)
    except (LookupError, ValueError):
        raise CtxtopError(f"{name} is not a known encoding. Try one such as cp1250, koi8-r or gbk.") from None
    codec = _canonical(name)
    if codec.startswith(_STATEFUL) or not (codec.startswith("utf_") or "\n".encode(codec) == b"\n"):
        raise CtxtopError(f"Text in {name} cannot be indexed. Convert it to UTF-8 first, as with iconv.")
    return codec


def _canonical(name: str) -> str:
    return codecs.lookup(name).name.replace("-", "_").removesuffix("_sig")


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
    before = folded[max(at - 4, 0) : at]
    after = folded[at : at + 4]
    pair = before.decode(errors="ignore")[-1:] + after.decode(errors="ignore")[:1]
    return len(pair) == 2 and pair.isalnum() and (pair.isascii() or not re.search(_UNINDEXED, pair))


# Reading a small file that a person saved, in whatever encoding they chose.


def saved_text(path: Path, most_bytes: int, kind: str) -> str | None:
    """None if it is binary. `kind` says what the file should be, for the refusal of a large one."""
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise CtxtopError(f"{path} is over {byte_size(most_bytes)}, which is too large for {kind}.")
    encoding = detect_encoding(data)
    return clean(encoding.decode(data)) if encoding else None
