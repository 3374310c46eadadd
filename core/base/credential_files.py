"""Which files hold credentials. The hook asks before a read, so this imports next to nothing."""

import os
import re

KEY_HEAD_BYTES = 16_384  # How far into a file a private key is looked for.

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


def holds_private_key(head: bytes) -> bool:
    """For key files under any name. Code that only mentions the header has no key after it."""
    return b"PRIVATE KEY" in head and bool(
        re.search(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*(?:Proc-Type|[\w+/]{20})", head)
    )
