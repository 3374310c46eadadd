"""Writing changed settings back in the layout that their file has."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ctxtop.core.agents.json_values import Settings

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"//[^\n]*|/\*.*?\*/|({_STRING}|[{{}}\[\]:,]|[^\s{{}}\[\]:,/]+)", re.DOTALL)


def rewritten(before: bytes, old: Settings, new: Settings, path: Path) -> bytes:
    """The file with `new` in place of `old`. Its comments, indent, line ends and byte order mark stay."""
    text = before.decode("utf-8-sig").replace("\r\n", "\n")
    found = re.search(r'\n([ \t]+)"', text)
    indent = found[1] if found else "  "
    if path.suffix == ".toml":
        text = _toml(text, old, new)
    elif is_plain_json(text):
        text = json.dumps(new, indent=indent, ensure_ascii=False) + ("" if text.endswith("}") else "\n")
    else:
        for keys, value in _changes(old, new):
            text = _spliced(text, keys, value, indent)
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    return mark + text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode(errors="backslashreplace")


def is_plain_json(text: str) -> bool:
    try:
        json.loads(text.strip() or "{}")
    except ValueError:
        return False
    return True


def same(one: Any, other: Any) -> bool:
    """Whether two values are equal as JSON. To Python, 1 also equals true."""
    return json.dumps(one, sort_keys=True, default=str) == json.dumps(other, sort_keys=True, default=str)


def _changes(old: Settings, new: Settings) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The keys that lead to each value that changed, and its new value, which is None if it is gone."""
    for key in {**old, **new}:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from (((key, *keys), value) for keys, value in _changes(old[key], new[key]))
        elif not same(old.get(key), new.get(key)):
            yield (key,), new.get(key)


def _toml(text: str, old: Settings, new: Settings) -> str:
    import tomlkit  # Slow to import, and only one agent needs it.

    document = tomlkit.parse(text)
    for (*parents, key), value in _changes(old, new):
        table: Any = document
        for parent in parents:
            table = table[parent]
        if value is None:
            del table[key]
        else:
            table[key] = value
    return tomlkit.dumps(document)


class _Member(NamedTuple):
    start: int
    value_start: int
    value_end: int
    end: int
    """After its comma, if it has one."""


def _spliced(text: str, keys: tuple[str, ...], value: Any, indent: str) -> str:
    """JSON with comments, with one member set or, for None, removed."""
    opening = next(token.start() for token in _TOKEN.finditer(text) if token[1])
    for key in keys[:-1]:
        opening = _members(text, opening)[key].value_start
    members, margin = _members(text, opening), "\n" + indent * len(keys)
    written = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", margin)
    member = members.get(keys[-1])
    if member is None:
        line = f"{margin}{json.dumps(keys[-1])}: {written}{',' if members else ''}"
        return text[: opening + 1] + line + text[opening + 1 :]
    if value is not None:
        return text[: member.value_start] + written + text[member.value_end :]
    head = text[: member.start].rstrip(" \t")
    if text[member.end : member.end + 1] == "\n" or head == text[: opening + 1] + "\n":
        head = head.removesuffix("\n")
    earlier = [each for each in members.values() if each.end <= member.start]
    if earlier and member.end == member.value_end:  # The one before it is now the last.
        head = head[: earlier[-1].end - 1] + head[earlier[-1].end :]
    return head + text[member.end :]


def _members(text: str, opening: int) -> dict[str, _Member]:
    """The members of the object whose brace is at `opening`."""
    members: dict[str, _Member] = {}
    tokens: list[re.Match[str]] = []
    depth = 0
    for token in filter(lambda token: token[1], _TOKEN.finditer(text, opening + 1)):
        if depth or token[1] not in (",", "}"):
            depth += (token[1] in ("{", "[")) - (token[1] in ("}", "]"))
            tokens.append(token)
            continue
        if tokens:
            end = token.end() if token[1] == "," else tokens[-1].end()
            members[tokens[0][1].strip("\"'")] = _Member(
                tokens[0].start(), tokens[2].start(), tokens[-1].end(), end
            )
        if token[1] == "}":
            break
        tokens = []
    return members
