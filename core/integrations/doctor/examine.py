"""Runs every check. Nothing of the user's is changed: trials happen in a temporary folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ctxtop.core.agents.registry import READERS
from ctxtop.core.base.errors import CtxtopError, describe_bug
from ctxtop.core.integrations.doctor import agents, install_checks, machine, stores
from ctxtop.core.integrations.doctor.check import Check

_REINSTALL = "Reinstall ctxtop. If that does not help, report it."
_PERMISSIONS = "Check the file that is named, and that you may read it."


def examine(project: Path) -> Iterator[Check]:
    """A check that breaks is reported as failed, and the rest still run."""
    groups: list[tuple[str, Callable[[], Iterator[Check]], str]] = [
        ("SQLite", machine.sqlite_features, _REINSTALL),
        ("Tokenizers", machine.tokenizers, _REINSTALL),
        (
            "Round trip",
            stores.round_trip,
            "Check that the temporary folder (TMPDIR) has room, then reinstall.",
        ),
        *((reader.title, partial(agents.transcripts, reader), _PERMISSIONS) for reader in READERS),
        ("Data folder", stores.data_folder, _PERMISSIONS),
        (
            "Index",
            partial(stores.own_store, project),
            "Do as the message says, then index the sources again.",
        ),
        ("context-mode stores", partial(stores.context_mode_stores, project), _PERMISSIONS),
        (
            "Claude Code settings",
            partial(install_checks.claude_code, project),
            "Mend the file that is named.",
        ),
    ]
    for name, checks, remedy in groups:
        try:
            yield from checks()
        except (CtxtopError, OSError) as error:
            yield Check(name, "failed", str(error), remedy)
        except Exception as error:
            yield Check(name, "failed", describe_bug(error), _REINSTALL)
