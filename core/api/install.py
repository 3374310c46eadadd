"""Adding ctxtop to the agents on this machine, and taking it out again."""

from collections.abc import Collection

from ctxtop.core.agents.integration import Part
from ctxtop.core.base.errors import check_choices
from ctxtop.core.integrations.install.change import InstallReport, change_settings
from ctxtop.core.integrations.install.draft import SettingsDraft

__all__ = ["PARTS", "InstallReport", "install", "uninstall"]

PARTS: tuple[Part, ...] = ("hook", "mcp", "status")


def install(
    *,
    only: Collection[Part] = PARTS,
    agents: Collection[str] = (),
    replace_status_line: bool = False,
    dry_run: bool = False,
    previewed: InstallReport | None = None,
) -> InstallReport:
    """Add the hook, the MCP server and the status line to the named agents, or else to those present.

    Each file is backed up first. If one cannot be changed, none is. With `previewed`, the report of a dry
    run, any change but that one is refused.
    """
    check_choices("part", list(only), PARTS)
    draft = SettingsDraft(only, replace_status_line=replace_status_line)
    return change_settings(
        lambda agent: agent.install(draft), draft, agents, dry_run=dry_run, previewed=previewed
    )


def uninstall(
    *,
    only: Collection[Part] = PARTS,
    agents: Collection[str] = (),
    dry_run: bool = False,
    previewed: InstallReport | None = None,
) -> InstallReport:
    """Remove what `install` added. A file that has not changed otherwise gets its earlier bytes back."""
    check_choices("part", list(only), PARTS)
    draft = SettingsDraft(only)
    return change_settings(
        lambda agent: agent.uninstall(draft), draft, agents, dry_run=dry_run, previewed=previewed
    )
