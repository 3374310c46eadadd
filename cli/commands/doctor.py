"""Check that everything ctxtop needs works, and say how to mend what does not.

It runs the installed hook and MCP server in a temporary folder, and changes nothing of yours.
Exits with 1 if a check failed. An agent or a hook that is simply not there is no failure.
"""

import argparse
import sys

from ctxtop.cli.options import add_json, add_project
from ctxtop.cli.output import print_json, say
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import plural

_MARKS = {"ok": "✓", "absent": "·", "warning": "!", "failed": "✗"}
_NAME_WIDTH = 21


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ctxtop.core.integrations.doctor.examine import examine

    checks = []
    for check in examine(find_project(args.project)):
        checks.append(check)
        if not args.json:
            say(f"{_MARKS[check.status]} {check.name:<{_NAME_WIDTH}} {check.detail}")
            if check.remedy:
                say(f"  {'':<{_NAME_WIDTH}} {check.remedy}")
            sys.stdout.flush()
    failed, warned = (sum(check.status == status for check in checks) for status in ("failed", "warning"))
    if args.json:
        print_json({"ok": not failed, "checks": checks})
    elif failed or warned:
        say(f"\n{plural(failed, 'check')} failed, {plural(warned, 'warning')}.")
    else:
        say("\nAll is well.")
    return 1 if failed else 0
