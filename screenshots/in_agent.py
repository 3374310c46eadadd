"""Draws in-agent.png: the real Claude Code, led through an invented session by a scripted model.

    python -m screenshots.in_agent

Needs claude, tmux and what make.py needs. Claude Code runs in a temporary home, and talks only to the script.
"""

import io
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.text import Text

from screenshots.make import to_png
from tests.builders import WORDS, Claude
from tests.integrations.loopback import Model
from tests.integrations.terminal import start_claude

COLUMNS = 112
ROWS = 60
MODULES = ["cart", "checkout", "tax", "refunds", "invoices", "stock", "shipping", "coupons"]
FUNCTIONS_PER_MODULE = 640
BEFORE = "sum(round(line * rate, 2) for line in lines)"
AFTER = "round(sum(lines) * rate, 2)"


def write_project(project):
    chance = random.Random(1)
    (project / "shop").mkdir(parents=True)
    for number, module in enumerate(MODULES):
        functions = []
        for _ in range(FUNCTIONS_PER_MODULE - 45 * number):
            first, second, third = chance.sample(WORDS[:12], 3)
            functions.append(
                f"def {first}_{second}({third}):\n    return {third}.{first} * {third}.{second}\n"
            )
        (project / f"shop/{module}.py").write_text("\n".join(functions))
    (project / "shop/totals.py").write_text(f"def total(lines, rate):\n    return {BEFORE}\n")
    (project / "Makefile").write_text("test:\n\t@echo '214 passed in 3.2s'\n")


def turns(project):
    """Each prompt, with the model's steps."""

    def study(modules):
        steps = []
        for module in modules:
            steps.append(("Read", {"file_path": str(project / f"shop/{module}.py")}))
            for word in WORDS[:7]:
                steps.append(("Bash", {"command": f"grep -n 'def {word}_' shop/{module}.py"}))
            steps.append(("Bash", {"command": f"head -400 shop/{module}.py"}))
        return steps

    yield (
        "Find out why some carts are a cent out. Never touch migrations/.",
        [*study(MODULES[:3]), "Found it."],
    )
    yield "Which other modules round the same way?", [*study(MODULES[3:6]), "Three do."]
    totals = {"file_path": str(project / "shop/totals.py")}
    yield "Check shipping and coupons too.", [*study(MODULES[6:]), ("Read", totals), "Both are sound."]
    edit = ("Edit", totals | {"old_string": BEFORE, "new_string": AFTER})
    answer = "Totals are now rounded once, after tax, and all 214 tests pass."
    yield "Round once, after tax, and run the tests.", [edit, ("Bash", {"command": "make test"}), answer]


def billed(model, step):
    """The step, with a prompt size that follows from what Claude Code sent."""

    def answer(request):
        sent = json.dumps([request["system"], request["tools"], request["messages"]])
        model.prompt_tokens = Claude(model=request["model"]).tokens(
            sent.replace("\\n", "\n").replace("\\t", "\t")
        )
        return step

    return answer


def final_screen(home):
    project = home / "shop"
    write_project(project)
    subprocess.run([sys.executable, "-m", "ctxtop", "install", "--yes"], check=True, capture_output=True)
    with Model() as model:
        model.cached_tokens = 0
        terminal = start_claude(model, home, project, columns=COLUMNS, rows=ROWS)
        try:
            for prompt, steps in turns(project):
                model.script = [billed(model, step) for step in steps]
                terminal.submit(prompt)
                terminal.wait_for(steps[-1])
            terminal.wait_for("1: Compact")
            terminal.submit("/ctxtop")
            terminal.wait_for("By category")
            time.sleep(15)  # For Claude Code's passing hints to go.
            return terminal.screen("-e")
        finally:
            terminal.close()
            model.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=folder, PATH=path)
        lines = Text.from_ansi(final_screen(Path(folder))).split()
    assert not any(folder in line.plain for line in lines)
    last_prompt = next(number for number, line in enumerate(lines) if "Round once" in line.plain)
    console = Console(record=True, width=COLUMNS, file=io.StringIO(), force_terminal=True)
    for above, line in itertools.pairwise(lines[last_prompt - 1 :]):
        if not (above.plain.strip() or line.plain.strip()):
            continue
        console.print(line, no_wrap=True)
    to_png(console.export_svg(title="Claude Code"), Path(__file__).with_name("in-agent.png"))
