"""Credentials that are known by their name: `API_KEY_PROD=…`, `env["TOKEN"] = "…"`, `--password …`."""

import functools
import re
import string
from collections.abc import Iterator
from enum import Enum, auto

from ctxtop.core.base.masking.values import Span, Value, is_random, value_at


class Secrecy(Enum):
    """What a name says of its value, and so how much evidence the value itself must give."""

    PASSWORD = auto()
    """People choose these, so any literal will do."""
    SECRET = auto()
    """Also an ordinary word in code, so the value must not be one."""
    KEY = auto()
    """Far more often the key of a map, so the value must look generated."""


def _words(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


_PASSWORDS = _words("password passwd passphrase passcode pwd pw pass psk mnemonic requirepass sshpass")
_SECRETS = tuple(_words("secret token credential credentials creds apikey accesskey secretkey"))
_WEAK = _words("key keys auth pat salt pepper session sid secrets tokens signature sig")
_KINDS_OF_KEY = _words(
    "api access secret private account encryption signing master license auth app client admin service "
    "subscription shared deploy write consumer session preshared"
)
# These follow a secret's name and make it the name of something else: `TOKEN_URL`, `passwordLength`.
_ABOUT = _words(
    "file path dir url uri endpoint name names id ids type kind count length len size limit max min ttl "
    "expiry expires expiration at header field env var ref arn prefix format policy label input error "
    "message msg regex pattern required enabled usage budget mode method provider source stdin command "
    "hint prompt placeholder reset rate version text class store manager helper authentication"
)

_TYPE = rb"(?::[ ]?&?[\w.\[\] |]{2,24}?(?= =)| string(?= =))?"
_ASSIGNED = re.compile(
    rb"(?:p(?:ass|w|sk|at|epper)|s(?:ecret|alt|ession|id|ig)|token|key|cred|auth|mnemonic)[\w-]{0,40}+"
    rb"(?: \d{1,2}(?=:))?"
    rb"(?P<operator>"
    # A name and its value in fields of their own, as in Kubernetes, ECS and .NET settings.
    rb"""\\?["']?,?\s{1,40}\\?["']?value\\?["']?[ ]?[:=][ ]?|",\s?"value":\s?"""
    rb"""|[\\"'`*\]]{0,4}+""" + _TYPE + rb"[ \t]{0,40}+(?:=>|:=|:-|[?|]\|?=|=(?!=)|:(?!:))[* \t]{0,40}+"
    # A default, a setter's argument, or the second argument of `define` and `setenv`.
    rb"""|(?:["']?[\])]? (?:\|\||\?\?|or) |["'], ?|\()(?=["'])"""
    rb"""|(?:["'] [^<>\n]{0,80}+|["'])?>(?=[^<\n]{3,500}</)"""
    rb"|[ \t]{1,40}+(?:is:? |to )?)"
)
_WORD = re.compile(rb"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_TYPE_NAME = re.compile(
    rb"(?i:&?(?:str|string|bytes|bool|boolean|int|number|any|text|required|optional)|u?int\d+\w*)\W*$|\w+Key\b"
)
_LINE_END = re.compile(rb"[ \t]*+(?:\r?\n|\\n|#|\Z)")
_REST_OF_LINE = re.compile(rb"(?: [A-Za-z0-9!@%^*]++)++(?=\r?\n| #|\Z)")
_YAML_BLOCK = re.compile(rb"[|>][-+]?\r?\n( ++)([^\r\n]++(?:\r?\n\1[^\r\n]++)*+)")
_DOTTED_WORDS = re.compile(
    rb"(?!(?:self|this|os|env|process|config|settings)\.)[A-Za-z\d]+(?:\.[A-Za-z\d]+)+$"
)
_NUMBER = re.compile(rb"[-+~]?[\d.,_]+[A-Za-z%]{0,2}$")
_DIGEST = re.compile(rb"(?:[0-9a-f]{40}|[0-9a-f]{64})$")
_HEX = re.compile(rb"(?:0x)?(?:[0-9a-fA-F]-?){24,}$")
_NAME_BYTES = f"{string.ascii_letters}{string.digits}_.-".encode()
_LONGEST_NAME = 60
_SETTERS = (b"set", b"with")


def assigned_secrets(data: bytes, lowered: bytes) -> Iterator[Span]:
    for found in _ASSIGNED.finditer(lowered):
        name_end = found.start("operator")
        name_start = _name_start(data, found.start())
        name = data[name_start:name_end]
        if (secrecy := _secrecy(name)) is None:
            continue
        operator = found["operator"]
        lead = data[name_start - 1 : name_start]
        if lead == b"{" and operator == b":":
            continue  # The shell's `${TOKEN:0:8}`, or a format's `{key:>8}`.
        value = value_at(data, found.end(), _separator(lead, operator))
        if secrecy is not Secrecy.KEY and (block := _YAML_BLOCK.match(data, found.end())):
            yield block.span(2)
        elif _is_literal(name, operator, value) and _is_secret(name, secrecy, operator, value, data):
            start, end = value.span
            is_phrase = b"phrase" in name.lower() or b"mnemonic" in name.lower()
            fills_line = secrecy is Secrecy.PASSWORD and lead in b"\n" and operator.strip() == b"="
            if not value.quoted and (is_phrase or fills_line) and (words := _REST_OF_LINE.match(data, end)):
                end = words.end()
            yield start, end


def _is_literal(name: bytes, operator: bytes, value: Value) -> bool:
    """In `NAME=value` and `--name=value` a dot is part of the value, though it looks like an attribute."""
    is_shell_word = operator == b"=" and (name.isupper() or name.startswith(b"--"))
    return value.is_literal or (is_shell_word and _DOTTED_WORDS.match(value.text) is not None)


def _name_start(data: bytes, inside: int) -> int:
    earliest = max(inside - _LONGEST_NAME, 0)
    start = earliest + len(data[earliest:inside].rstrip(_NAME_BYTES))
    return start + 1 if data[start - 1 : start] == b"\\" else start  # The n of a written-out line end.


@functools.lru_cache(4096)
def _secrecy(name: bytes) -> Secrecy | None:
    if name in (b"PWD", b"OLDPWD", b"pass", b"PASS"):
        return Secrecy.KEY
    words = [word.lower() for word in _WORD.findall(name)]
    found = None
    for place, word in enumerate(words):
        if word in _PASSWORDS or word.endswith((b"password", b"passwd")):
            found = Secrecy.SECRET if word == b"pass" and place + 1 < len(words) else Secrecy.PASSWORD
        elif word.endswith(_SECRETS) or (word == b"key" and place and words[place - 1] in _KINDS_OF_KEY):
            found = Secrecy.SECRET
        elif word in _WEAK:
            found = found or Secrecy.KEY
        elif word in _ABOUT:
            found = None
    return found


def _separator(lead: bytes, operator: bytes) -> bytes:
    """What ends a bare value early: in a query string, a connection string or an element."""
    if operator.endswith(b">") and b"=>" not in operator:
        return b"</"
    return {b"?": b"&", b"&": b"&", b";": b";"}.get(lead, b"")


def _is_secret(name: bytes, secrecy: Secrecy, operator: bytes, value: Value, data: bytes) -> bool:
    text = value.text
    sign = operator.strip(b"\\\"'`*] \t")
    is_setting = name.isupper() or name.startswith(b"--")
    if b"session" in name.lower() and _HEX.match(text) and b"-" in text and secrecy is Secrecy.KEY:
        return False  # A session's UUID names it and opens nothing.
    if is_random(text) and b" " not in text and not text.startswith((b"/", b"http")):
        return True
    if _HEX.match(text):
        return secrecy is not Secrecy.KEY or is_setting or not _DIGEST.match(text)
    if secrecy is Secrecy.KEY:
        return name.endswith(b"_KEY") and len(text) >= 12 and _is_mixed(text) and not value.could_be_a_name
    if _TYPE_NAME.match(text) or text.startswith((b"--", b"./", b"~/", b"http://", b"https://")):
        return False
    if sign in (b"", b"is", b"is:", b"to", b",", b"("):
        # With no sign of assignment, this may be a sentence, a list of names or any call.
        if name.startswith(b"--") and not sign:
            return (
                secrecy is Secrecy.PASSWORD or not value.could_be_a_name or len(text) >= 20 or _is_mixed(text)
            )
        if secrecy is Secrecy.PASSWORD and value.quoted and _takes_a_password(name, sign):
            return not text.isupper() and _secrecy(text) is None
        return (
            len(text) >= 7 and b" " not in text and _is_mixed(text) and not _is_word_or_path(value, secrecy)
        )
    if _NUMBER.match(text):
        return len(text) >= (4 if secrecy is Secrecy.PASSWORD else 10) and text.isdigit()
    if value.quoted:
        return _is_quoted_secret(name, secrecy, text, is_setting)
    if _secrecy(text) and re.fullmatch(rb"[a-z]\w*_\w+", text) and operator != b"=":
        return False  # Another variable for the same secret.
    if not value.could_be_a_name or (is_setting and operator == b"="):
        return secrecy is Secrecy.PASSWORD or is_setting or (len(text) >= 6 and _is_mixed(text))
    # What is left could be code. A settings file has nothing after the value, and no variable's name.
    ends_line = _LINE_END.match(data, value.span[1]) is not None
    if _is_mixed(text) and b"_" not in text:
        return secrecy is Secrecy.PASSWORD or ends_line
    is_plain = re.fullmatch(rb"[a-z-]+|[A-Za-z-]+[!?@#$%^&*]+", text) is not None
    is_chosen = secrecy is Secrecy.PASSWORD or (is_setting and sign == b":") or b"-" in text
    return ends_line and is_plain and is_chosen and (b"-" in text or _secrecy(text) is None)


def _is_quoted_secret(name: bytes, secrecy: Secrecy, text: bytes, is_setting: bool) -> bool:
    if re.fullmatch(rb"[A-Z]+(?:_[A-Z]+)+", text) or text.startswith(b" "):
        return False  # The name of a variable, or the gap between two other strings.
    if secrecy is Secrecy.PASSWORD:
        return not (b" " in text and b"password" in text.lower())  # A prompt or a message.
    if b" " in text:
        return is_setting and b"SECRET" in name
    return len(text) >= 6 and (is_setting or _is_mixed(text) or len(text) >= 16)


def _takes_a_password(name: bytes, sign: bytes) -> bool:
    """`PASSWORD 'x'` in SQL, `define('DB_PASSWORD', 'x')` and `setPassword("x")`."""
    return name.rpartition(b".")[2].startswith(_SETTERS) if sign == b"(" else name.isupper()


def _is_mixed(text: bytes) -> bool:
    return re.search(rb"\d", text) is not None and re.search(rb"[A-Za-z]", text) is not None


def _is_word_or_path(value: Value, secrecy: Secrecy) -> bool:
    if re.search(rb"/|\.\w{1,4}(?::|$)|^[(#v~]|=|^\d+[-.]", value.text):
        return True
    return secrecy is not Secrecy.PASSWORD and value.could_be_a_name
