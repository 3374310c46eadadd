"""Turning the JSON values in transcripts into the text, names and sizes that a person would see."""

import binascii
import io
import re
from typing import Any

import msgspec

from ctxtop.core.model.records import Provenance

_encode = msgspec.json.Encoder().encode
_OPENING_TAG = re.compile(r"\s*<([A-Za-z][\w -]{2,40})>")
_LISTED_SKILL = r"(?m)^- ([a-z\d][\w:./-]*?)(?:: .*(?:\n(?!- |#).+)*)?$"
# JPEG puts its size after the metadata, which can be long.
_IMAGE_HEADER_CHARACTERS = 400_000


def text_of(value: Any) -> str:
    """A string is itself, a list its parts line by line, a text part its text, and the rest is JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    if isinstance(value, dict) and "type" in value and isinstance(text := value.get("text"), str):
        return text
    return "" if value is None else _encode(value).decode()


def listed_skills(text: str) -> Provenance:
    """From a list with an item `- name: description` for each skill."""
    items = list(re.finditer(_LISTED_SKILL, text))
    return Provenance("skills", tuple(item[1] for item in items), tuple(len(item[0]) for item in items))


def image_pixels(data: str) -> tuple[int, int] | None:
    """The size of an image given as base64 or as a data URL; None if it cannot be read."""
    import imagesize

    start = data.find(",", 0, 100) + 1
    try:
        header = binascii.a2b_base64(data[start : start + _IMAGE_HEADER_CHARACTERS])
        width, height = imagesize.get(io.BytesIO(header))
    except ValueError:
        return None
    return (int(width), int(height)) if width > 0 and height > 0 else None


def tag_name(text: str) -> str:
    """`environment context` for a text that opens with `<environment_context>`; else nothing."""
    found = _OPENING_TAG.match(text)
    return found[1].replace("_", " ").replace("-", " ").lower() if found else ""
