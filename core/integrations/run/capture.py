"""Runs a command. Short output is passed on as it is; long output is stored and summed up."""

import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import one_line
from ctxtop.core.integrations.run import process
from ctxtop.core.integrations.run.spool import PassOn, Spool
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store.catalog import COMMAND_ORIGIN
from ctxtop.core.search.store.store import Store

SHORT_BYTES = 4000


class CommandRun(NamedTuple):
    exit_code: int
    source: Source | None = None
    """None if the output was passed on."""
    summary: str = ""
    earlier: str | None = None
    """The label that the output of an earlier run with the same label now has."""
    warning: str | None = None


def run_command(
    store: Store,
    command: Sequence[str],
    pass_on: PassOn,
    *,
    label: str | None,
    keep: float | None,
    store_short: bool = False,
) -> CommandRun:
    """Output that cannot be stored is passed on whole, so it is never lost."""
    with tempfile.TemporaryFile(buffering=0) as scratch:
        file = cast(BinaryIO, scratch)  # On Windows it is a wrapper with the same methods.
        spool = Spool(file, pass_on)
        try:
            child = process.start(command)
        except FileNotFoundError:
            return CommandRun(127, warning=f"{command[0]}: command not found")
        except OSError as error:
            return CommandRun(126, warning=f"{command[0]}: {error.strerror}")
        with process.outliving_signals(child) as signals:
            for stream, data in process.output_of(child):
                spool.add(stream, data)
            status = child.wait()
        code = status if status >= 0 else 128 - status
        # After a hang-up there may be no terminal left to pass even a short output on to.
        if spool.failure or spool.size <= (0 if store_short or "SIGHUP" in signals else SHORT_BYTES):
            spool.release()
            return CommandRun(code, warning=spool.failure and f"The output was not stored: {spool.failure}")
        try:
            # Most output is short, and these would add a third to its time.
            from ctxtop.core.agents.path_rules import named_files
            from ctxtop.core.analysis.failures.summary import summarise
            from ctxtop.core.base.masking import mask_credentials
            from ctxtop.core.search.store.ingest import index_stream
            from ctxtop.core.search.store.sharing import record_named_files

            origin = f"{COMMAND_ORIGIN}{one_line(mask_credentials(shlex.join(command)).text, 300)}"
            file.seek(0)
            (indexed,) = index_stream(store, file, label=label, stem="run", origin=origin, keep=keep).indexed
            record_named_files(store, indexed.source, named_files(shlex.join(command), Path.cwd()))
        except (CtxtopError, OSError, KeyboardInterrupt) as error:
            spool.release()
            return CommandRun(code, warning=f"The output was not stored: {str(error) or 'interrupted'}")
        return CommandRun(code, indexed.source, summarise(file, has_failed=code != 0), indexed.earlier)
