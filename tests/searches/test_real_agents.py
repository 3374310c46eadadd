"""The real agents miss in each way, against a scripted model, and `audit` names the reason.

REAL_AGENTS=1 pytest tests/searches/test_real_agents.py
"""

import os

import pytest

from tests.integrations.test_real_agents import model, run  # noqa: F401
from tests.searches.test_reasons import output_of

pytestmark = pytest.mark.skipif(not os.environ.get("REAL_AGENTS"), reason="REAL_AGENTS is not set")

COMMANDS = [
    ("rg -n walrus -g '\"*.md\"'", "bad_filter"),
    (r"rg -n 'walrus\|zebra'", "syntax"),
    ("rg -n cartTotal src", "case"),
    ("rg -n walrus -g '*.py'", "filter"),
    ("grep -rn walrus src", "path"),
    ("rg -n narwhal .", "ignored"),
    ("rg -n pelican .", "hidden"),
    ("rg -n 'def price.*currency' .", "multiline"),
    ("rg -n ocelot .", "encoding"),
    ("rg -n entry data | head -5", "cut"),
    ("find . -name 'Cart.py'", "case"),
    ("git grep -n quokka", "absent"),
    ("rg -n tapir .", "changed"),
]
GREPS = [
    ({"pattern": "walrus", "glob": '"*.md"'}, "bad_filter"),
    ({"pattern": "refund", "glob": "pay/*.py"}, "bad_filter"),
    ({"pattern": "refund", "type": "pyy"}, "bad_filter"),
    ({"pattern": r"walrus\|zebra"}, "syntax"),
    ({"pattern": "refund(order"}, "syntax"),
    ({"pattern": "cartTotal"}, "case"),
    ({"pattern": "walrus", "glob": "*.py"}, "filter"),
    ({"pattern": "walrus", "path": "src"}, "path"),
    ({"pattern": "narwhal"}, "ignored"),
    ({"pattern": r"CartTotal:\n +def"}, "multiline"),
    ({"pattern": "ocelot"}, "encoding"),
    ({"pattern": "entry", "output_mode": "content", "head_limit": 5}, "cut"),
    ({"pattern": "quokka"}, "absent"),
]
WRITE_LATER = "sleep 1; echo tapir > src/zoo.txt"


def check(ctxtop, repository, reasons):
    searches = ctxtop("audit", "--json").json["searches"]
    assert [search["reason"] for search in searches] == reasons
    for search in searches:
        if search["reason"] != "absent":
            match = search["match"]
            assert (match["text"] or match["path"]) in output_of(search["retry"], repository), search


def test_claude_code(run, repository, ctxtop):  # noqa: F811
    script = [("Grep", arguments) for arguments, _ in GREPS]
    script += [("Glob", {"pattern": "**/Cart.py"}), ("Bash", {"command": "grep -rn NARWHAL dist"})]
    script += [("Bash", {"command": command}) for command in (*(c for c, _ in COMMANDS), WRITE_LATER)]
    tools = "Grep,Glob,Bash"
    run(["claude", "-p", "Look around.", "--tools", tools, "--allowedTools", tools], *script)
    check(ctxtop, repository, [*(r for _, r in GREPS), "case", "case", *(r for _, r in COMMANDS)])


def test_codex(run, model, repository, ctxtop, home):  # noqa: F811
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        'model = "gpt-5.5"\nmodel_provider = "local"\nsandbox_mode = "danger-full-access"\n'
        "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"
        f'[model_providers.local]\nname = "local"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
    )
    commands = [*(command for command, _ in COMMANDS), WRITE_LATER]
    run(["codex", "exec", "Look around."], *(("exec_command", {"cmd": command}) for command in commands))
    check(ctxtop, repository, [reason for _, reason in COMMANDS])
