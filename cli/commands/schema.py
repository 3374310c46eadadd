"""Print the JSON Schema of what a command's --json prints."""

import argparse
from pathlib import PurePath
from typing import Any

import msgspec

from ctxtop.cli.commands import command_module, command_names
from ctxtop.cli.output import print_json
from ctxtop.core.base.errors import CtxtopError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", choices=command_names(), metavar="COMMAND")


def run(args: argparse.Namespace) -> int:
    module = command_module(args.command)
    if not hasattr(module, "json_types"):
        raise CtxtopError(f"`ctxtop {args.command}` prints no JSON.")
    references, definitions = msgspec.json.schema_components(module.json_types(), schema_hook=_path_schema)
    print_json(
        {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **(references[0] if len(references) == 1 else {"anyOf": references}),
            "$defs": definitions,
        }
    )
    return 0


def _path_schema(kind: type) -> dict[str, Any]:
    if issubclass(kind, PurePath):
        return {"type": "string"}
    raise NotImplementedError(kind)
