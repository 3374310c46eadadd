"""Making one of `whatif`'s changes in an agent's settings, and taking it back."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from ctxtop.core.agents.install.entries import container
from ctxtop.core.agents.registry import integration_of
from ctxtop.core.analysis.whatif.applied import (
    AppliedChange,
    applied_changes,
    record_file,
    save_applied_changes,
)
from ctxtop.core.base.errors import CtxtopError, NothingFound
from ctxtop.core.base.json_values import Settings
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import make_private_folder
from ctxtop.core.integrations.install.change import InstallReport, SettingsDraft, change_settings, locked
from ctxtop.core.integrations.install.layouts import same


class ChangeReport(InstallReport):
    title: str
    """Of the change that is made or taken back."""


def make_change(
    change: AppliedChange, values: Settings, *, dry_run: bool, previewed: InstallReport | None
) -> ChangeReport:
    """Merge `values` into the change's file, and record what that replaced."""
    with _held_record(dry_run=dry_run) as record:
        draft = SettingsDraft(())
        added, replaced = _merge(_settings(draft, change), values, Path(change.file))
        edits = draft.edits()
        if dry_run or not edits:
            return _write(draft, change, dry_run=dry_run, previewed=previewed)
        # The record comes first, or a full disk or a kill would leave an edit that cannot be taken back.
        made = replace(change, added=added, replaced=replaced, made_the_file=edits[0].before is None)
        save_applied_changes([*record, made])
        try:
            return _write(draft, change, dry_run=False, previewed=previewed)
        except (CtxtopError, OSError):
            save_applied_changes(record)
            raise


def take_back(project: Path | None, *, dry_run: bool, previewed: InstallReport | None) -> ChangeReport:
    """Take back the last change, or the last that holds in a project. Later edits to its file stay."""
    with _held_record(dry_run=dry_run) as record:
        if not (candidates := applied_changes(project)):
            raise NothingFound("No change has been applied, so there is nothing to undo.")
        change = candidates[-1]
        draft = SettingsDraft(())
        for key in _unmerge(_settings(draft, change), change.added, change.replaced):
            draft.note(f"{key} has been changed since, and stays as it is.")
        # Once a later change has backed the file up, it no longer shows that ctxtop made it.
        if change.made_the_file and any(_is_blank(edit.after) for edit in draft.edits()):
            draft = SettingsDraft(())
            draft.own_file(Path(change.file), None)
        report = _write(draft, change, dry_run=dry_run, previewed=previewed)
        if not dry_run:
            record.remove(change)
            save_applied_changes(record)
    return report


@contextmanager
def _held_record(*, dry_run: bool) -> Iterator[list[AppliedChange]]:
    """The applied changes, which no other process alters meanwhile unless this is a dry run."""
    if dry_run:
        yield applied_changes()
        return
    make_private_folder(data_home())
    with locked(record_file().with_suffix(".lock")):
        yield applied_changes()


def _is_blank(data: bytes | None) -> bool:
    return data is not None and data.strip() in (b"", b"{}")


def _settings(draft: SettingsDraft, change: AppliedChange) -> Settings:
    return draft.settings(Path(change.file), comments=integration_of(change.agent).allows_comments)


def _write(
    draft: SettingsDraft, change: AppliedChange, *, dry_run: bool, previewed: InstallReport | None
) -> ChangeReport:
    # `change_settings` would answer a file that cannot be changed with advice on `install`'s options.
    draft.edits()
    report = change_settings(lambda _: None, draft, [change.agent], dry_run=dry_run, previewed=previewed)
    return ChangeReport(title=change.title, **asdict(report))


def _merge(settings: Settings, values: Settings, file: Path) -> tuple[Settings, Settings]:
    """Merge objects, add to lists and set the rest. Returns what was added, and what that replaced."""
    added: Settings = {}
    replaced: Settings = {}
    for key, value in values.items():
        was_there = key in settings
        new: Any
        old: Any
        if isinstance(value, dict):
            new, old = _merge(container(settings, key, {}, file), value, file)
            is_changed = bool(new)
        elif isinstance(value, list):
            items = container(settings, key, [], file)
            new = [item for item in value if item not in items]
            old = []
            is_changed = bool(new)
            items.extend(new)
        else:
            new = value
            old = settings.get(key)
            is_changed = not same(old, new)
            settings[key] = new
        if is_changed:
            added[key] = new
            if was_there:
                replaced[key] = old
    return added, replaced


def _unmerge(settings: Settings, added: Settings, replaced: Settings) -> list[str]:
    """The reverse of `_merge`. Returns the keys that no longer hold what was added, which are left alone."""
    changed_since = []
    for key, value in added.items():
        present = settings.get(key)
        if isinstance(value, dict) and isinstance(present, dict):
            changed_since += [f"{key}.{inner}" for inner in _unmerge(present, value, replaced.get(key, {}))]
        elif isinstance(value, list) and isinstance(present, list):
            present[:] = [item for item in present if item not in value]
        elif key not in settings or not same(present, value):
            changed_since.append(key)
        elif key in replaced:
            settings[key] = replaced[key]
        else:
            del settings[key]
        if isinstance(value, dict | list) and present == type(value)() and key not in replaced:
            del settings[key]
    return changed_since
