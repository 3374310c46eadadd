"""How often a reply holds the answer: ctxtop, context-mode, and plain SQLite FTS5 with porter and bm25.

    python benchmarks/ranking.py DATA [--tuning | --check]

DATA is a folder of public material, which benchmarks/README.md lists. What is missing from it is left out.
The questions in questions.tsv were written by a model. The ranking was tuned on CISI and on those marked
`tuning`, and on nothing else. `--check` asks ctxtop alone, about the folder that
.ci/install-question-material makes, and fails if a score is below its floor.
"""

import argparse
import csv
import re
import sqlite3
import statistics
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ctxtop.core.analysis.probe import OwnQuestion, score
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.context_mode.program import find_program
from ctxtop.core.search.context_mode.store import scratch_store
from ctxtop.core.search.engine import Hit, Reply
from ctxtop.core.search.index.engine import scratch_index
from ctxtop.core.search.matcher import MAX_TERMS

HITS = 3

# For --check. Each floor is one below the score that the ranking has.
CHECKED_QUESTIONS = 110
LEAST_ANSWERED = 82
LEAST_ANSWERED_FIRST = 68


class PlainSqlite:
    """Passages of whole lines, any of the query's words, the three best by bm25."""

    name = "FTS5"
    routes = ("search",)

    def __init__(self, folder, size):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("CREATE VIRTUAL TABLE passages USING fts5(text, name UNINDEXED, tokenize=porter)")
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            passages = [""]
            for line in file.read_text(errors="replace").splitlines(keepends=True):
                if passages[-1] and len(passages[-1] + line) > size:
                    passages.append("")
                passages[-1] += line
            self.db.executemany(
                "INSERT INTO passages VALUES (?, ?)", [(text, file.name) for text in passages]
            )

    def search(self, query, route=None):
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        rows = self.db.execute(f"SELECT * FROM passages(?) ORDER BY rank LIMIT {HITS}", (words,)).fetchall()
        hits = tuple(Hit(name, name, None, text) for text, name in rows)
        return Reply(query, "search", hits, "\n".join(hit.text for hit in hits))


@contextmanager
def plain_sqlite(size, folder):
    yield PlainSqlite(folder, size)


def engines(whole):
    """`whole` is the size of FTS5's larger passages. Each engine's first route is used."""
    found = {
        "ctxtop": scratch_index,
        "context-mode": scratch_store,
        "FTS5, 300-byte passages": partial(plain_sqlite, 300),
        "FTS5, 1 KB passages or whole abstracts": partial(plain_sqlite, whole),
    }
    return {name: scratch for name, scratch in found.items() if name != "context-mode" or find_program()}


def records(file):
    """The numbered records of a file in the SMART format, each as its fields by letter."""
    for record in re.split(r"^\.I \d+\s*", file.read_text(errors="replace"), flags=re.MULTILINE)[1:]:
        fields = re.split(r"^\.([A-Z])\s*$", record, flags=re.MULTILINE)[1:]
        yield dict(zip(fields[::2], map(str.strip, fields[1::2]), strict=True))


def collection(name, documents, queries, judgements):
    """A file for each abstract. A query is answered if one of three hits is from a relevant one."""
    relevant = {}
    for query, document, grade, *_ in map(str.split, filter(str.strip, judgements.read_text().splitlines())):
        # Cranfield grades the paper that a query was made from as -1, which some copies write as 5.
        if grade not in ("-1", "5"):
            relevant.setdefault(int(query), set()).add(f"{document}.txt")
    asked = {
        " ".join(fields["W"].split()[:MAX_TERMS]): relevant[number]
        for number, fields in enumerate(records(queries), 1)
        if number in relevant
    }
    with tempfile.TemporaryDirectory() as folder:
        for number, fields in enumerate(records(documents), 1):
            title = fields.get("T", "")
            abstract = fields.get("W", "")
            text = abstract if abstract.startswith(title[:30]) else f"{title}\n{abstract}"
            Path(folder, f"{number}.txt").write_text(f"{text}\n")
        results = []
        for scratch in engines(10**6).values():
            with scratch(Path(folder)) as engine:
                replies = [engine.search(query) for query in asked]
            found = sum(
                any(hit.source in asked[query] for hit in reply.hits)
                for query, reply in zip(asked, replies, strict=True)
            )
            results.append((found, statistics.median(len(reply.text.encode()) for reply in replies)))
    print_row(f"{name}, {len(asked)} queries", results)


def questions_on(data, *kinds):
    """The questions of those sets, by each folder that `data` has."""
    by_folder = {}
    with Path(__file__).with_name("questions.tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["set"] in kinds and (data / row["folder"]).is_dir():
                by_folder.setdefault(row["folder"], []).append(OwnQuestion(row["question"], (row["answer"],)))
    return by_folder


def own_questions(data, kind):
    for folder, questions in questions_on(data, kind).items():
        results = []
        for scratch in engines(1000).values():
            with scratch(data / folder) as engine:
                result = score(engine, engine.routes[0], questions, Job())
            results.append((result.answered, result.median_reply_bytes))
        print_row(f"{len(questions)} questions on {folder}", results)


def meets_floors(data):
    ranks = []
    for folder, questions in questions_on(data, "tuning", "held-out").items():
        with scratch_index(data / folder) as engine:
            ranks += [asked.rank for asked in score(engine, engine.routes[0], questions, Job()).questions]
    answered = sum(rank is not None for rank in ranks)
    first = ranks.count(1)
    print(
        f"{len(ranks)} of {CHECKED_QUESTIONS} questions asked: {answered} answered (floor {LEAST_ANSWERED}),"
        f" {first} by the first hit (floor {LEAST_ANSWERED_FIRST})."
    )
    return len(ranks) == CHECKED_QUESTIONS and answered >= LEAST_ANSWERED and first >= LEAST_ANSWERED_FIRST


def print_row(name, results):
    print(f"| {name} | {' | '.join(f'{found} ({size:,.0f} B)' for found, size in results)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true", help="the sets that the ranking may be tuned on")
    parser.add_argument("--check", action="store_true", help="hold ctxtop's scores to their floors")
    args = parser.parse_args()
    if args.check:
        sys.exit(0 if meets_floors(args.data) else "FAIL: the ranking is below its floors.")
    names = list(engines(0))
    print(f"| Answered (median reply) | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
    name, files = (
        ("CISI", ("CISI.ALL", "CISI.QRY", "CISI.REL"))
        if args.tuning
        else ("Cranfield", ("cran.all.1400", "cran.qry", "cranqrel"))
    )
    if all((args.data / file).exists() for file in files):
        collection(name, *(args.data / file for file in files))
    own_questions(args.data, "tuning" if args.tuning else "held-out")


if __name__ == "__main__":
    main()
