import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import msgspec
import pytest

import ctxtop as package
from ctxtop.cli.commands import command_module, command_names
from ctxtop.cli.parser import command_parser
from ctxtop.core.integrations.demo import staged_demo

PAGE = (Path(__file__).parents[1] / "docs/python-api.md").read_text()
WITH_JSON = [name for name in command_names() if "\n  --json" in command_parser(name).format_help()]
ARGUMENTS = {
    "search": ["checkout_failed"],
    "why": ["checkout_failed"],
    "index": ["access.log"],
    "probe": ["access.log"],
    "purge": ["--all", "--yes"],
    "share": ["--all"],
    "unshare": ["--all"],
    "install": ["--dry-run"],
    "uninstall": ["--dry-run"],
    "run": ["--", "seq", "3000"],
}


@pytest.fixture
def demo(ctxtop, monkeypatch):
    with staged_demo() as staged:
        monkeypatch.chdir(staged.project)
        yield staged


@pytest.mark.parametrize("example", re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL), ids=lambda _: "")
def test_the_examples_run(demo, example):
    exec(example, {})


def test_every_reporting_command_is_a_documented_function():
    assert [name for name in WITH_JSON if not callable(getattr(package, name))] == []
    assert [name for name in package.__all__ if name not in PAGE and name != "Session"] == []


def test_a_type_checker_sees_the_same_names():
    tree = ast.parse(Path(package.__file__).read_text())
    assert {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias)} - {None} == set(
        package.__all__
    )


def test_importing_the_package_loads_nothing_else():
    program = "import sys, ctxtop; print(*(name for name in sys.modules if name.startswith('ctxtop')))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["ctxtop"]


def test_a_function_returns_what_its_command_prints(ctxtop, demo):
    report = package.report(package.open_session())
    assert json.loads(msgspec.json.encode(report, enc_hook=str)) == ctxtop("report", "--json").json


@pytest.mark.parametrize("name", WITH_JSON)
def test_what_a_command_prints_fits_its_schema(ctxtop, demo, name):
    arguments = [demo.session.path] * 2 if name == "compare" else ARGUMENTS.get(name, [])
    printed = ctxtop(name, "--json", *arguments).json
    jsonschema.validate(printed, ctxtop("schema", name).json)
    assert printed["schema_version"] >= 1


def test_a_command_without_json_has_no_schema(ctxtop):
    assert not hasattr(command_module("get"), "json_types") and ctxtop("schema", "get").code == 2


@pytest.mark.parametrize("name", ["report", "brief", "tools", "savings"])
def test_a_path_does_for_a_session(demo, name):
    function = getattr(package, name)
    assert function(demo.session.path) == function(package.open_session(demo.session.path))


def test_one_source_need_not_be_in_a_list(demo):
    label = package.search("checkout_failed").hits[0].source
    assert package.search("checkout_failed", sources=label).hits[0].source == label


@pytest.mark.parametrize(
    "call",
    [
        lambda: package.install(only=["zz"], dry_run=True),
        lambda: package.why("x", engine="zz"),
        lambda: package.probe("access.log", engine="zz"),
        lambda: package.report(package.open_session(), by="zz"),
        lambda: package.advise(package.open_session(), given=package.Override(window=-5)),
        lambda: package.advise("zz.jsonl"),
    ],
)
def test_a_bad_argument_is_named(demo, call):
    with pytest.raises(package.CtxtopError, match=r"zz|window"):
        call()
