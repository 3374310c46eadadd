"""How long explaining one empty search takes, beside one `rg` for the same pattern over the repository.

    python benchmarks/misses.py CHECKOUT TRANSCRIPT...

The transcripts are real sessions in that repository. Each miss is explained from scratch, twice: as if it had
just been made, and at its own time, for which the files that have changed since are read from git.
"""

import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from ctxtop import open_session
from ctxtop.core.analysis.searches.explaining import Explainer
from ctxtop.core.analysis.searches.finding import searches_of
from ctxtop.core.analysis.searches.loosening import matching_options
from ctxtop.core.analysis.searches.patterns import expression
from ctxtop.core.analysis.searches.project import project_of, ripgrep


class ExplainerOfNow(Explainer):
    def _time_of(self, search):
        return datetime.now(UTC)


def median_seconds(work, *arguments):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def run_ripgrep(request, checkout):
    """With hidden files, as Claude Code's Grep runs it."""
    options = [*matching_options(request), "--hidden", "--glob=!.git", f"--regexp={expression(request)}"]
    subprocess.run([ripgrep(), "-n", *options, "."], cwd=checkout, capture_output=True)


def explain(kind, session, searches, reach, search):
    with kind(session, searches, reach) as explainer:
        return explainer.explain(search)


def timings(checkout, transcript):
    """Yields the seconds of `rg` and of both explanations, for each miss in the text of files."""
    session = open_session(transcript)
    searches = searches_of(session)
    context = (session, searches, project_of(session, checkout))
    for search in searches:
        if search.result != "empty" or search.request.by_name:
            continue
        if not explain(Explainer, *context, search).cause.startswith("Not tried again"):
            yield (
                median_seconds(run_ripgrep, search.request, checkout),
                median_seconds(explain, ExplainerOfNow, *context, search),
                median_seconds(explain, Explainer, *context, search),
            )


def summary(times, ripgrep_times):
    ratios = [ours / theirs for ours, theirs in zip(times, ripgrep_times, strict=True)]
    within = sum(ratio <= 3 for ratio in ratios)
    return f"{statistics.median(times) * 1000:.0f} ms ({statistics.median(ratios):.1f}), {within} within 3"


def main():
    checkout = Path(sys.argv[1]).resolve()
    rows = [row for transcript in sys.argv[2:] for row in timings(checkout, transcript)]
    ripgrep_times, now, then = zip(*rows, strict=True)
    cells = [checkout.name, str(len(rows)), f"{statistics.median(ripgrep_times) * 1000:.0f} ms"]
    print("| Repository | Misses | One `rg` | Just made | At its own time |\n|---|---|---|---|---|")
    print(f"| {' | '.join([*cells, summary(now, ripgrep_times), summary(then, ripgrep_times)])} |")


if __name__ == "__main__":
    main()
