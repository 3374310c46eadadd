"""Stores with context-mode's schema, for the tests that must run without the program."""

import hashlib
import re
import sqlite3
from contextlib import closing

from ctxtop.core.search.context_mode.locate import project_keys


def store_path(home, project, folder=".claude"):
    return home / folder / "context-mode/content" / f"{project_keys(project)[0]}.db"


def make_store(path, sources, old=False):
    """`sources` maps a label to its chunks' texts, or to a file that becomes one chunk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    later = () if old else ("source_category", "session_id", "event_id", "timestamp")
    columns = ", ".join(f"{name} UNINDEXED" for name in ("source_id", "content_type", *later))
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            f"""PRAGMA journal_mode = WAL;
            CREATE TABLE sources (id INTEGER PRIMARY KEY AUTOINCREMENT, label, chunk_count, code_chunk_count,
                indexed_at DEFAULT (datetime('now')) {"" if old else ", file_path, content_hash"});
            CREATE VIRTUAL TABLE chunks USING fts5(title, content, {columns}, tokenize='porter unicode61');
            CREATE VIRTUAL TABLE chunks_trigram USING fts5(title, content, {columns}, tokenize='trigram');
            CREATE TABLE vocabulary (word TEXT PRIMARY KEY)"""
        )
        for label, content in sources.items():
            texts = content if isinstance(content, list) else [content.read_text().strip()]
            row = db.execute("INSERT INTO sources (label, chunk_count) VALUES (?, ?)", (label, len(texts)))
            if not isinstance(content, list) and not old:
                facts = (str(content), hashlib.sha256(content.read_bytes()).hexdigest(), row.lastrowid)
                db.execute("UPDATE sources SET file_path = ?, content_hash = ? WHERE id = ?", facts)
            for number, text in enumerate(texts):
                for table in ("chunks", "chunks_trigram"):
                    insert = (
                        f"INSERT INTO {table} (title, content, source_id, "
                        "content_type) VALUES (?, ?, ?, 'prose')"
                    )
                    db.execute(insert, (f"Part {number}", text, row.lastrowid))
                words = re.findall(r"[\w-]{3,}", text.lower())
                db.executemany("INSERT OR IGNORE INTO vocabulary VALUES (?)", [(word,) for word in words])
        db.commit()
    return path
