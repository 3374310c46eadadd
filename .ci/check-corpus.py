"""Holds ctxtop's figures for real transcripts to those in corpus.tsv.

    python .ci/check-corpus.py CORPUS [--write]

CORPUS is a folder of public transcripts, whose SOURCES.tsv gives each file's origin and its largest prompt by
the provider's count. corpus.tsv has each file's calls, the provider's counts summed over them, and a ceiling
on the share of its prompts that is unexplained. After a change that is meant to move them, --write renews it.
"""

import argparse
import csv
import math
import re
import sys
from pathlib import Path

from ctxtop.core.api.report import report
from ctxtop.core.model.records import Category

FIGURES = Path(__file__).with_name("corpus.tsv")
COUNTS = ("prompt_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
CEILING = "most_unexplained_percent"
HEADROOM_PERCENT = 0.3


def rows_of(table):
    with table.open(newline="", encoding="utf-8") as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}


def exact_figures(calls):
    reported = [call for call in calls if call.usage_reported]
    return {"calls": len(calls)} | {name: sum(getattr(call, name) for call in reported) for name in COUNTS}


def unexplained_percent(calls):
    unexplained = sum(call.composition.get(Category.UNEXPLAINED, 0) for call in calls)
    return 100 * unexplained / max(1, sum(call.prompt_tokens for call in calls))


def problems(calls, expected, source):
    for name, figure in exact_figures(calls).items():
        if figure != int(expected[name]):
            yield f"{name} is {figure:,}, not {int(expected[name]):,}"
    peak = max((call.prompt_tokens for call in calls), default=0)
    if (stated := re.search(r"peak=(\d+)", source["traits"])) and peak != int(stated[1]):
        yield f"the largest prompt is {peak:,}, where the provider counted {int(stated[1]):,}"
    for call in calls:
        sizes = call.composition.values()
        if sum(sizes) != call.prompt_tokens or min(sizes, default=0) < 0:
            yield f"the categories of call {call.number} are not the parts of its prompt"
            break
    if (percent := unexplained_percent(calls)) > float(expected[CEILING]):
        yield f"{percent:.2f}% is unexplained, above the ceiling of {expected[CEILING]}%"


def write_figures(corpus, names):
    with FIGURES.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerow(["file", "calls", *COUNTS, CEILING])
        for name in names:
            calls = report(corpus / name).calls
            ceiling = math.ceil(10 * (unexplained_percent(calls) + HEADROOM_PERCENT)) / 10
            table.writerow([name, *exact_figures(calls).values(), ceiling])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--write", action="store_true", help="take today's figures as the right ones")
    args = parser.parse_args()
    sources = rows_of(args.corpus / "SOURCES.tsv")
    if args.write:
        write_figures(args.corpus, [name for name, row in sources.items() if int(row["model_calls"])])
    figures = rows_of(FIGURES)
    failed = set()
    for name, expected in figures.items():
        for problem in problems(report(args.corpus / name).calls, expected, sources[name]):
            print(f"FAIL {name}: {problem}")
            failed.add(name)
    print(f"{len(figures) - len(failed)} of {len(figures)} transcripts give their figures.")
    return 1 if failed or not figures else 0


if __name__ == "__main__":
    sys.exit(main())
