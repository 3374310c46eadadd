"""Prints how much of each transcript's prompts the ledger leaves unexplained: the table in docs/counting.md.

python scripts/measure_accuracy.py TRANSCRIPT...
"""

import statistics
import sys
from pathlib import Path

from ctxtop.core.model.records import Category, Location
from ctxtop.core.session.session import load_session

means = {}
for name in sys.argv[1:]:
    entries = load_session(Location(Path(name))).ledger.entries
    if shares := [entry.composition[Category.UNEXPLAINED] / entry.prompt_tokens for entry in entries]:
        means[name] = statistics.mean(shares), max(shares), len(shares)
for name, (mean, worst, calls) in sorted(means.items(), key=lambda item: item[1]):
    print(f"{mean:6.1%} mean {worst:6.1%} worst {calls:5} calls  {name}")
print(f"Median file: {statistics.median(mean for mean, _, _ in means.values()):.1%} of {len(means)} files")
