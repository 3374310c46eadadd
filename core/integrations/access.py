"""Which files may be stored for an agent: its permission rules, its folders, and our credential rules.

Where a rule could be read two ways, the wider reading holds. The worst that follows is that a file is
not stored, and Claude Code then deals with the read itself.
"""

import functools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctxtop.core.agents.claude_code import settings
from ctxtop.core.base.credential_files import KEY_HEAD_BYTES, holds_private_key, is_credential_file

_READ_RULE = re.compile(r"(?:Read|\*)(?:\((.*)\))?", re.DOTALL)


class _Rule(NamedTuple):
    roots: tuple[Path, ...]
    pattern: str
    origin: str


class Access:
    """The rules as they stand now. Raises `CtxtopError` if a settings file cannot be parsed."""

    def __init__(self, folder: Path, cwd: Path | None = None) -> None:
        self.folder = folder.resolve()
        self._rules: list[_Rule] = []
        self._added: list[Path] = []
        cwd = cwd or folder
        # The session may have started in any folder on the way down to `cwd`.
        starts = tuple(dict.fromkeys((folder, self.folder, cwd, *cwd.parents, *self.folder.parents)))
        near = tuple(start for start in starts if start.resolve().is_relative_to(self.folder) or start == cwd)
        for file in (settings.user_settings(), *settings.managed_settings()):
            self._take(file, file.parent, near)
        for start in starts:
            for file in settings.project_settings(start):
                if file != settings.user_settings():
                    self._take(file, start, (start, *near))

    def refusal(self, path: str | Path) -> str | None:
        """Why an existing file must not be stored. None if it may be."""
        if not any(Path(path).resolve().is_relative_to(each) for each in (self.folder, *self._added)):
            return "outside the project"
        if ban := self.ban(path):
            return ban
        if not os.path.isfile(path):
            return "not a regular file"
        try:
            with open(path, "rb") as file:
                return "credential file" if holds_private_key(file.read(KEY_HEAD_BYTES)) else None
        except OSError as error:
            return f"unreadable: {error.strerror}"

    def ban(self, path: str | Path) -> str | None:
        """What forbids a path, or the file that it links to, by name alone."""
        for name in dict.fromkeys((os.path.abspath(path), os.path.realpath(path))):
            if is_credential_file(name):
                return "credential file"
            for rule in self._rules:
                if any(_compiled(rule.pattern).search(below) for below in _below(name, rule.roots)):
                    return rule.origin
        return None

    def is_linked(self, path: str) -> bool:
        """Whether the path goes through a link that lies inside the project."""
        steps = (Path(path), *Path(path).parents)
        return any(step.is_symlink() and step.parent.resolve().is_relative_to(self.folder) for step in steps)

    def _take(self, file: Path, anchor: Path, working: tuple[Path, ...]) -> None:
        permissions = settings.read(file).get("permissions")
        if anchor == self.folder or file == settings.user_settings():
            added = settings.listed(permissions, "additionalDirectories")
            self._added += [(self.folder / os.path.expanduser(str(each))).resolve() for each in added]
        # A file under an ask rule needs the person's word first, which only Claude Code can ask for.
        for kind in ("deny", "ask"):
            for text in settings.listed(permissions, kind):
                if found := _READ_RULE.fullmatch(str(text).strip()):
                    roots, pattern = _split(re.sub(r"\\([()])", r"\1", found[1] or "*"), anchor, working)
                    if not pattern.startswith("!"):
                        spellings = tuple(dict.fromkeys((*roots, *(root.resolve() for root in roots))))
                        origin = f"under the {kind} rule {text}"
                        self._rules.append(_Rule(spellings, pattern, origin))


def _split(rule: str, anchor: Path, working: tuple[Path, ...]) -> tuple[tuple[Path, ...], str]:
    """The folders that a rule starts from, and its gitignore pattern."""
    top, rule = Path(anchor.anchor), re.sub("(?<=[^/])/+", "/", rule)
    if rule.startswith("//"):
        roots, rest = [top], rule.lstrip("/")
    elif rule.startswith("~/"):
        roots, rest = [Path.home()], rule[2:]
    elif rule.startswith("/"):  # From the settings file's folder, though people often mean the other two.
        roots, rest = [anchor, top, *working], rule[1:]
    elif rule.startswith("../"):
        roots, rest = list(working), rule
    else:
        rule = rule.removeprefix("./")
        return working, f"**/{rule}" if re.fullmatch(r"[^/!]+/\*\*", rule) else rule
    # Plain leading folders join the root, so that a link among them is followed too.
    while (head := re.match(r"([^/*?\[\\]+)/(?=.)", rest)) is not None:
        roots, rest = [Path(os.path.normpath(root / head[1])) for root in roots], rest[head.end() :]
    return tuple(roots), f"/{rest or '**'}"


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    from pathspec import GitIgnoreSpec

    try:
        parsed = GitIgnoreSpec.from_lines([re.sub("^#", r"\\#", _folded(pattern))], backend="simple").patterns
    except (ValueError, re.error):
        return re.compile("")  # Nobody knows what it was meant to cover.
    return next((each.regex for each in parsed if each.regex), re.compile("(?!)"))


def _below(path: str, roots: tuple[Path, ...]) -> Iterator[str]:
    name = _folded(Path(path).as_posix())
    for root in roots:
        if name.startswith(start := _folded(root.as_posix()).rstrip("/") + "/"):
            yield name[len(start) :]


def _folded(text: str) -> str:
    """Claude Code ignores letter case in rules, on every system."""
    return unicodedata.normalize("NFC", text).lower()
