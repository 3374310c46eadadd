import re
import runpy
import shlex
from pathlib import Path

import pytest

from ctxtop.cli.commands import JOBS, command_names
from ctxtop.cli.parser import parse

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("core/**/README.md")),
    *sorted(ROOT.glob("benchmarks/*.md")),
]


def test_the_generated_reference_is_current():
    current = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["page"]()
    assert (ROOT / "docs/commands.md").read_text() == current, "Run scripts/write_reference.py"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_example_is_a_valid_command_line():
    examples = [
        line
        for page in PAGES
        for line in re.findall(
            r"^(?:\$ )?(ctxtop .*)",
            "\n".join(re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)),
            re.MULTILINE,
        )
    ]
    assert len(examples) > 20
    for line in examples:
        words = shlex.split(re.split(r" [|>] ", line)[0], comments=True)[1:]
        assert callable(parse(words).run), line


def test_help_has_every_command_under_one_job(ctxtop):
    assert sorted(name for names in JOBS.values() for name in names) == command_names()
    assert "Decide on a compaction:\n  advise" in ctxtop("--help").out


def test_completion_knows_every_command(ctxtop):
    script = ctxtop("completion", "bash").out
    assert [name for name in command_names() if name not in script] == []
