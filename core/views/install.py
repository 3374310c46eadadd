"""What `install` and `uninstall` changed, or would change."""

from ctxtop.core.integrations.install.change import InstallReport

_STATES = {"changed": "", "new": " (new)", "removed": " (removed)"}


def preview_lines(report: InstallReport) -> list[str]:
    files = [
        "\n  ".join([f"{change.path}{_STATES[change.state]}", *change.lines]) for change in report.changes
    ]
    return [*files, *report.notes] if files else [*report.notes, "Nothing to change."]
