"""One module for each command, with a docstring, `configure(parser)` and `run(args)`.

A command that has `--json` also has `json_types()`, which lists the documents that it may print.
Only the module that was asked for is imported, because imports are most of a short command's time.
"""

import importlib
import os
from types import ModuleType

DEFAULT_COMMAND = "open"


def command_names() -> list[str]:
    names = os.listdir(os.path.dirname(__file__))
    return sorted(name.removesuffix(".py") for name in names if name.endswith(".py") and name[0] != "_")


def command_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
