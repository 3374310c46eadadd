"""Prints how much of each transcript's prompts the ledger leaves unexplained, for docs/accuracy.md.

python scripts/measure_accuracy.py TRANSCRIPT...
"""

import statistics
import sys

from ctxtop.core.api.session import open_session
from ctxtop.core.model.records import Category

rows = []
for name in sys.argv[1:]:
    entries = open_session(name).ledger.entries
    if entries and not entries[0].call.after_gap:  # A file that starts in mid-session lacks its history.
        shares = [entry.composition[Category.UNEXPLAINED] / entry.prompt_tokens for entry in entries]
        rows.append((statistics.mean(shares), shares[-1], len(shares), name))
for mean, last, calls, name in sorted(rows):
    print(f"{mean:6.1%} mean {last:6.1%} last {calls:5} calls  {name}")
for title, column in (("Mean over a file's calls", 0), ("At a file's last call", 1)):
    deciles = statistics.quantiles([row[column] for row in rows], n=10)
    print(f"{title}, {len(rows)} files: median {deciles[4]:.2%}, 90th percentile {deciles[8]:.2%}")
