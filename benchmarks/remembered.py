"""How often `search --sessions --all` ranks a remembered session among the first three.

    HOME=FOLDER python benchmarks/remembered.py

FOLDER has public transcripts where their agents would keep them. The queries in remembered.tsv are
model-labelled: a model skimmed each session's prompts and last replies, and wrote what a person might type
weeks later. `transcript` is the end of the file's name. The ranking was worked out on those marked `tuning`.
"""

import csv
from collections import defaultdict
from pathlib import Path

import ctxtop


def rank_of(transcript, query):
    """Returns the session's place from 1, or None if it is not among the first ten."""
    hits = ctxtop.search(query, all_projects=True).hits
    paths = dict.fromkeys(hit.origin for hit in hits)
    return next((rank for rank, path in enumerate(paths, 1) if transcript in Path(path).name), None)


def main():
    ranks = defaultdict(list)
    with Path(__file__).with_name("remembered.tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            ranks[row["set"]].append(rank_of(row["transcript"], row["query"]))
    print("| Set | Queries | First | In the first 3 | In the first 10 |\n|---|---|---|---|---|")
    for name, found in ranks.items():
        within = [sum(rank is not None and rank <= most for rank in found) for most in (1, 3, 10)]
        print(f"| {name} | {len(found)} | {' | '.join(map(str, within))} |")


if __name__ == "__main__":
    main()
