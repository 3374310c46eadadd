"""Installing in, or uninstalling from, several agents at once: under their locks, backed up, and all or
nothing.
"""

import copy
import glob
import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from ctxtop.core.agents.hooks.events import DEFAULT_AGENT
from ctxtop.core.agents.install.integration import Integration, Part
from ctxtop.core.agents.registry import integration_of, integrations
from ctxtop.core.agents.settings.reading import parse_settings, read_bytes
from ctxtop.core.base.atomic import write_atomically
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import make_private_folder
from ctxtop.core.integrations.install.layouts import ABSENT, Keys, changes, is_plain_json, rewritten, same

# Changing other programs' files: under their locks, backed up, and all or none.
#
# `install` puts a backup beside its file, so that `uninstall` finds a replaced status line even where the
# data folder has gone, as in a rebuilt container. `uninstall` moves those to the data folder, where all other
# backups go from the start: settings can hold credentials, and a project's folder gets committed.

_BACKUP = ".ctxtop-backup-"
_BACKUP_DIGITS = 3
# The agents lock with proper-lockfile: a folder, which its holder touches to show that it is alive.
_STALE_SECONDS = 10
_WAIT_SECONDS = 15


class FileEdit(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None
    """None where there is no file."""
    lines: list[str]
    """The change as it is shown."""
    back_up: bool = True
    under: Path | None = None
    """Removing the file also removes the folders below this one that it leaves empty."""

    @property
    def moves_a_backup(self) -> bool:
        return _BACKUP in self.path.name


class Backup(NamedTuple):
    number: int
    path: Path
    is_from_old_release: bool
    """Releases up to 0.2.0 laid a file out anew when they changed it. They did not pad the number."""


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    """Hold an agent's lock, so that neither its writes nor ours are lost."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - _STALE_SECONDS:
                lock.rmdir()
        if time.monotonic() > deadline:
            raise CtxtopError(f"Another program holds {lock}. Nothing was changed; try again.")
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()


def apply(edits: Sequence[FileEdit], *, backups_beside: bool) -> list[Path]:
    """Make all of the edits or none, and return the backups."""
    for edit in edits:
        if read_bytes(edit.path) != edit.before:
            raise CtxtopError(f"{edit.path} was changed just now. Nothing was written; try again.")
    backups = [
        _back_up(edit, edit.before, beside=backups_beside)
        for edit in edits
        if edit.before is not None and edit.back_up
    ]
    try:
        for edit in edits:
            _write(edit.path, edit.after)
    except BaseException:
        for edit in edits:
            if read_bytes(edit.path) != edit.before:
                _write(edit.path, edit.before)
        raise
    for edit in edits:
        if edit.before is None:
            _set_backups_aside(edit.path)
        elif edit.after is None and edit.under:
            _remove_empty_folders(edit.path.parent, edit.under)
    return backups


def _set_backups_aside(path: Path) -> None:
    """For a new file. Those of one that the person deleted are kept, but nothing is restored from them."""
    for backup in backups_of(path):
        if backup.path.parent != path.parent:
            backup.path.rename(f"{backup.path}.{time.time_ns()}")


def _remove_empty_folders(folder: Path, under: Path) -> None:
    with suppress(OSError):  # It holds something else.
        while folder != under:
            folder.rmdir()
            folder = folder.parent


def _delete_needless_backups(path: Path) -> None:
    """Once a settings file is as it was before ctxtop changed it, delete the backups made since then."""
    data = read_bytes(path)
    backups = backups_of(path)
    since = [backup.number for backup in backups if data is None or read_bytes(backup.path) == data]
    for backup in backups:
        if since and backup.number >= min(since):
            backup.path.unlink()
    _remove_empty_folders(_backups_folder(path), data_home())


def backups_of(path: Path) -> list[Backup]:
    """A file's backups, newest first."""
    backups = []
    pattern = f"{glob.escape(path.name)}{_BACKUP}*"
    for candidate in (*path.parent.glob(pattern), *_backups_folder(path).glob(pattern)):
        digits = candidate.name.rpartition("-")[2]
        if digits.isdecimal():
            backups.append(Backup(int(digits), candidate, is_from_old_release=len(digits) < _BACKUP_DIGITS))
    return sorted(backups, reverse=True)


def _backups_folder(path: Path) -> Path:
    """Where the data folder keeps the backups of this file and its neighbours."""
    digest = sha256(os.fsencode(os.path.realpath(path.parent))).hexdigest()
    return data_home() / "backups" / f"{path.parent.name.lstrip('.')[:40]}-{digest[:16]}"


def _back_up(edit: FileEdit, data: bytes, *, beside: bool) -> Path:
    folder = edit.path.parent if beside else _backups_folder(edit.path)
    make_private_folder(folder)
    backup = folder / edit.path.name
    # A backup that is moved keeps its number, unless one made with another data folder has taken it.
    if not edit.moves_a_backup or backup.exists():
        original = edit.path.with_name(edit.path.name.partition(_BACKUP)[0])
        number = max((earlier.number for earlier in backups_of(original)), default=0) + 1
        backup = folder / f"{original.name}{_BACKUP}{number:0{_BACKUP_DIGITS}}"
    write_atomically(backup, data)
    return backup


def _write(path: Path, data: bytes | None) -> None:
    if _BACKUP not in path.name:  # A dotfile manager may have made a backup a link. The link is what goes.
        path = path.resolve()
    if data is None:
        path.unlink()
    elif not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    elif _can_be_replaced(path):
        write_atomically(path, data, path.stat().st_mode & 0o777)
    else:
        with path.open("r+b") as file:
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())


def _can_be_replaced(path: Path) -> bool:
    """False if a new file in its place would lose a hard link, a container's mount of it, or its owner."""
    file = path.stat()
    folder = path.parent.stat()
    is_like_its_folder = (file.st_dev, file.st_uid, file.st_gid) == (
        folder.st_dev,
        folder.st_uid,
        folder.st_gid,
    )
    return file.st_nlink == 1 and is_like_its_folder


# Collecting the changes that the agents' integrations ask for, as edits of whole files.


class _DraftedFile(NamedTuple):
    path: Path
    data: bytes | None
    old: Settings
    new: Settings


class SettingsDraft:
    """The `Draft` of one `install` or `uninstall`."""

    def __init__(
        self, parts: Collection[Part], *, replace_status_line: bool = False, auto_compact: bool | None = None
    ) -> None:
        self.parts = parts
        self.replace_status_line = replace_status_line
        self.auto_compact = auto_compact
        self.notes: list[str] = []
        self._files: dict[object, _DraftedFile] = {}
        self._own_edits: list[FileEdit] = []
        self._paths: dict[Path, Path | None] = {}
        """Each file that was looked at, with its `FileEdit.under`."""

    def settings(self, path: Path, *, comments: bool = False) -> Settings:
        self._paths[path] = None
        identity = _identity(path)
        if identity not in self._files:
            data = read_bytes(path)
            old = parse_settings(data or b"", path)
            if not json.detect_encoding(data or b"").startswith("utf-8"):
                raise CtxtopError(f"{path} is not UTF-8 text.")
            text = (data or b"").decode("utf-8-sig")
            if not (comments or path.suffix == ".toml" or is_plain_json(text)):
                raise CtxtopError(f"{path} is not valid JSON: it has a comment or a trailing comma.")
            self._files[identity] = _DraftedFile(path, data, old, copy.deepcopy(old))
        return self._files[identity].new

    def earlier(self, path: Path, has_ours: Callable[[Settings], bool]) -> Settings:
        return next((found for _, _, found in _earlier_versions(path) if not has_ours(found)), {})

    def own_file(
        self, path: Path, text: str | None, *, under: Path | None = None, back_up: bool = True
    ) -> None:
        self._paths[path] = under
        before = read_bytes(path)
        after = None if text is None else text.encode()
        if after != before:
            line = f"{'-' if after is None else '+'} ctxtop's own file"
            self._own_edits.append(FileEdit(path, before, after, [line], back_up=back_up, under=under))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def edits(self) -> list[FileEdit]:
        """One for each file that would change."""
        edits = [_edit(file) for file in self._files.values() if not same(file.old, file.new)]
        edits += self._own_edits
        for edit in edits:
            if edit.before is not None and not os.access(edit.path, os.W_OK):
                raise CtxtopError(f"{edit.path} is read-only.")
        return edits

    def backup_moves(self) -> list[FileEdit]:
        """One for each backup that is beside a file of this draft, even a file that will not change."""
        line = "- a backup, which goes to ctxtop's data folder"
        return [
            FileEdit(backup.path, read_bytes(backup.path), None, [line], under=under)
            for path, under in self._paths.items()
            for backup in reversed(backups_of(path))
            if backup.path.parent == path.parent
        ]


def _identity(path: Path) -> object:
    """What is equal for all names of one file. Two agents may share their settings through a link."""
    if not path.exists():
        return os.path.realpath(path)
    status = path.stat()
    return status.st_dev, status.st_ino


def _edit(file: _DraftedFile) -> FileEdit:
    """The file's next bytes, and the lines that show the change. Both come from one list of changes."""
    wanted = list(changes(file.old, file.new))
    lines = [
        line
        for change in wanted
        for sign, value in (("-", change.old), ("+", change.new))
        for line in _shown(sign, change.keys, value)
    ]
    after = rewritten(file.data or b"", wanted, file.path)
    if not _holds(after, file):
        raise CtxtopError(f"{file.path} has a layout that ctxtop cannot change safely.")

    was_there = False  # Whether the file is older than ctxtop's entries.
    for backup, data, earlier in _earlier_versions(file.path):
        was_there = was_there or b"ctxtop" not in data
        if not same(earlier, file.new):
            continue
        # Removing an entry cannot tell `{ }` from `{}`. If nobody has touched the file, the backup can.
        if rewritten(data, list(changes(earlier, file.old)), file.path) == file.data:
            return FileEdit(file.path, file.data, data, lines)
        if backup.is_from_old_release and data != after and _differs_only_in_layout(data, after, file.new):
            return FileEdit(file.path, file.data, data, [*lines, f"~ the layout of {backup.path.name}"])
    is_empty = _without_blanks(after) in ("", "{}")
    if is_empty and not (was_there or file.path.is_symlink() or file.path.stat().st_nlink > 1):
        return FileEdit(file.path, file.data, None, lines)
    return FileEdit(file.path, file.data, after, lines)


def _holds(data: bytes, file: _DraftedFile) -> bool:
    """Whether the bytes give the drafted settings. A TOML table with no header goes with its last value."""
    try:
        written = parse_settings(data, file.path)
    except CtxtopError:
        return False
    return all(change.old is ABSENT and change.new == {} for change in changes(written, file.new))


def _earlier_versions(path: Path) -> Iterator[tuple[Backup, bytes, Settings]]:
    for backup in backups_of(path):
        with suppress(CtxtopError, OSError):
            data = backup.path.read_bytes()
            yield backup, data, parse_settings(data, path)


def _differs_only_in_layout(backup: bytes, after: bytes, settings: Settings) -> bool:
    """Whether a backup with these settings also has their order, and the comments of `after`."""
    texts = [data.decode("utf-8-sig") for data in (backup, after)]
    if all(map(is_plain_json, texts)):
        return json.dumps(json.loads(texts[0].strip() or "{}")) == json.dumps(settings)
    return _without_blanks(backup) == _without_blanks(after)


def _without_blanks(data: bytes) -> str:
    return "".join(data.decode("utf-8-sig").split())


def _shown(sign: str, keys: Keys, value: Any) -> Iterator[str]:
    """A line for each entry in a value. Neighbouring values are never shown, as they may be credentials."""
    if value is ABSENT:
        return
    if value and isinstance(value, dict) and len(keys) == 1 and "command" not in value:
        for key, member in value.items():
            yield from _shown(sign, (*keys, key), member)
    elif value and isinstance(value, list) and len(keys) <= 2:
        for position, item in enumerate(value):
            yield from _shown(sign, (*keys, position), item)
    else:
        name = ".".join(key for key in keys if isinstance(key, str))
        yield f"{sign} {name}: {json.dumps(value, ensure_ascii=False, default=str)}"


# The change as a whole.


class ChangedFile(Struct):
    path: str
    state: Literal["changed", "new", "removed"]
    lines: list[str]
    """The values that are added (`+`) or removed (`-`), and no others. `~`: an earlier layout returns."""


class InstallReport(Document):
    applied: bool
    agents: list[str]
    changes: list[ChangedFile]
    backups: list[str]
    notes: list[str]


def change_settings(
    step: Callable[[Integration], None],
    draft: SettingsDraft,
    agents: Collection[str],
    *,
    dry_run: bool,
    previewed: InstallReport | None = None,
    backups_beside: bool = False,
    tidy: bool = False,
) -> InstallReport:
    """Run `step`, which adds to `draft`, for each of the agents or else those present. Then write.

    `previewed` is the dry run that the person agreed to. Any other change is refused. With `tidy`, no backup
    stays beside a file, and a settings file that is back to what it was loses its backups.
    """
    chosen = {name: integration_of(name) for name in agents or _present_agents()}
    with ExitStack() as held:
        locks = [lock for integration in chosen.values() for lock in integration.locks()]
        for lock in () if dry_run else locks:
            held.enter_context(locked(lock))
        try:
            for integration in chosen.values():
                step(integration)
            edits = draft.edits()
            moves = draft.backup_moves() if tidy else []
        except CtxtopError as error:
            advice = "Nothing was changed. Mend the file, or pick other agents with --agent."
            raise CtxtopError(f"{str(error).rstrip('.')}. {advice}") from None
        changes = [_described(edit) for edit in edits + moves]
        if previewed and changes != previewed.changes:
            raise CtxtopError("The settings have changed since the preview. Nothing was written; try again.")
        backups = [] if dry_run else apply(moves + edits, backups_beside=backups_beside)
        if tidy and not dry_run:
            for edit in edits:
                if not edit.under:
                    _delete_needless_backups(edit.path)
    return InstallReport(
        applied=bool(changes) and not dry_run,
        agents=list(chosen),
        changes=changes,
        backups=[str(backup) for backup in backups if backup.exists()],
        notes=draft.notes,
    )


def _present_agents() -> list[str]:
    """The agents that the person uses. On a machine with none, the default one."""
    present = [name for name, integration in integrations().items() if integration.is_present()]
    return present or [DEFAULT_AGENT]


def _described(edit: FileEdit) -> ChangedFile:
    if edit.before is None:
        return ChangedFile(str(edit.path), "new", edit.lines)
    return ChangedFile(str(edit.path), "removed" if edit.after is None else "changed", edit.lines)
