"""Changing single values in the text of a JSON or TOML file, and leaving every other character alone.

No comment is ever deleted: one inside a value that is removed stays where the value was.
"""

import codecs
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ABSENT: Any = object()
"""Stands for a value that is not there. `None` is JSON's null."""

Keys = tuple[str | int, ...]


class Change(NamedTuple):
    keys: Keys
    """The way to the value. A position in a list holds once the changes before this one are made."""
    old: Any
    new: Any


def changes(old: Any, new: Any, keys: Keys = ()) -> Iterator[Change]:
    """The smallest changes that turn one value into another."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from changes(old.get(key, ABSENT), new.get(key, ABSENT), (*keys, key))
    elif same(old, new):
        return
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_changes(old, new, keys)
    else:
        yield Change(keys, old, new)


def _list_changes(old: list[Any], new: list[Any], keys: Keys) -> Iterator[Change]:
    remaining = list(old)
    for position, wanted in enumerate(new):
        if any(same(wanted, item) for item in remaining):
            while not same(wanted, item := remaining.pop(0)):
                yield Change((*keys, position), item, ABSENT)
        elif remaining and not any(same(remaining[0], later) for later in new[position:]):
            yield from changes(remaining.pop(0), wanted, (*keys, position))
        else:
            yield Change((*keys, position), ABSENT, wanted)
    for item in remaining:
        yield Change((*keys, len(new)), item, ABSENT)


def same(one: Any, other: Any) -> bool:
    """Whether two values are equal as JSON. To Python, 1 also equals true."""
    return json.dumps(one, sort_keys=True, default=str) == json.dumps(other, sort_keys=True, default=str)


def is_plain_json(text: str) -> bool:
    try:
        json.loads(text.strip() or "{}")
    except ValueError:
        return False
    return True


def rewritten(before: bytes, wanted: list[Change], path: Path) -> bytes:
    """The file with the changes made. New lines follow its indent and line ends."""
    text = before.decode("utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    for change in wanted:
        if path.suffix == ".toml":
            text = _changed_toml(text, change, newline)
        else:
            text = _changed_json(text if text.strip() else "{}" + newline, change, newline)
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    return mark + text.encode(errors="backslashreplace")


# JSON, with or without comments and trailing commas.

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_JSON_TOKEN = re.compile(
    rf"(?P<comment>//[^\r\n]*|/\*.*?\*/)|{_STRING}|[{{}}\[\]:,]|[^\s{{}}\[\]:,/]+", re.DOTALL
)
_COMMENTS_ON_LINE = re.compile(r"(?:[ \t]*(?://[^\r\n]*|/\*.*?\*/))*(?:[ \t]*(?=[\r\n]))?", re.DOTALL)


class _Item(NamedTuple):
    """A member of an object, or an element of a list."""

    key: str | int
    start: int
    value_start: int
    end: int
    comma: int | None
    """Where the comma after it is."""


class _Container(NamedTuple):
    opening: int
    closing: int
    items: list[_Item]

    def item(self, key: str | int) -> _Item:
        """Of two members with one name, the last counts."""
        return next(item for item in reversed(self.items) if item.key == key)


def _changed_json(text: str, change: Change, newline: str) -> str:
    container = _container_at(text, next(_json_tokens(text, 0)).start())
    for key in change.keys[:-1]:
        container = _container_at(text, container.item(key).value_start)
    key = change.keys[-1]
    if change.old is ABSENT:
        return _with_item(text, container, key, change.new, newline)
    item = container.item(key)
    if change.new is ABSENT:
        return _without_item(text, container, item, newline)
    margin = _margin(text, item.start)
    comments = _comments_between(text, item.value_start, item.end, newline + (margin or ""))
    return text[: item.value_start] + comments + _json(change.new, text, margin, newline) + text[item.end :]


def _json_tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    return (token for token in _JSON_TOKEN.finditer(text, start) if not token["comment"])


def _container_at(text: str, opening: int) -> _Container:
    items: list[_Item] = []
    tokens: list[re.Match[str]] = []
    depth = 0
    for token in _json_tokens(text, opening + 1):
        mark = token[0]
        if depth or mark not in (",", "}", "]"):
            depth += (mark in ("{", "[")) - (mark in ("}", "]"))
            tokens[3:] = [token]  # The first three and the last tell where the key and the value are.
            continue
        if tokens:
            is_member = text[opening] == "{"
            key = _key(tokens[0][0]) if is_member else len(items)
            value = tokens[2] if is_member else tokens[0]
            comma = token.start() if mark == "," else None
            items.append(_Item(key, tokens[0].start(), value.start(), tokens[-1].end(), comma))
        if mark != ",":
            break
        tokens = []
    return _Container(opening, token.start(), items)


def _key(token: str) -> str:
    return str(json.loads(token)) if token.startswith('"') else token.strip("'")


def _with_item(text: str, container: _Container, key: str | int, value: Any, newline: str) -> str:
    """A member goes last in its object, and an element to its position."""
    label = f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(key, str) else ""
    if not container.items:
        outer = _indent_of_line(text, container.opening)
        inner = outer + _indent_step(text)
        inside = text[container.opening + 1 : container.closing]
        if "\n" not in inside:
            inside += newline + outer
        written = newline + inner + label + _json(value, text, inner, newline)
        first_line = _end_of_comments(inside, 0)
        inside = inside[:first_line] + written + inside[first_line:]
        return text[: container.opening + 1] + inside + text[container.closing :]

    last = container.items[-1]
    margin = _margin(text, last.start)
    gap = " " if margin is None else newline + margin
    written = label + _json(value, text, margin, newline)
    if isinstance(key, int) and key < len(container.items):
        start = container.items[key].start
        return f"{text[:start]}{written},{gap}{text[start:]}"
    end = last.end if last.comma is None else last.comma + 1
    # A comment at the end of the last item's line belongs to that item.
    place = end if margin is None else _end_of_comments(text, end)
    if last.comma is None:
        return f"{text[:end]},{text[end:place]}{gap}{written}{text[place:]}"
    return f"{text[:place]}{gap}{written},{text[place:]}"


def _without_item(text: str, container: _Container, item: _Item, newline: str) -> str:
    head = text[container.opening + 1 : item.start]
    tail = text[item.end : container.closing]
    if item.comma is not None:
        tail = text[item.end : item.comma] + text[item.comma + 1 : container.closing]
    elif len(container.items) > 1:  # The one before it becomes the last.
        comma = container.items[-2].comma
        assert comma is not None
        head = text[container.opening + 1 : comma] + text[comma + 1 : item.start]
    head += _comments_between(text, item.start, item.end, newline + _indent_of_line(text, item.start))

    before_item = head.rstrip(" \t")
    after_item = tail.lstrip(" \t")
    if not (head + tail).strip():
        inside = ""
    elif before_item.endswith("\n") and after_item.startswith(("\r\n", "\n")):  # It had its lines to itself.
        inside = before_item + after_item.partition("\n")[2]
    elif before_item.endswith("\n") or not before_item:
        inside = head + after_item
    else:
        inside = before_item + tail
    return text[: container.opening + 1] + inside + text[container.closing :]


def _json(value: Any, text: str, margin: str | None, newline: str) -> str:
    """A value for an item that starts a line with `margin`. With None, all on one line."""
    if margin is None:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=_indent_step(text)).replace("\n", newline + margin)


def _comments_between(text: str, start: int, end: int, after_each: str) -> str:
    return "".join(
        token[0] + after_each for token in _JSON_TOKEN.finditer(text, start, end) if token["comment"]
    )


def _end_of_comments(text: str, position: int) -> int:
    found = _COMMENTS_ON_LINE.match(text, position)
    return found.end() if found else position


def _margin(text: str, position: int) -> str | None:
    """The blanks before a position on its line. None if anything else is there."""
    before = text[text.rfind("\n", 0, position) + 1 : position]
    return None if before.strip() else before


def _indent_of_line(text: str, position: int) -> str:
    before = text[text.rfind("\n", 0, position) + 1 : position]
    return before.removesuffix(before.lstrip())


def _indent_step(text: str) -> str:
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "


# TOML. tomlkit is given one statement at a time: it takes the comments after a table for part of that table.

_TOML_TOKEN = re.compile(
    r'(?P<comment>#[^\r\n]*)|"""(?:[^\\]|\\.)*?"{3,5}|'
    r"'''.*?'{3,5}|"
    r""""(?:[^"\\]|\\.)*"|'[^']*'|[\[\]{}=\n]""",
    re.DOTALL,
)


class _Statement(NamedTuple):
    """A table's header, a key with its value, a comment or a blank line, with its line end."""

    text: str
    table: Keys
    keys: Keys
    """The whole way to the table or value that it defines. Empty for a comment or a blank line."""

    @property
    def is_header(self) -> bool:
        return self.text.lstrip().startswith("[")


def _changed_toml(text: str, change: Change, newline: str) -> str:
    statements = list(_statements(text))
    texts = [statement.text for statement in statements]
    for number, statement in enumerate(statements):
        if statement.keys and not statement.is_header and _is_under(change.keys, statement.keys):
            if change.new is ABSENT and change.keys == statement.keys:
                break
            texts[number] = _changed_statement(statement, change)
            return "".join(texts)
    if isinstance(change.keys[-1], int):
        return _changed_table_list(statements, change, newline)
    if change.old is not ABSENT:
        text = _without_statements(statements, change.keys, newline)
    return text if change.new is ABSENT else _with_statement(text, change.keys, change.new, newline)


def _changed_table_list(statements: list[_Statement], change: Change, newline: str) -> str:
    """Adds a `[[table]]` at the end of its list, or removes one."""
    keys = change.keys[:-1]
    if change.old is ABSENT:
        return _with_listed_table(
            "".join(statement.text for statement in statements), keys, change.new, newline
        )
    position = -1
    numbered = []
    for statement in statements:
        position += statement.is_header and statement.keys == keys
        is_inside = _is_under(statement.keys, keys)
        numbered.append(statement._replace(keys=(*keys, position)) if is_inside else statement)
    return _without_statements(numbered, change.keys, newline)


def _with_listed_table(text: str, keys: Keys, table: dict[str, Any], newline: str) -> str:
    gap = newline if text.strip() else ""
    lines = [f"[[{_dotted(keys)}]]", *(f"{_dotted((key,))} = {_toml(value)}" for key, value in table.items())]
    return _ended(text, newline) + gap + newline.join(lines) + newline


def _is_table_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _statements(text: str) -> Iterator[_Statement]:
    table: Keys = ()
    start = depth = 0
    key = ""
    for token in _TOML_TOKEN.finditer(text + "\n"):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "=" and not key:
            key = text[start : token.start()]
        if token[0] != "\n" or depth:
            continue
        line = text[start : token.end()]
        if key:
            yield _Statement(line, table, table + _keys_in(f"{key} = 0"))
        elif line.lstrip().startswith("["):
            table = _keys_in(line)
            yield _Statement(line, table, table)
        elif line:
            yield _Statement(line, table, ())
        start = token.end()
        key = ""


def _keys_in(line: str) -> Keys:
    keys = []
    value = tomllib.loads(line)
    while isinstance(value, dict) and value:
        ((key, value),) = value.items()
        keys.append(key)
    return tuple(keys)


def _is_under(keys: Keys, parent: Keys) -> bool:
    return keys[: len(parent)] == parent


def _changed_statement(statement: _Statement, change: Change) -> str:
    import tomlkit  # Slow to import, and only one agent needs it.

    document = tomlkit.parse(statement.text)
    *parents, key = change.keys[len(statement.table) :]
    holder: Any = document
    for parent in parents:
        holder = holder[parent]
    if change.new is ABSENT:
        del holder[key]
    elif change.old is ABSENT and isinstance(key, int):
        holder.insert(key, change.new)
    else:
        holder[key] = tomlkit.value(_toml(change.new))
    return tomlkit.dumps(document)


def _without_statements(statements: list[_Statement], keys: Keys, newline: str) -> str:
    kept: list[str] = []
    for statement in statements:
        if not _is_under(statement.keys, keys):
            kept.append(statement.text)
            continue
        if statement.is_header and kept and not kept[-1].strip():
            kept.pop()  # The blank line that set the table off.
        kept += [token[0] + newline for token in _TOML_TOKEN.finditer(statement.text) if token["comment"]]
    return "".join(kept)


def _with_statement(text: str, keys: Keys, value: Any, newline: str) -> str:
    """A table goes to the end of the file, and any other value after the last one beside it."""
    if _is_table_list(value):
        for table_item in value:
            text = _with_listed_table(text, keys, table_item, newline)
        return text
    if isinstance(value, dict):
        has_own_heading = (isinstance(member, dict) or _is_table_list(member) for member in value.values())
        if not value or not all(has_own_heading):
            gap = newline if text.strip() else ""
            text = f"{_ended(text, newline)}{gap}[{_dotted(keys)}]{newline}"
        for key, member in value.items():
            text = _with_statement(text, (*keys, key), member, newline)
        return text

    parent = keys[:-1]
    place = end = 0
    table: Keys = ()
    for statement in _statements(text):
        end += len(statement.text)
        if statement.keys and _is_under(statement.keys, parent) and _is_under(parent, statement.table):
            place = end
            table = statement.table
    line = f"{_dotted(keys[len(table) :])} = {_toml(value)}{newline}"
    return _ended(text[:place], newline) + line + text[place:]


def _ended(text: str, newline: str) -> str:
    return text + newline if text and not text.endswith("\n") else text


def _dotted(keys: Keys) -> str:
    import tomlkit

    return tomlkit.key([str(key) for key in keys]).as_string()


def _toml(value: Any) -> str:
    """A value on one line."""
    import tomlkit

    array = tomlkit.array()  # In an array, tomlkit writes a table inline.
    array.append(value)
    return array.as_string()[1:-1]
