"""What ctxtop needs from Python: SQLite's features and the tokenizers."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from ctxtop.core.integrations.doctor.check import Check
from ctxtop.core.model.tokens import o200k
from ctxtop.core.model.tokens.counting import Basis, count_tokens

_OTHER_PYTHON = "Use a Python with a fuller SQLite: uv tool install --managed-python --reinstall ctxtop"
_FEATURES = (
    ("FTS4", "fts4(text)", "ctxtop's index", True),
    ("FTS5", "fts5(text, tokenize='porter unicode61')", "context-mode's stores", False),
    ("trigrams", "fts5(text, tokenize='trigram')", "context-mode's stores", False),
)


def sqlite_features() -> Iterator[Check]:
    for feature, table, user, needed in _FEATURES:
        name = f"SQLite {feature}"
        try:
            with closing(sqlite3.connect(":memory:")) as db:
                db.execute(f"CREATE VIRTUAL TABLE trial USING {table}")
        except sqlite3.OperationalError:
            detail = f"SQLite {sqlite3.sqlite_version} lacks it, so {user} cannot be searched"
            yield Check(name, "failed" if needed else "warning", detail, _OTHER_PYTHON)
        else:
            yield Check(name, "ok", f"in SQLite {sqlite3.sqlite_version}, for {user}")


def tokenizers() -> Iterator[Check]:
    if o200k.count("hello world") == 2:
        yield Check("GPT tokenizer", "ok", "o200k_base, from the shipped vocabulary")
    else:
        yield Check("GPT tokenizer", "failed", f"{o200k.VOCABULARY} miscounts", "Reinstall ctxtop.")
    if count_tokens("hello world", "claude-opus-4-8").basis is Basis.COUNTED:
        yield Check("Claude tokenizer", "ok", "ctok")
    else:
        remedy = "For exact counts, install ctxtop on Python 3.12 or newer."
        yield Check("Claude tokenizer", "absent", "Claude's blocks are sized by usage and estimates", remedy)
