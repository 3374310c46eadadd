"""Credentials that are known by where they stand: in an address, a header, a command line or a key block."""

import re
from collections.abc import Iterator

import stringzilla  # type: ignore[import-not-found]

from ctxtop.core.base.masking.values import Span, Value, value_at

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
