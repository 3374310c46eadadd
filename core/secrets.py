"""Which files hold credentials, and masking those that turn up in text."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

MASK = "[masked]"

_FILE_NAMES = (
    *(".env", ".env.*", "*.env", ".envrc", ".dev.vars", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass"),
    *(".my.cnf", ".htpasswd", ".git-credentials", ".s3cfg", ".boto", ".vault-token", ".dockercfg"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.keytab"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfvars", "*.tfstate", "*.tfstate.backup"),
    *("kubeconfig", "*.kubeconfig", "auth.json", "token.json", "oauth_creds.json", "client_secret*.json"),
    *(
        "service[-_]account*.json",
        "serviceaccount*.json",
        "credentials",
        ".credentials",
        "secrets",
        ".secrets",
    ),
    *(
        f"*{stem}.{kind}"
        for stem in ("credentials", "secret", "secrets")
        for kind in ("json", "yml", "yaml", "toml", "ini", "txt", "csv", "xml", "properties")
    ),
)
_TEMPLATES = (".example", ".sample", ".template", ".dist", ".pub")
_FOLDERS = frozenset((".ssh", ".aws", ".gnupg", ".kube", ".azure", ".password-store"))
_TAILS = ((".docker", "config.json"), ("gh", "hosts.yml"))

_SECRET_NAME = r"(?:password|passwd|passphrase|secret|token|(?:api|access|secret|private|account)[_-]?key)"
# The group that matches is the part to hide. Repeats are bounded or possessive, so time stays linear.
_CREDENTIALS = "|".join(
    (
        r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[^-]|-(?!----)){0,20000}+-----END [A-Z ]{0,40}-----|(?:\s*+[\w+/=\\]{16,}+)*+))",
        r"(?<![A-Za-z0-9])(sk-(?=[\w-]{0,80}\d)[\w-]{20,}+|[sr]k_(?:live|test)_\w{16,}+|gh[pousr]_\w{30,}+"
        r"|github_pat_\w{30,}+|glpat-[\w-]{20,}+|xox[abeprs]-[\w-]{10,}+|(?:AKIA|ASIA)[A-Z0-9]{16}"
        r"|AIza[\w-]{35}|ya29\.[\w-]{20,}+|(?:hf|npm)_[A-Za-z0-9]{30,}+|pypi-[\w-]{50,}+"
        r"|eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]*+)",
        r"://[^\s/:@]{0,200}+:([^\s/@]{1,200}+)@",
        r"(?i:authorization[\\\"']{0,2}\s{0,3}[:=]\s{0,3}[\\\"']{0,2}(?:basic|token|bearer) )([\w.~+/=-]++)",
        r"\b[Bb]earer ([\w.~+/=-]{20,}+)",
        rf"(?i:{_SECRET_NAME})[\\\"']{{0,2}} {{0,3}}[:=] {{0,3}}\\?[\"'](?![$<{{])([^\"'\\\n]{{4,500}}+)",
        # Unquoted, so it may be code: leave calls, attributes, numbers and type names alone.
        rf"(?:(?i:{_SECRET_NAME})=|(?i:--{_SECRET_NAME}) (?!-)|(?i:{_SECRET_NAME})(?:: | = )(?=\S{{0,80}}\d))"
        r"(?![$<{]|\d{1,7}\b|self\.|None\b|null\b|[Tt]rue\b|[Ff]alse\b)([^\s\"'\\,;&()\[\]]{4,}+)(?![(\[])",
    )
)


class Masked(NamedTuple):
    text: str
    hidden: int


def is_credential_file(path: str | os.PathLike[str]) -> bool:
    """Judged by name alone, so that the file is never opened."""
    parts = tuple(part.lower() for part in PurePath(path).parts)
    if not parts or parts[-1].endswith(_TEMPLATES):
        return False
    if not _FOLDERS.isdisjoint(parts[:-1]) or parts[-2:] in _TAILS:
        return True
    return any(fnmatchcase(parts[-1], pattern) for pattern in _FILE_NAMES)


def holds_private_key(head: bytes) -> bool:
    """For key files under any name. Code that only mentions the header has no key after it."""
    return b"PRIVATE KEY" in head and bool(
        re.search(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*(?:Proc-Type|[\w+/]{20})", head)
    )


def mask_credentials(text: str) -> Masked:
    """Hide keys, tokens and passwords, keeping the names and the text around them."""
    count = 0

    def hide(found: re.Match[str]) -> str:
        nonlocal count
        group = found.lastindex or 0
        count += found[group] != MASK
        return text[found.start() : found.start(group)] + MASK + text[found.end(group) : found.end()]

    return Masked(re.sub(_CREDENTIALS, hide, text), count)
