"""Runs every check. Nothing of the user's is changed: trials happen in a temporary folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ctxtop.core.agents.hook_events import DEFAULT_AGENT
from ctxtop.core.agents.registry import agents
from ctxtop.core.base.errors import CtxtopError, describe_bug
from ctxtop.core.integrations.doctor import context_mode, install_checks, machine, sessions, stores
from ctxtop.core.integrations.doctor.check import Check

_REINSTALL = "Reinstall ctxtop. If that does not help, report it."
_PERMISSIONS = "Check the file that is named, and that you may read it."
_MAKE_ROOM = "Check that the temporary folder (TMPDIR) has room, then reinstall."
_INDEX_AGAIN = "Do as the message says, then index the sources again."


def examine(project: Path) -> Iterator[Check]:
    """Run each check in turn. One that breaks is reported as failed, and the rest still run."""
    readers = [agent for agent in agents() if agent.folders()]
    groups: list[tuple[str, Callable[[], Iterator[Check]], str]] = [
        ("SQLite", machine.sqlite_features, _REINSTALL),
        ("Tokenizers", machine.tokenizers, _REINSTALL),
        ("Round trip", stores.round_trip, _MAKE_ROOM),
        *((agent.title, partial(sessions.transcripts, agent), _PERMISSIONS) for agent in readers),
        ("Data folder", stores.data_folder, _PERMISSIONS),
        ("Index", partial(stores.own_store, project), _INDEX_AGAIN),
        ("context-mode stores", partial(context_mode.program_and_stores, project), _PERMISSIONS),
    ]
    tried: install_checks.TrialResults = {}
    for agent in agents():
        integration = agent.integration()
        is_default = agent.name == DEFAULT_AGENT
        if integration and (is_default or integration.is_present()):
            prefix = "" if is_default else f"{agent.title} "
            parts = partial(install_checks.installed_parts, integration, prefix, project, tried)
            groups.append((f"{agent.title} settings", parts, "Mend the file that is named."))
    for name, checks, remedy in groups:
        try:
            yield from checks()
        except (CtxtopError, OSError) as error:
            yield Check(name, "failed", str(error), remedy)
        except Exception as error:
            yield Check(name, "failed", describe_bug(error), _REINSTALL)
