"""Installing in, or uninstalling from, several agents at once."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.hook_events import DEFAULT_AGENT
from ctxtop.core.agents.integration import Integration
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.integrations.access import integration_of, integrations
from ctxtop.core.integrations.install.draft import SettingsDraft
from ctxtop.core.integrations.install.edits import FileEdit, apply, locked


class SettingsChange(NamedTuple):
    agents: list[str]
    edits: list[FileEdit]
    backups: list[Path]


def present_agents() -> list[str]:
    """The agents that the person uses. On a machine with none, the default one."""
    return [name for name, each in integrations().items() if each.is_present()] or [DEFAULT_AGENT]


def change_settings(
    step: Callable[[Integration], None], draft: SettingsDraft, agents: Collection[str], *, dry_run: bool
) -> SettingsChange:
    """Run `step`, which adds to `draft`, for each of the agents or else those present. Then write."""
    chosen = {name: integration_of(name) for name in agents or present_agents()}
    with ExitStack() as held:
        for lock in () if dry_run else [lock for each in chosen.values() for lock in each.locks()]:
            held.enter_context(locked(lock))
        try:
            for integration in chosen.values():
                step(integration)
            edits = draft.edits()
        except CtxtopError as error:
            advice = "Nothing was changed. Mend the file, or pick other agents with --agent."
            raise CtxtopError(f"{str(error).rstrip('.')}. {advice}") from None
        return SettingsChange(list(chosen), edits, [] if dry_run else apply(edits))
