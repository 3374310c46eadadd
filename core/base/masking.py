"""Hides keys, tokens and passwords in text, keeping the names and the text around them.

A credential is known by the name that it is given, by its place in a command, an address or a header, by
looking like a password near a word for one, or by its own shape. All four work on UTF-8 bytes, because
lower-casing those keeps every offset.
"""

import functools
import re
import string
from bisect import bisect
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import stringzilla  # type: ignore[import-not-found]

from ctxtop.core.base.decoding import ESCAPE
from ctxtop.core.base.paths import data_home

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

__all__ = ["LONGEST_SECRET", "MASK", "Masked", "mask_credentials", "secret_spans"]


# Where a value ends, and whether it is a literal, a placeholder or code.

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
_ALPHANUMERIC = (string.ascii_lowercase + string.ascii_uppercase + string.digits).encode()
_CLASSES = bytes.maketrans(_ALPHANUMERIC, b"a" * 26 + b"A" * 26 + b"0" * 10)
_OTHER_BYTES = bytes(set(range(256)).difference(_ALPHANUMERIC))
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
    classes = text[:200].translate(_CLASSES, _OTHER_BYTES)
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


# Credentials that are known by their name: `API_KEY_PROD=…`, `env["TOKEN"] = "…"`, `--password …`.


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
        elif _is_literal(name, operator, value) and _is_secret(name, secrecy, lead, operator, value, data):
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


def _names_a_secret(text: bytes) -> bool:
    """True for `new_password` and `password2`, and false for a chosen `MyPassword123` or `Secret!`."""
    looks_chosen = re.search(rb"\d.|.[!@#$%^&*]", text) and not re.match(_TECHNICAL, text)
    return _secrecy(text) is not None and not looks_chosen


def _separator(lead: bytes, operator: bytes) -> bytes:
    """What ends a bare value early: in a query string, a connection string or an element."""
    if operator.endswith(b">") and b"=>" not in operator:
        return b"</"
    return {b"?": b"&", b"&": b"&", b";": b";"}.get(lead, b"")


def _is_secret(
    name: bytes, secrecy: Secrecy, lead: bytes, operator: bytes, value: Value, data: bytes
) -> bool:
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
            return not text.isupper() and not _names_a_secret(text)
        return (
            len(text) >= 7 and b" " not in text and _is_mixed(text) and not _is_word_or_path(value, secrecy)
        )
    if _NUMBER.match(text):
        return len(text) >= (4 if secrecy is Secrecy.PASSWORD else 10) and text.isdigit()
    if value.quoted:
        return _is_quoted_secret(name, secrecy, text, is_setting)
    if _names_a_secret(text) and re.fullmatch(rb"[a-z]\w*_\w+", text) and operator != b"=":
        return False  # Another variable for the same secret.
    if not value.could_be_a_name or (is_setting and operator == b"="):
        return secrecy is Secrecy.PASSWORD or is_setting or (len(text) >= 6 and _is_mixed(text))
    # What is left could be code. A settings file has nothing after the value, and no variable's name.
    ends_line = _LINE_END.match(data, value.span[1]) is not None
    if secrecy is Secrecy.PASSWORD and not _names_a_secret(text) and not text.isupper():
        # An element, a line of properties, a connection string, a query or an environment in YAML.
        is_data = operator == b">" or (operator == b"=" and lead in b"\n;?&=")
        if _is_mixed(text) or is_data or (is_setting and sign == b":" and ends_line):
            return True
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


# Credentials that are known by where they stand: in an address, a header, a command line or a key block.

LONGEST_SECRET = 20_000

_ARGUMENTS = rb"[^\n|;&]{0,300}?"
_ANY_USER = rb"""["'][^"'\n]{1,80}["'], ?(?=["'])"""

# For each hint in the lower-cased text, the pattern that must match from there. Its group is the
# credential. Where it has none, the credential is the value that follows.
_PLACES = {
    b"-----begin ": (
        rb"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        rb"(?:(?:[^-]|-(?!----)){0,%d}+-----END [A-Z0-9 ]{0,40}-----"
        rb"|(?:\s*+(?:\d++(?:\t|:|\xe2\x86\x92))?[\w+/=\\]{16,}+)*+))" % LONGEST_SECRET
    ),
    b"://": (
        rb"://(?:[^\s/:\"']{0,200}+:(?!\d+/)((?:[^\s/\"'@]*+@[^\s/.:\"']*+/)?[^\s/\"']{1,200})@"
        rb"|([\w-]{20,200}+)(?::[\w-]*)?@"
        rb"|(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|[\w.-]+\.office\.com/webhook\w*)"
        rb"/([\w/@-]{20,}+))"
    ),
    b"authorization": (
        rb"(?i:authorization)[\\\"'\]]{0,3} ?[:=,] ?[\\\"']{0,2}"
        rb"(?:(?i:basic|token|bearer|api-?key|bot|key|splunk|ssws|oauth) ([\w.~+/=:|-]{6,}+)"
        rb"|([\w~+/=-]{20,}+))"
    ),
    b"bearer ": rb"(?i:bearer) (?=[\w.~+/=-]*\d)([\w.~+/=-]{16,}+)",
    b"cookie": rb"(?i:cookie)[\\\"']{0,2}[: ] ?[\\\"']{0,2}([\w.-]{1,80}+=[^\r\n\"'\\]{4,}+)",
    b"identified ": rb"(?i:identified (?:with \w+ )?by) (?=[\"'])",
    b"password is generated ": rb"password is generated for \S{1,80}: ([^\s\"\\]++)",
    b"securestring ": rb"SecureString (?:-String )?(?=[\"'])",
    b"auth": rb"(?i:auth\w{0,20})(?: ?= ?[(\[]|\()" + _ANY_USER,
    b"login": rb"(?i:login)(?:\(%s| (?:%s )?-p[ =]?| \S{1,80}+\s{1,9}password )" % (_ANY_USER, _ARGUMENTS),
    b"login ": rb"login (?=[\w.-]*\d)([\w.-]{24,}+)",
    b"login(": rb"""login\((?=["'][\w.-]{24,}["']\))""",
    b" / ": rb"(?:(?<=admin)|(?<=root)|(?<=user)|(?<=\.com)) / (?=\S*\d)(?=\S*[A-Za-z])",
    b"connection(": rb"Connection\([^,\n]{1,200}, ?" + _ANY_USER,
    b"client(": rb"""Client\(%s(?=["'][\w+/=-]{24,}["'])""" % _ANY_USER,
    b":5432:": rb":5432:[\w*-]+:[\w*-]+:",
    b"credential": rb"Credentials?\(" + _ANY_USER,
    b"curl": rb"curl\b[^|;]{0,300}? (?:-u ?|-U |--(?:proxy-)?user[ =])[\"']?[^\s:]{0,80}+:",
    b"mysql": rb"mysql\w{0,9}%s -p(?=\S)" % _ARGUMENTS,
    b"mariadb": rb"mariadb%s -p(?=\S)" % _ARGUMENTS,
    b"mongo": rb"mongo(?:sh|dump|restore|export|import)? (?:%s )?-p (?!\d+:\d)" % _ARGUMENTS,
    b"sshpass": rb"sshpass -p ?",
    b"redis-cli": rb"redis-cli%s -a " % _ARGUMENTS,
    b"sqlcmd": rb"sqlcmd%s -P ?" % _ARGUMENTS,
    b"mosquitto_": rb"mosquitto_[ps]ub%s -P " % _ARGUMENTS,
    b"ipmitool": rb"ipmitool%s -P " % _ARGUMENTS,
    b"zip ": rb"zip (?:%s )?-P " % _ARGUMENTS,
    b"ldap": rb"ldap[a-z]{3,8}%s -w " % _ARGUMENTS,
    b"smbclient": rb"smbclient%s -U ?[\"']?[^\s%%]{1,80}%%" % _ARGUMENTS,
    b"7z ": rb"7z%s -p(?=\S)" % _ARGUMENTS,
    b"root:": rb"root:(\S{3,80})@(?:tcp|unix)\(",
    b"sqlplus": rb"sqlplus (?:-\w+ )?\w+/([^\s@]+)",
    b"htpasswd": rb"htpasswd (?:-\w+ )*?-\w*b\w* (?:-\w+ )*(?:\S*[./]\S* )?\S+ ",
    b" pass:": rb" pass:(?=\S)",
    b"storepass ": rb"storepass ",
    b"secret set ": rb"secret set%s (?:-b|--body)[ =]" % _ARGUMENTS,
    b"echo ": (
        rb"echo (?:-n )?[\"']?(?:([^\s\"'|]{4,200})[\"']? ?\|%s(?:-stdin|--with-token|sudo -S)"
        rb"|\w+:([^\s\"'|]{4,200})[\"']? ?\|[ \w]{0,9}chpasswd)" % _ARGUMENTS
    ),
}


def placed_secrets(data: bytes, lowered: bytes) -> Iterator[Span]:
    for hint, pattern in _PLACES.items():
        at = stringzilla.find(lowered, hint)
        while at >= 0:
            if found := re.compile(pattern).match(data, at):
                if group := found.lastindex:
                    value = Value(found[group], found.start(group), quoted=True)
                else:
                    value = value_at(data, found.end())
                if value.is_literal:
                    yield value.span
            at = stringzilla.find(lowered, hint, found.end() if found else at + 1)


# Passwords in prose, tables and calls, which no syntax marks. They are known by a word that stands near.

_IN_OTHER_LANGUAGES = (
    "密码|密碼|口令|密钥|秘钥|令牌|パスワード|비밀번호|암호|пароль|Пароль|ПАРОЛЬ|סיסמה|كلمة المرور"
    "|passwort|kennwort|mot de passe|contraseña"
    "|senha|wachtwoord|hasło|heslo|lösenord|salasana|şifre|Şifre|parola|mật khẩu|kata sandi"
)
_FOREIGN_LABELS = _IN_OTHER_LANGUAGES.encode().split(b"|")
_LABELS = (
    *_FOREIGN_LABELS,
    *b"password|passwd|passphrase|pwd=|creds |credentials are|api key|login with|log in with".split(b"|"),
    *b"net user |useradd |add_user |snmp-server |enable secret ".split(b"|"),
)
_FOREIGN_SIGN = r"""["'*]{0,2} ?(?:[:=]|：)[* ]{0,3}(?=["'`]?[!-~])""".encode()
_NEAR_BYTES = 50
# Letters and digits, perhaps with marks, that are no part of a path, a call or a longer name.
_CHOSEN = (
    rb"(?<![\w.$@#%&+\\-])(?=[A-Za-z!@#$%^&*?+]{0,63}+\d)(?=[\d!@#$%^&*?+]{0,63}+[A-Za-z])"
    rb"[A-Za-z\d][A-Za-z\d!@#$%^&*?+]{6,63}+(?![\w(\[/-]|[.:=]\w)"
)
_TECHNICAL = (
    rb"(?i:.*(?:sha\d|utf\d|base\d\d|argon2|pbkdf2|oauth2|md5|aes\d|int\d|float\d|e2e|i18n|1password|25519|x509"
    rb"|256|secp|p2p|web3|auth0|k8s|2fa|v\d)|[\da-f]+$|0x|\d+[a-z]+$)"
)
_ACCOUNT = rb"(?:root|admin|sa|postgres|guest|[\w.+-]{1,40}@[\w.-]{1,40})"
_SIGNS_IN = rb"(?i:connect|login|sign_?in|auth|bind|pdo|ftp|sequelize|password|wifi)[\w.]{0,20}\("
_AFTER_A_STRING = rb"""(["']), ?\1([^\s"']{4,64})\1"""
_CELL_BREAK = rb"\||\xe2\x94\x82|[,;\t]"
_PASSWORD_HEADING = (
    rb"""[\s"*`]*+(?:\w{1,12}[ _])?(?:password|passwd|%s)[\s"*`]*+""" % _IN_OTHER_LANGUAGES.encode()
)


def nearby_secrets(data: bytes, lowered: bytes) -> Iterator[Span]:
    for label in _LABELS:
        at = stringzilla.find(lowered, label)
        while at >= 0:
            end = at + len(label)
            if label in _FOREIGN_LABELS and (sign := re.compile(_FOREIGN_SIGN).match(data, end)):
                value = value_at(data, sign.end())
                if value.is_literal and value.text.isascii() and not _names_a_secret(value.text):
                    yield value.span
            yield from _beside_label(data, at, end)
            yield from _under_heading(data, lowered, at)
            at = stringzilla.find(lowered, label, end)
    yield from _arguments_after_an_account(data)


def _chosen_words(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The words that begin in this range and look like a password that a person chose."""
    for found in re.compile(_CHOSEN).finditer(data, start, end + 70):
        if found.start() < end and not re.match(_TECHNICAL, found[0]):
            yield found.span()


def _beside_label(data: bytes, start: int, end: int) -> Iterator[Span]:
    """On the label's line, or at the start of the next if the label ends its own."""
    rest = data[end : end + _NEAR_BYTES]
    on_this_line = rest.partition(b"\n")[0].partition(b"\\n")[0]
    ends_its_line = re.fullmatch(rb"(?::|</\w+>)\s*", on_this_line) is not None
    if ends_its_line:
        on_this_line = b"\n".join(rest.split(b"\n")[:2])
    yield from _chosen_words(data, end, end + len(on_this_line))
    before = data[max(start - _NEAR_BYTES, 0) : start]
    if word := re.search(rb"\S+ (?:as|is|for) (?:the|my|your|a) $", before):
        yield from _chosen_words(data, start - len(word[0]), start)


def _under_heading(data: bytes, lowered: bytes, at: int) -> Iterator[Span]:
    """The cells of a table's column, if the label at `at` is its heading."""
    start = data.rfind(b"\n", max(at - 400, 0), at) + 1
    end = data.find(b"\n", at, at + 400)
    if end < 0 or at - start > 400:
        return
    heading = lowered[start:end]
    separator = re.search(_CELL_BREAK, heading)
    if separator is None:
        return
    cells = heading.split(separator[0])
    column = lowered.count(separator[0], start, at)
    if not re.fullmatch(_PASSWORD_HEADING, cells[column]):
        return
    for row in re.compile(rb"\n([^\n]*+)").finditer(data, end):
        values = row[1].split(separator[0])
        if not re.search(rb"\w", row[1]):
            continue  # A rule between rows.
        if len(values) != len(cells) or re.fullmatch(_PASSWORD_HEADING, values[column].lower()):
            return
        cell_start = row.start(1) + sum(len(value) + len(separator[0]) for value in values[:column])
        yield from _chosen_words(data, cell_start, cell_start + len(values[column]))


def _arguments_after_an_account(data: bytes) -> Iterator[Span]:
    """The password in a call such as `connect("db", "root", "…")`."""
    for comma in re.finditer(rb""",(?<=["'],)(?= ?["'])""", data):  # A literal start is found far sooner.
        quote = comma.start() - 1
        argument = re.compile(_AFTER_A_STRING).match(data, quote)
        if argument is None:
            continue
        before = data[max(quote - 120, 0) : quote].rpartition(b"\n")[2]
        if not re.search(_SIGNS_IN + rb"[^()]*$", before):
            continue
        value = Value(argument[2], argument.start(2), quoted=True)
        follows_account = re.search(rb"""["']%s$""" % _ACCOUNT, before) is not None
        if value.is_literal and (follows_account or value.span in _chosen_words(data, *value.span)):
            yield value.span


# Credentials that are known by their own shape, with no name beside them.
# Vendors' formats come from Kingfisher's rules. They are written to prove a leak, so they pass over a key
# that is newer than they are or that was cut short. A prefix followed by random text is therefore hidden
# too.

_SHORTEST = 20
_TOKEN_BYTES = bytes(ord("x" if re.match(rb"[\w.+/=-]", bytes([byte])) else " ") for byte in range(256))
_UNBROKEN = re.compile(rb"[A-Za-z0-9]{14}")
_WORDS = re.compile(rb"(?:[A-Z]?[a-z]{2,}+|[_.+/=-])++")
_HEX_WORD = re.compile(rb"(?<![A-Za-z0-9])[0-9a-f]+(?![A-Za-z0-9])")
_UNBROKEN_RUN = re.compile(rb"[A-Za-z0-9]{14,}")
_AFTER_PREFIX = re.compile(rb"(?<=[A-Za-z0-9][_-])[A-Za-z0-9]{24,}")
_FILE_PATH = re.compile(rb"(?:\w+=)?/(?:Users|home|private|tmp|var)/")
_CAPITALISED_WORD = re.compile(rb"(?:^|[A-Z])[a-z]{3,}")
_PREFIXED = re.compile(
    rb"(?<![\w.+-])(?:"
    rb"(?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"
    # A short prefix and hexadecimal digits is usually a file or a branch, unless the prefix says otherwise.
    rb"|(?:[a-z]+[_-])?(?:sk|key|pat|token|secret|api|live)[_-](?:[a-z0-9]{1,8}[_-]){0,2}(?=[a-z]*\d)[a-z0-9]{24,}+[\w-]*+"
    rb"|(?P<random>[A-Za-z][A-Za-z0-9]{1,11}[_.-][\w.+-]{16,}+(?:/[\w+/]*+=++|=*)|[\w-]{30,}+|^[\w+/]{40}$))"
)
# Random too, but they open nothing: providers' ids of calls and messages, and checksums.
_HARMLESS = re.compile(rb"(?:(?:srv)?toolu|msg|call|req|resp|rs|fc|chatcmpl|sha\d+|ses|prt)[_-]")
_HARMLESS_NAME = re.compile(rb"""(?:(?:\b|_)id|Id|ID|base64|h1)[\\"']*[:=,] ?[\\"']*$""")
_ADDRESS = re.compile(rb"[\w+:]+://[^\s/]*:[^\s/]+@")
_LONGEST_TOKEN = 4000
_LONGEST_UNPREFIXED = 63  # Lines of base64 are longer.


def shaped_secrets(data: bytes, known: list[Span]) -> Iterator[Span]:
    """Spans that may overlap. `known` are the credentials found so far, which need no second look."""
    known = sorted(known)
    unsure = False
    for start, end in _long_words(data):
        place = bisect(known, (end, 0))
        if place and known[place - 1][1] >= end:
            continue
        if found := _random_token(data, start, end):
            yield found
        elif not unsure:
            unsure = _could_be_a_key(data[start:end])
    # Loading the rules takes longer than all the rest, so it waits for a word that could be a key.
    if unsure:
        for finding in _scanner().scan(data):
            secret = finding.secret.encode()
            place_found = finding.location
            start = data.find(secret, place_found["start_offset"], place_found["end_offset"])
            # Some rules take a whole address, of which the password alone is to be hidden.
            if finding.visible and start >= 0 and len(secret) >= _SHORTEST and not _ADDRESS.match(secret):
                yield start, start + len(secret)


def _could_be_a_key(word: bytes) -> bool:
    if _HARMLESS.match(word) or _FILE_PATH.match(word):
        return False
    runs = [run for run in _UNBROKEN_RUN.findall(_HEX_WORD.sub(b"", word)) if not run.isalpha()]
    runs += _AFTER_PREFIX.findall(word)
    return not all(map(_is_camel_case, runs))


def _is_camel_case(run: bytes) -> bool:
    """Whether most of it is words, as in `DecodeV2Capabilities`."""
    words = _CAPITALISED_WORD.findall(run)
    return len(words) > 1 and sum(map(len, words)) >= len(run) * 2 / 3


def _long_words(data: bytes) -> Iterator[Span]:
    marks = data.translate(_TOKEN_BYTES) + b" "
    long = b"x" * _SHORTEST
    start = marks.find(long)
    while start >= 0:
        end = marks.find(b" ", start)
        written_out_line_end = data[start - 1 : start + 1] in (b"\\n", b"\\t")
        if _UNBROKEN.search(data, start, end) and not _WORDS.fullmatch(data, start, end):
            yield start + 1 if written_out_line_end else start, end
        start = marks.find(long, end)


def _random_token(data: bytes, start: int, end: int) -> Span | None:
    word = data[start:end].rstrip(b".")
    if len(word) > _LONGEST_TOKEN or _HARMLESS_NAME.search(data, max(start - 12, 0), start):
        return None
    for found in _PREFIXED.finditer(word):
        token = found[0]
        if found["random"]:
            is_base64 = (
                re.search(rb"^[A-Za-z0-9]{1,12}[_.-]", token) is None and len(word) > _LONGEST_UNPREFIXED
            )
            is_generated = any(map(is_random, re.findall(rb"[A-Za-z0-9]{16,}", token)))
            if _HARMLESS.match(token) or is_base64:
                return None
            if not is_generated:
                continue
        return start + found.start(), start + found.end()
    return None


@functools.cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules(cache_dir=data_home() / "masking-rules"), base64=False)


# All four together.


class Masked(NamedTuple):
    text: str
    hidden: int


def mask_credentials(text: str, before: str = "", after: str = "") -> Masked:
    """Replaces each credential in `text` with a mark.

    `before` and `after` are what a slice was cut from, as a cut can part a name from its value.
    """
    # Colour codes can part them too.
    parts = [re.sub(ESCAPE, "", part).encode(errors="surrogatepass") for part in (before, text, after)]
    whole = b"".join(parts)
    start = len(parts[0])
    end = start + len(parts[1])
    kept = []
    at = start
    for first, last in secret_spans(whole):
        if first < end and last > start:
            kept.append(whole[at:first])
            at = last
    if not kept:
        return Masked(text, 0)
    masked = MASK.encode().join([*kept, whole[at:end]])
    return Masked(masked.decode(errors="surrogatepass"), len(kept))


def secret_spans(data: bytes) -> Iterator[Span]:
    """Every credential's span, in order, with overlapping ones joined."""
    lowered = data.lower()
    spans = [*assigned_secrets(data, lowered), *placed_secrets(data, lowered), *nearby_secrets(data, lowered)]
    spans = sorted([*spans, *shaped_secrets(data, spans)], reverse=True)
    while spans:
        first, last = spans.pop()
        while spans and spans[-1][0] < last:
            last = max(last, spans.pop()[1])
        yield first, last
