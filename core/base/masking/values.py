"""Where a value ends, and whether it is a literal, a placeholder or code."""

import re
from itertools import pairwise
from typing import NamedTuple

MASK = "[masked]"
Span = tuple[int, int]

# A quote may itself be escaped, as in JSON inside JSON. One left open ends with the line.
_QUOTED = re.compile(
    rb"""[bru@]?(?:"{3}([^"]*+)|"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+)|`([^`\n]*+)|\\++"([^"\\\n]*+))"""
)
_BARE = re.compile(rb"""(?:[^\s"'`\\\x1b]|\\[^\snrt"'\\])++""")
_PLACEHOLDER = re.compile(
    rb"\$[{(]|\$[A-Za-z_][\w:.]*$|\$\d$|\$[A-Z_]+[/@.,;)-]|[<{]|#\{|%[s(]|%\w+%|\(\(|\[masked\]|!\w+$"
    rb"|(?i:\[?redacted|your[-_ ]|(?:none|null|nil|true|false|undefined)$)|[*.x_-]+$"
)
# A call, an index or a path of attributes: `read(path)`, `env["KEY"]`, `self.password`, `&str`.
_CODE = re.compile(
    rb"[-+&*!@:(\[]*+[A-Za-z_$]++\d{0,5}+[A-Za-z_]*+"
    rb"(?:(?:(?:\??\.|::|->)[A-Za-z_$]\w{0,40}+)++(?:[(\[<].*|[^\w]*)|!?[(\[<{](?:[\w.,&*()\[\]<>|:=-]*+;?|[{$].*))$"
)
_NAME = re.compile(rb"[-+&*!@:(\[]*+[A-Za-z_$./~-]++\d{0,5}+[A-Za-z_]*+[^\w]*$")
_MANY_NUMBERS = re.compile(rb"^[\w.]*?(?<!\d)(?:\d++[A-Za-z.]++){3}[\w.]*+$")  # No name in code has so many.
_CLASSES = bytes(
    ord("a" if chr(byte).islower() else "A" if chr(byte).isupper() else "0" if chr(byte).isdigit() else " ")
    for byte in range(128)
).ljust(256)
_OPENERS = dict(zip(b")]}>", b"([{<", strict=True))


class Value(NamedTuple):
    text: bytes
    start: int
    quoted: bool

    @property
    def span(self) -> Span:
        return self.start, self.start + len(self.text)

    @property
    def is_literal(self) -> bool:
        """False for what only stands for a value: `$TOKEN`, `<password>`, `settings.key`."""
        if len(self.text) < 3 or _PLACEHOLDER.match(self.text):
            return False
        is_generated = is_random(self.text) or _MANY_NUMBERS.search(self.text) is not None
        return self.quoted or is_generated or not _CODE.match(self.text)

    @property
    def could_be_a_name(self) -> bool:
        """True for words such as `user_token`, `sha256sum` and `String`, which code is made of."""
        return bool(_NAME.match(self.text)) and not is_random(self.text)


def value_at(data: bytes, start: int, ends_at: bytes = b"") -> Value:
    """The quoted string or the bare word at `start`. `ends_at` is a separator that ends a bare one early."""
    if (quoted := _QUOTED.match(data, start)) and quoted.lastindex:
        return Value(quoted[quoted.lastindex], quoted.start(quoted.lastindex), quoted=True)
    bare = _BARE.match(data, start)
    text = bare[0] if bare else b""
    if ends_at:
        text = text.partition(ends_at)[0]
    return Value(_without_closers(text), start, quoted=False)


def is_random(text: bytes) -> bool:
    """Whether letters of both cases and digits take turns, as in a generated key and in no name."""
    classes = text[:200].translate(_CLASSES).replace(b" ", b"")
    if len(classes) < 16 or b"a" not in classes or b"A" not in classes:
        return False
    # Three in five neighbours differ in a random text. A word's capital does not count as a turn.
    turns = sum(left != right for left, right in pairwise(classes.replace(b"Aaa", b"aaa")))
    return turns >= len(classes) * (0.27 if b"0" in classes else 0.36)


def _without_closers(text: bytes) -> bytes:
    """Takes off the punctuation of the sentence or the call that a bare value stands in."""
    end = len(text)
    for _ in range(8):
        last = text[end - 1 : end]
        unopened = last and last[0] in _OPENERS and _OPENERS[last[0]] not in text
        if not last or not (unopened or last in b",;"):
            break
        end -= 1
    return text[:end]
