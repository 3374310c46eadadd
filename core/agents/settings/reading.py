"""Reading an agent's settings file, cheaply enough to ask again on every key press."""

import codecs
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import FileStamp, file_stamp

Kind = TypeVar("Kind")
Value = TypeVar("Value")

# The stamp of each file when it was last read, and its settings.
_read: dict[tuple[Path, type, bool], tuple[FileStamp, Any]] = {}


class McpServer(msgspec.Struct):
    """A server in an agent's settings. Only its name is wanted: its fields can hold credentials."""


class McpFile(msgspec.Struct, rename="camel"):
    mcp_servers: dict[str, McpServer] = {}


def settings_in(path: Path, kind: type[Kind], *, strict: bool = False) -> Kind:
    """The settings in a JSON or TOML file, as far as the struct or dict type `kind` names them.

    Unless `strict`, JSON may have comments and trailing commas, and a value of the wrong type is left at
    its default. A missing or broken file gives all the defaults.
    """
    key = (path, kind, strict)
    stamp = file_stamp(path)
    if key not in _read or _read[key][0] != stamp:
        _read[key] = stamp, _typed(path, kind, strict) if stamp.size else kind()
    settings: Kind = _read[key][1]
    return settings


def files_read() -> list[Path]:
    """Every path that `settings_in` has been asked for, present or not."""
    return list(dict.fromkeys(path for path, _, _ in _read))


def settings_on_disk(path: Path) -> dict[str, Any]:
    """A file's settings, for where a broken one must not pass for empty. Raises as `parse_settings` does."""
    return parse_settings(read_bytes(path) or b"", path)


def parse_settings(data: bytes, path: Path) -> dict[str, Any]:
    """The content of a settings file as plain values. Raises `CtxtopError` with what is wrong with it."""
    try:
        text = data.decode(json.detect_encoding(data)).lstrip("\ufeff")
        if not text.strip():
            return {}
        settings = msgspec.toml.decode(text) if path.suffix == ".toml" else _parse_json(text)
    except UnicodeDecodeError:
        raise CtxtopError(f"{path} is not UTF-8 text.") from None
    except (ValueError, RecursionError) as error:
        raise CtxtopError(f"{path} cannot be read as settings: {error}") from None
    if not isinstance(settings, dict):
        raise CtxtopError(f"{path} does not hold a JSON object.")
    return settings


def first_set(values: Iterable[Value | None], default: Value) -> Value:
    """The value from the first of several settings files that has one."""
    return next((value for value in values if value is not None), default)


def read_bytes(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        import pyjson5  # Slow to import, and few files need it.

        try:
            return pyjson5.decode(text)
        except pyjson5.Json5Exception as fault:
            # `json` gives a line, but stops at the first comment, which may be far ahead of the mistake.
            near = re.search(r"near (\d+)", str(fault.message))
            if near and (position := int(near[1]) - 1) > error.pos:
                raise json.JSONDecodeError("Invalid syntax", text, position) from None
            raise error from None


def _typed(path: Path, kind: type[Kind], strict: bool) -> Kind:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        try:
            return msgspec.json.decode(data, type=kind)  # Skips what `kind` does not name, which can be MBs.
        except (ValueError, RecursionError):
            return kind() if strict else msgspec.convert(_fitting(parse_settings(data, path), kind), kind)
    except (OSError, CtxtopError, RecursionError):
        return kind()


def _fitting(values: dict[str, Any], kind: type, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    """`values`, which lie under `keys`, less each one that would make `kind` refuse the whole file."""
    kept = {}
    for key, value in values.items():
        if isinstance(value, float) and value.is_integer():  # JavaScript has one kind of number.
            value = int(value)
        if _fits(value, kind, (*keys, key)):
            kept[key] = value
        elif isinstance(value, dict) and _fits({}, kind, (*keys, key)):
            kept[key] = _fitting(value, kind, (*keys, key))
    return kept


def _fits(value: Any, kind: type, keys: tuple[str, ...]) -> bool:
    for key in reversed(keys):
        value = {key: value}
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True
