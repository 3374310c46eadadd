"""Which files hold credentials. The hook asks before a read, so this imports next to nothing."""

import os
import re
from collections.abc import Iterable

KEY_REACH = 2000  # The bytes within which a private key shows itself for one.

# A `*` stands for any text. Each has at most one, since compiling globs would slow the hook.
_FILE_NAMES = (
    *(".env.*", ".env-*", ".env_*", "*.env", "env.local", ".envrc", ".dev.vars", ".netrc", "_netrc"),
    *(".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".git-credentials", ".s3cfg", ".boto"),
    *(".vault-token", ".dockercfg", ".claude.json", "kubeconfig", "*.kubeconfig"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.keytab"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfvars", "*.tfvars.json", "*.tfstate"),
    *("auth.json", "token.json", "oauth_creds.json", "client_secret*.json"),
    *("credentials", ".credentials", "secrets", ".secrets"),
    *(f"service{gap}account*.json" for gap in ("-", "_", "")),
    *(f"*service{gap}account.json" for gap in ("-", "_", "")),
    *(
        f"*{stem}.{kind}"
        for stem in ("credentials", "secret", "secrets")
        for kind in ("json", "yml", "yaml", "toml", "ini", "txt", "csv", "xml", "properties")
    ),
)
_PATTERNS = [pattern.partition("*") for pattern in _FILE_NAMES]
_BACKUPS = ("~", ".bak", ".backup", ".old", ".orig", ".save")
_TEMPLATES = (".example", ".sample", ".template", ".dist", ".pub")
_FOLDERS = frozenset((".ssh", ".aws", ".gnupg", ".kube", ".azure", ".password-store"))
_TAILS = ([".docker", "config.json"], ["gh", "hosts.yml"])

_BASE64 = rb"(?:[A-Za-z0-9+/]|\\+/|\\u002[bBfF]|%2[BF])"  # Also as JSON and addresses escape it.
# For each hint that is quick to find, the pattern that must match too. Each needs some of the key itself,
# so code that only mentions a header does not count.
_PRIVATE_KEYS = {
    # PEM and PGP. Quotes, escapes, comment signs or a log's prefix may stand between the lines.
    b"PRIVATE": (
        rb"BEGIN[A-Z0-9 +%%]{1,30}PRIVATE(?: |\+|%%20)KEY(?: BLOCK)? ?-{4,}+"
        rb"(?:(?:\s|\\+[rn])*+(?:Proc-Type|[\w+/]{20})"
        rb"|(?s:(?!----).){0,300}?%s{40})" % _BASE64
    ),
    # PEM that is in base64 once more, as in Kubernetes. The header can start at three offsets.
    b"UFJJVkFURSBLRVkt": rb"UFJJVkFURSBLRVkt%s{40}" % _BASE64,
    b"SSVZBVEUgS0VZLS0": rb"SSVZBVEUgS0VZLS0%s{40}" % _BASE64,
    b"UklWQVRFIEtFWS0t": rb"UklWQVRFIEtFWS0t%s{40}" % _BASE64,
    # RSA in PKCS #8 and OpenSSH's keys, without their headers.
    b"IBADANBgkqhkiG9w0BAQEFAAS": rb"IBADANBgkqhkiG9w0BAQEFAAS%s{20}" % _BASE64,
    b"b3BlbnNzaC1rZXktdjE": rb"b3BlbnNzaC1rZXktdjE%s{20}" % _BASE64,
    b"kty": rb"""d(?<!\wd)[\\"']*: ?[\\"']*[\w-]{42}""",  # The private part of a JSON Web Key.
    b"Private-Lines: ": rb"Private-Lines: \d+\W+%s{40}" % _BASE64,  # PuTTY.
    b"AGE-SECRET-KEY-1": rb"AGE-SECRET-KEY-1[0-9A-Z]{58}",
}


def is_credential_file(path: str | os.PathLike[str]) -> bool:
    """Judged by name alone, so that the file is never opened."""
    *folders, name = os.path.normpath(path).lower().split(os.sep)
    if ".ctxtop-backup-" in name:  # `install` copies agents' settings, which can hold keys.
        return True
    for ending in _BACKUPS:
        name = name.removesuffix(ending)
    if name.endswith(_TEMPLATES):
        return False
    if not _FOLDERS.isdisjoint(folders) or [*folders[-1:], name] in _TAILS:
        return True
    return any(
        name.startswith(start) and name.endswith(end) if star else name == start
        for start, star, end in _PATTERNS
    )


def holds_private_key(data: bytes) -> bool:
    """Whether a text of any kind has a private key in it."""
    data = data.replace(b"\0", b"")  # That makes ASCII of UTF-16 and UTF-32.
    return any(hint in data and re.search(pattern, data) for hint, pattern in _PRIVATE_KEYS.items())


def pages_hold_private_key(pages: Iterable[bytes]) -> bool:
    """`holds_private_key` for a text that comes in pieces."""
    tail = b""
    for page in pages:
        text = tail + page
        if holds_private_key(text):
            return True
        tail = text[-KEY_REACH:]
    return False
