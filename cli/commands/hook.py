"""The agents' hook: keeps large results out of the window, and steers compactions.

`ctxtop install` sets it up. It reads one event as JSON on standard input. Whatever goes wrong, it
exits with 0 and prints no answer, so that the agent goes on.
"""

import sys

from ctxtop.core.api.hook import DEFAULT_AGENT, hook
from ctxtop.core.base.errors import CtxtopError, describe_bug

TYPE_CHECKING = False  # Importing `typing` would slow every call that passes.
if TYPE_CHECKING:
    import argparse


def configure(parser: "argparse.ArgumentParser") -> None:
    parser.add_argument(
        "--agent", default=DEFAULT_AGENT, metavar="NAME", help="whose event it is (%(default)s)"
    )


def run(args: "argparse.Namespace | None" = None) -> int:
    if sys.stdin and sys.stdin.isatty():
        raise CtxtopError("Your agent runs this command. `ctxtop install` sets that up.")
    try:
        sys.stdout.write(hook(sys.stdin.buffer.read(), args.agent if args else DEFAULT_AGENT))
    except Exception as error:
        from ctxtop.cli.output import warn

        cause = str(error) if isinstance(error, CtxtopError | OSError | ValueError) else describe_bug(error)
        warn(f"ctxtop: the hook stood aside: {cause}")
    return 0
