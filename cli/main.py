"""The entry point: finds the command, runs it, and maps failures to exit codes."""

import gc
import io
import os
import sys

from ctxtop.core.base.errors import CtxtopError, NothingFound, describe_bug, describe_os_error


def main(argv: list[str] | None = None) -> int:
    """Runs one command. Without `argv`, it is the whole of the process."""
    if argv is not None:
        return _exit_code(argv)
    gc.set_threshold(100_000)  # Collecting garbage would take a seventh of a short command's time.
    code = _exit_code(sys.argv[1:])
    gc.freeze()  # Spares the last collection, which Python makes as it exits.
    return code


def _exit_code(words: list[str]) -> int:
    _prepare_streams()
    try:
        code = _dispatch(words)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        from ctxtop.cli.output import abandon

        abandon(sys.stdout)  # The reader has what it wanted.
        return 0
    except KeyboardInterrupt:
        return 130
    except NothingFound as error:
        return _fail(str(error), 1)
    except CtxtopError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(describe_os_error(error), 2)
    except MemoryError:
        return _fail("There is not enough memory for this input.", 2)
    except Exception as error:
        return _fail(describe_bug(error), 70)


def _prepare_streams() -> None:
    """A closed stream acts as an empty one. JSON and exports are UTF-8 whatever the locale says."""
    # In this order, so that each takes its own free descriptor, which a data file would otherwise get.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")


def _dispatch(words: list[str]) -> int:
    # Agents run these two after every tool call or message, and a parser would be much of their time.
    if words == ["hook"]:
        from ctxtop.cli.commands import hook

        return hook.run()
    if words == ["status"]:
        from ctxtop.cli.commands import status

        return status.run_without_arguments()
    if words[:1] in (["-h"], ["--help"], ["--version"]):
        from ctxtop.cli.overview import help_parser

        help_parser().parse_args(words[:1])  # Prints and exits.
    from ctxtop.cli.parser import parse

    args = parse(words)
    code: int = args.run(args)
    return code


def _fail(message: str, code: int) -> int:
    from ctxtop.core.base.text import visible

    print(f"ctxtop: {visible(message)}", file=sys.stderr)
    return code
