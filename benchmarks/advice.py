"""Replaying many sessions."""

import shutil

from inputs import many_sessions
from measure import heading, race


def run(folder, sizes):
    heading("Replay")
    count = sizes.session_counts[0]
    home = many_sessions(folder / "many", folder / "many", count)
    # The invented sessions are older than codeburn's usual period. It keeps a cache between runs.
    codeburn = ["codeburn", "optimize", "--period", "all"]
    race(
        f"`whatif --all`, {count:,} sessions",
        home,
        ["whatif", "--all"],
        "codeburn optimize",
        codeburn,
        0.5,
        runs=3,
    )
    shutil.rmtree(home)
