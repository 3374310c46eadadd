"""One module for each command, with a docstring, `configure(parser)` and `run(args)`.

A command that has `--json` also has `json_types()`, which lists the documents that it may print.
Only the module that was asked for is imported, because imports are most of a short command's time.
"""

import importlib
import os
from types import ModuleType

TYPE_CHECKING = False  # The hook is imported through here, and must not wait for `typing` or `argparse`.
if TYPE_CHECKING:
    from argparse import ArgumentParser

DEFAULT_COMMAND = "open"
JOBS = {
    "Watch a session": ("open", "top", "sessions", "report", "status", "demo"),
    "Decide on a compaction": ("advise", "brief"),
    "See where the money went": ("usage", "whatif", "tools", "compare"),
    "Search, and debug a miss": ("search", "why", "get", "index", "run", "audit", "probe"),
    "See, share and delete what is stored": ("sources", "share", "unshare", "export", "purge"),
    "Set up an agent": ("install", "uninstall", "doctor", "savings", "hook", "mcp"),
    "Write scripts": ("schema", "completion"),
}


def command_names() -> list[str]:
    names = os.listdir(os.path.dirname(__file__))
    return sorted(name.removesuffix(".py") for name in names if name.endswith(".py") and name[0] != "_")


def command_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def summary_of(name: str) -> str:
    """The first line of a command's docstring. Importing every command for it would take 0.1 s."""
    import ast
    from pathlib import Path

    source = Path(__file__).with_name(f"{name}.py").read_bytes()
    return (ast.get_docstring(ast.parse(source)) or "").split("\n")[0]


def configured(parser: "ArgumentParser", name: str) -> "ArgumentParser":
    module = command_module(name)
    parser.description = module.__doc__
    parser.set_defaults(run=module.run)
    module.configure(parser)
    return parser
