"""Hides keys, tokens and passwords in text, keeping the names and the text around them."""

import re
from functools import cache
from typing import NamedTuple

from ctxtop.core.base.decoding import ESCAPE

MASK = "[masked]"
LONGEST_SECRET = 20_000

_PASSWORD = r"(?i:password|passwd|passphrase|(?<=[_;])pwd|(?:db|smtp|mail|admin|user)_pass)"
_NAME = (
    rf"(?:{_PASSWORD}|_PASS|(?i:secret|token|secret_key_base|key-data"
    r"|(?:api|access|secret|private|account|encryption|signing|master|license|auth)[_-]?key))"
)
_QUOTE = r"[\\\"']{0,2}"
_IS = rf"{_QUOTE} {{0,20}}(?:: ?str )?(?:=>|:=|[:=]) {{0,20}}"
_PLACEHOLDER = r"\$[{(A-Za-z_]|[<{]"
_CODE = rf"{_PLACEHOLDER}|=|self\.|(?i:none|null|true|false|undefined)\b|[\w.]{{1,80}}+[(\[][\w.]*+[^\w;]"
_QUOTED = (
    rf"(?:\"(?!{_PLACEHOLDER})((?:[^\"\\\n]|\\.){{4,}}+)|'(?!{_PLACEHOLDER})([^'\n]{{4,}}+)"
    rf"|\\\"(?!{_PLACEHOLDER})([^\"\\\n]{{4,}}+))"
)
_BARE = r"([^\s\"'\\,;&()\[\]]{4,}+)"
_WORD = r"([^\s\"'\\]{4,}+)"

# The group that matches is the part to hide. Repeats are bounded or possessive, so time stays linear.
_SHAPES = (
    r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:(?:[^-]|-(?!----)){{0,{LONGEST_SECRET}}}+-----END [A-Z ]{{0,40}}-----"
    r"|(?:\s*+(?:\d++[\t→:])?[\w+/=\\]{16,}+)*+))",
    # Vendors' prefixes.
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(sk-(?=[\w-]{0,80}\d)[\w-]{20,}+|[sr]k_(?:live|test)_\w{16,}+"
    r"|gh[pousr]_\w{30,}+|github_pat_\w{30,}+|glpat-[\w-]{20,}+|x(?:ox[abeprs]|app)-[\w-]{10,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}+|GOCSPX-[\w-]{20,}+|pypi-[\w-]{50,}+"
    r"|(?:hf|npm|gsk|whsec|shpat|dop_v1)_[A-Za-z0-9]{30,}+|SG\.[\w-]{20,30}+\.[\w-]{30,}+"
    r"|AGE-SECRET-KEY-\w{30,}+|eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]*+)",
    # Addresses.
    r"://(?:[^\s/:@]{0,200}+:([^\s/\"']{1,200})|([\w-]{20,200}+))@",
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,}+)",
    r"(?i:[?&](?:key|sig|(?:x-\w{1,9}-)?signature))=([\w%+/=.-]{16,}+)",
    # Headers.
    rf"(?i:authorization){_IS}{_QUOTE}(?:(?i:basic|token|bearer|apikey) ([\w.~+/=-]++)|([\w~+/=-]{{20,}}+))",
    r"\b[Bb]earer ([\w.~+/=-]{20,}+)",
    rf"(?i:cookie){_QUOTE}: {_QUOTE}([\w.-]{{1,80}}+=[^\r\n\"'\\]{{4,}}+)",
    # Command lines.
    rf"\bcurl\b[^\n]{{0,300}}? (?:-u|--user) {_QUOTE}[^\s:]{{1,80}}+:(?!{_PLACEHOLDER}){_WORD}",
    rf"\b(?:mysql\w{{0,9}} [^\n]{{0,200}}?(?<= )-p|sshpass -p ?){_QUOTE}(?!{_PLACEHOLDER}){_WORD}",
    rf"(?:--{_NAME}|\bENV \w{{0,60}}{_NAME}|\blogin \S{{1,80}}+\s{{1,9}}password) "
    rf"(?:{_QUOTED}|(?!-|{_CODE}){_BARE})",
    # A name and its value. One without quotes may be code: leave calls, counts and type names alone.
    rf"(?:PASSWORD |IDENTIFIED BY ){_QUOTED}",
    rf"(?:PASSWORD|_PASS|_PWD|SECRET)=(?!{_CODE}){_WORD}",
    rf"{_NAME}(?:(?:{_IS}|{_QUOTE},\s{{0,40}}\"value\": ?){_QUOTED}"
    rf"|>([^<\s]{{4,500}}+)</|\s{{1,40}}value: (?!{_PLACEHOLDER}){_QUOTE}{_WORD}"
    rf"|(?:=|{_IS}(?=\S{{0,80}}\d|[A-Za-z+/]{{32}}))(?!{_CODE}|\d{{1,7}}\b){_BARE})",
    rf"(?:_KEY|\"auth\"){_IS}{_QUOTE}(?=[\w+/=-]{{0,80}}\d)([\w+/=-]{{16,}}+)",
    rf"{_PASSWORD}{_IS}(?!{_CODE}|(?i:\S{{0,40}}(?:password|str\b|string\b)|bytes\b|required\b))"
    r"([^\s\"'\\,;.()\[\]]{4,}+)(?=\r?\n|\\n|\Z)",
)


class Masked(NamedTuple):
    text: str
    hidden: int


def mask_credentials(text: str, before: str = "", after: str = "") -> Masked:
    """`before` and `after` are what a slice was cut from, as a cut can part a name from its value."""
    plain = [re.sub(ESCAPE, "", part) for part in (before, text, after)]  # Colour codes can do that too.
    whole, start = "".join(plain), len(plain[0])
    at, end, kept = start, start + len(plain[1]), []
    for found in _credentials().finditer(whole):
        first, last = found.span(found.lastindex or 0)
        if first < end and last > start and whole[first:last] != MASK:
            kept.append(whole[at:first])
            at = last
    return Masked(MASK.join([*kept, whole[at:end]]) if kept else text, len(kept))


@cache
def _credentials() -> re.Pattern[str]:
    return re.compile("|".join(_SHAPES))
