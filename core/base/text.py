"""Text and figures as both front ends show them."""

import os
import time

_BIDI = (0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_MARKS = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"},
    0x7F: "␡",
    **{code: f"<U+{code:04X}>" for code in (*range(0x80, 0xA0), *_BIDI, 0x2028, 0x2029)},
    **dict.fromkeys(range(0xD800, 0xE000), "\ufffd"),
}


def visible(text: str) -> str:
    """Swap whatever a terminal would obey for a mark that it only draws. Newline and tab stay."""
    if text.isprintable():
        return text
    # Translating is slow, and most lines of a long text have nothing to swap.
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join(
        [line if line.replace("\t", "").isprintable() else line.translate(_MARKS) for line in lines]
    )


def safe_json(value: object) -> bytes:
    """JSON escapes C0 by itself, but would leave DEL, C1 and bidi controls for a terminal to obey."""
    import msgspec

    try:
        data = msgspec.json.encode(value, enc_hook=str)
    except UnicodeEncodeError:
        data = msgspec.json.encode(_as_unicode(msgspec.to_builtins(value, enc_hook=str)))
    if data.isascii() and b"\x7f" not in data:
        return data
    import re

    controls = "[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def _as_unicode(value: object) -> object:
    """A file's name can hold bytes that are not UTF-8, which JSON cannot. They are spelt out."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_as_unicode(key): _as_unicode(item) for key, item in value.items()}
    return [_as_unicode(item) for item in value] if isinstance(value, list | tuple) else value


def one_line(text: str, width: int = 120) -> str:
    """The start of a text as a safe label."""
    line = visible(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def folder_name(cwd: str) -> str:
    """The last part of a path from any system. Safe to show."""
    return one_line(os.path.basename(cwd.replace("\\", "/").rstrip("/")))


def short_count(number: float) -> str:
    """950, 17.9K, 1.25M."""
    size = abs(number)
    if size < 1000:
        return f"{number:.0f}"
    if size < 999_950:
        return f"{number / 1e3:.1f}".removesuffix(".0") + "K"
    return f"{number / 1e6:.2f}".rstrip("0").removesuffix(".") + "M"


def byte_size(size: float) -> str:
    for unit in ("B", "KB", "MB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if unit != "B" and size < 9.95 else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def ago(moment: float) -> str:
    """How long before now a Unix time was."""
    seconds = time.time() - moment
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"
