"""Export with masking, and the summary of a failing command."""

import sys
from pathlib import Path

from inputs import GrowingSession, log_file
from measure import CTXTOP, heading, medians, race, row, run_once


def run(folder, sizes):
    heading("Export and run")
    megabytes = min(20, max(sizes.logs))
    _source_code(folder / "code.txt", megabytes)
    log_file(folder / "access.log", megabytes)
    run_once([CTXTOP, "index", "code.txt"], folder)
    compiling = run_once([CTXTOP, "export", "--address", "code.txt"], folder)
    row(f"The very first masked `export`, which compiles the rules, {megabytes} MB", compiling)
    for name, kind in (("code.txt", "source code"), ("access.log", "log")):
        run_once([CTXTOP, "index", name, "--share"], folder)
        words = ["export", "--address", name]
        race(
            f"Masked `export`, {megabytes} MB of {kind}",
            folder,
            words,
            "unmasked",
            [CTXTOP, *words, "--unmasked"],
            runs=3,
        )
    _regex_of_an_agent(folder, 2 * megabytes)
    lines = int(megabytes * 1e6 / 50)
    failing = (
        f"for n in range({lines}): print(f'FAILED test_{{n}} - KeyError' if n % 10 == 0 else f'ok {{n:40}}')"
    )
    race(
        f"`run`, {megabytes} MB with a failure on every tenth line",
        folder,
        ["run", "--", sys.executable, "-c", failing],
        runs=1,
    )


def _regex_of_an_agent(home, megabytes):
    """Shared text is masked for an agent, and a regular expression reads all of it."""
    search = [CTXTOP, "search", r"order \d{5}", "--regex"]
    agents = ["env", f"CLAUDE_CODE_SESSION_ID={GrowingSession(home, home).id}", *search]
    first = run_once(agents, home)
    later, persons = medians(lambda: run_once(agents, home), lambda: run_once(search, home), runs=3)
    row(f"An agent's first `--regex`, {megabytes} MB of shared text", first, "a person's", persons)
    row("A later one", later, "a person's", persons)


def _source_code(path, megabytes):
    """The standard library and the installed packages are real text that every machine has."""
    files = (
        file for root in (sys.base_prefix, sys.prefix) for file in sorted(Path(root).glob("lib/**/*.py"))
    )
    with path.open("w", encoding="utf-8") as out:
        while out.tell() < megabytes * 1e6 and (file := next(files, None)):
            out.write(file.read_text(encoding="utf-8", errors="replace").replace("\0", ""))
