"""Claude Code's hook: keeps large reads out of the window, and stores results before a compaction.

`ctxtop install` sets it up. It reads one event as JSON on standard input. Whatever goes wrong, it
exits with 0 and prints no answer, so that the agent goes on.
"""

import sys

from ctxtop.core.base.errors import CtxtopError, describe_bug
from ctxtop.core.integrations.hook.hook import answer

TYPE_CHECKING = False  # Importing `typing` would slow every read that passes.
if TYPE_CHECKING:
    import argparse


def configure(parser: "argparse.ArgumentParser") -> None:
    pass


def run(args: "argparse.Namespace | None" = None) -> int:
    if sys.stdin and sys.stdin.isatty():
        raise CtxtopError("Claude Code runs this command. `ctxtop install` sets that up.")
    try:
        sys.stdout.write(answer(sys.stdin.buffer.read()))
    except Exception as error:
        from ctxtop.cli.output import warn

        cause = str(error) if isinstance(error, CtxtopError | OSError | ValueError) else describe_bug(error)
        warn(f"ctxtop: the hook stood aside: {cause}")
    return 0
