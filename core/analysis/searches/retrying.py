"""Tries a search again on the project's files, with one thing loosened at a time.

A run for each thing would read the project eight times. So one run finds the few files that any of the
loosened searches could match, and each of those is then tried on these files alone.
"""

import codecs
import functools
import itertools
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ctxtop.core.analysis.searches.loosening import (
    Scope,
    Trial,
    fixed_part,
    matching_options,
    near_trials,
    roots_of,
    trial_from_top,
    wide_trial,
)
from ctxtop.core.analysis.searches.model import FileMatch, Reason
from ctxtop.core.analysis.searches.patterns import expression, plain_words
from ctxtop.core.analysis.searches.project import OutOfTime, Project, canonical, file_names
from ctxtop.core.model.searches import SearchRequest

# Ignored folders can be a hundred times the project. They get as long as the project took, or this long.
_LEAST_SECONDS_FOR_IGNORED = 0.25
_ENCODINGS = ("utf-16le", "utf-16be", "windows-1252", "windows-1251", "shift_jis", "gbk", "euc-kr")
_SNIFFED_BYTES = 65_536  # ripgrep takes a file for binary if it meets a NUL in its first buffer of this size.
_MOST_LINES_A_FILE = 500
_FILES_TRIED_AT_ONCE = 200

# How a file stands to the search. It has not been written since; or it is as in the commit of that time;
# or git knows that it has changed; or it has been written since and git cannot show how it was.
Age = Literal["untouched", "committed", "later", "unsure"]


class Candidate(NamedTuple):
    path: str
    is_ignored: bool = False
    is_old: bool = False
    """It is the version in the commit of that time."""
    is_folder: bool = False


class Found(NamedTuple):
    reason: Reason
    """`unknown` where the search as it was asked finds it in a file that has not changed."""
    match: FileMatch
    request: SearchRequest
    """The search that finds it, with no more reach than that takes."""
    cause: str = ""
    is_fault: bool = False
    """These two are the trial's."""


class Retrial:
    """Its methods raise `OutOfTime` and `Rejected`."""

    def __init__(
        self, project: Project, request: SearchRequest, moment: datetime | None, *, came_back_empty: bool
    ) -> None:
        self._came_back_empty = came_back_empty
        self._project = project
        self._request = request
        self._moment = moment
        self._roots = roots_of(request)
        self._folders = {
            str(path) for root in map(PurePosixPath, self._roots) for path in (root, *root.parents)
        }
        self._endings = tuple(
            filter(None, (PurePosixPath(name).suffix for name in (*self._roots, *request.globs)))
        )
        self._near = [Trial("unknown", request), *near_trials(request)]
        self._seconds_for_project = 0.0
        self._in_vain: set[tuple[SearchRequest, Candidate]] = set()
        self.has_read_ignored = project.reach.may_read is None
        """False once it is known that some ignored files went unread."""

    @property
    def commit(self) -> str:
        """The commit of that time, if some files were read from it."""
        past = self._project.past(self._moment)
        return past.commit if past.blobs else ""

    def unknown_type(self) -> str | None:
        return next((name for name in self._request.types if not self._project.globs_of_type(name)), None)

    def first_found(self) -> Found | None:
        """What the files of that time show comes first, then text that came later, and then any other."""
        # Most misses are explained by a file that has not changed, and for that git need not be asked.
        untouched = [file for file in self._present if not self._project.has_changed(file.path, self._moment)]
        for trial in self._near:
            if found := self._first(trial, untouched, ("untouched",)):
                return found
        found = self._by_loosening(("untouched", "committed"))
        return found or self._came_later() or self._by_loosening(("unsure",))

    def _by_loosening(self, ages: tuple[Age, ...]) -> Found | None:
        for trial, candidates in self._trials():
            if found := self._first(trial, candidates, ages):
                return found
        return None

    def _came_later(self) -> Found | None:
        present = self._present + self._left_out
        return self._first(Trial("changed", self._request), present, ("committed", "later", "unsure"))

    def _trials(self) -> Iterator[tuple[Trial, list[Candidate]]]:
        request = self._request
        for trial in self._near:
            yield trial, self._in_project
        for trial in self._near:
            yield trial, self._left_out
        for encoding in self._encodings:
            yield Trial("encoding", replace(request, encoding=encoding)), self._in_project + self._left_out
        if not request.sees_ignored:
            yield Trial("ignored", replace(request, sees_ignored=True, sees_hidden=True)), self._left_out
        if self._has_wrong_folder and (moved := trial_from_top(request, self._project.reach.recorded)):
            yield moved, self._in_project
        if wide := wide_trial(request, self._project.reach.recorded):
            yield wide, self._in_project

    def _first(self, trial: Trial, candidates: list[Candidate], ages: tuple[Age, ...]) -> Found | None:
        request = trial.request
        untried = [file for file in candidates if (request, file) not in self._in_vain]
        chosen = (file for file in self._covered(request, untried) if self._age(file) in ages)
        if trial.reason != "changed":
            chosen = (file for file in chosen if self._age(file) != "committed" or file not in self._edited)
        while batch := list(itertools.islice(chosen, _FILES_TRIED_AT_ONCE)):
            for file, match in self._matches(request, batch, most=1):
                return Found(trial.reason, match, _just_enough(request, file), trial.cause, trial.is_fault)
            self._in_vain.update((request, file) for file in batch)
        return None

    @functools.cached_property
    def _edited(self) -> set[Candidate]:
        """The commit's files that the search would have found. They had edits that were not yet committed."""
        if self._request.piped_through or not self._came_back_empty:
            return set()
        covered = self._covered(self._request, self._in_project)
        committed = [file for file in covered if self._age(file) == "committed"]
        return {file for file, _ in self._matches(self._request, committed, most=1)}

    def first_unseen(self, reply: list[str]) -> Found | None:
        """The first match that a reply which was cut short does not hold, in a file that was there then."""
        request = self._request
        if not self._paths:
            return None
        options = ["--files"] if request.by_name else ["-l", *self._options(request)]
        if request.sees_ignored and self.has_read_ignored:
            options.append("--no-ignore")
        # ripgrep searches an ignored folder once it is named, and an agent may be shown none.
        paths = self._project.files(options, self._paths if self.has_read_ignored else ["."])
        files = [
            file for file in self._covered(request, self._candidates(paths)) if self._age(file) != "later"
        ]
        if request.shows == "names":
            named = {canonical(request.folder, re.sub(r":\d+$", "", line.strip())) for line in reply}
            files = [file for file in files if self._recorded(file) not in named]
        for file, match in self._matches(request, files, most=_MOST_LINES_A_FILE):
            if request.shows == "names" or not any(_shows(line, match) for line in reply):
                return Found("cut", match, _just_enough(request, file))
        return None

    # The files that a loosened search could match.

    @functools.cached_property
    def _paths(self) -> list[str]:
        """Those of the search's paths that are in the project now."""
        paths = (self._project.relative(fixed_part(root)) for root in self._roots)
        return [f"./{path}" for path in paths if path and os.path.exists(self._project.folder / path)]

    @property
    def _has_wrong_folder(self) -> bool:
        """Whether the folder that the search ran in is there, but none of its paths."""
        folder = self._project.relative(canonical(self._request.folder))
        return not self._paths and folder is not None and os.path.isdir(self._project.folder / folder)

    def _widest(self, *, across_lines: bool = True) -> list[str]:
        """The options that match whatever any of the near trials does. Crossing lines is slower by half."""
        if self._request.by_name:
            return ["--files"]
        requests = [trial.request for trial in self._near if across_lines or trial.reason != "multiline"]
        sources = dict.fromkeys(map(expression, requests))
        spread = ["-U"] if any(request.multiline for request in requests) else []
        return ["-l", "-i", *spread, *(f"--regexp={source}" for source in sources)]

    @functools.cached_property
    def _present(self) -> list[Candidate]:
        """Those of the whole project that are not ignored, the nearest first."""
        started = time.monotonic()
        paths = self._project.files(self._widest(), ["."])
        self._seconds_for_project = time.monotonic() - started
        return sorted(self._candidates(paths), key=self._distance)

    @functools.cached_property
    def _in_project(self) -> list[Candidate]:
        """The same with the commit's versions of the files that have changed."""
        past = self._project.past(self._moment)
        if not past.blobs:
            return self._present
        if self._request.by_name:
            paths = [path for path, _ in past.blobs]
        else:
            paths = self._project.unpack(past, [option for option in self._widest() if option != "-l"])
        return sorted(self._present + self._candidates(paths, old=True), key=self._distance)

    @functools.cached_property
    def _left_out(self) -> list[Candidate]:
        """Those in the search's own paths that ripgrep passes over, as ignored or as binary."""
        if not self._paths:
            return []
        project = self._project
        encoded = [f"--regexp={source}" for source in self._encoded_words]
        options = [*self._widest(across_lines=False), *encoded, "--text", "--line-buffered"]
        is_agent = project.reach.may_read is not None
        if is_agent and self._paths != ["./."]:
            return []  # ripgrep searches an ignored folder once it is named.
        seconds = max(self._seconds_for_project, _LEAST_SECONDS_FOR_IGNORED)
        try:
            paths = project.files(
                options if is_agent else [*options, "--no-ignore"], self._paths, seconds=seconds
            )
        except OutOfTime as late:
            paths = file_names(late.output.rpartition(b"\0")[0])
            self.has_read_ignored = False
        known = {candidate.path for candidate in self._present}
        candidates = [candidate for candidate in self._candidates(paths) if candidate.path not in known]
        if not candidates:
            return []
        listed = set(project.files(["--files"], self._paths))
        listed |= {candidate.path for candidate in self._candidates(sorted(listed)) if candidate.is_folder}
        return [candidate._replace(is_ignored=candidate.path not in listed) for candidate in candidates]

    def _candidates(self, paths: list[str], *, old: bool = False) -> list[Candidate]:
        request = self._request
        if not request.by_name:
            return [Candidate(path, is_old=old) for path in paths]
        words = [word.lower() for word in plain_words(request)]
        if len(words) >= len(request.query.split()):
            paths = [path for path in paths if any(word in path.lower() for word in words)]
        # A folder is known only by its files, so one whose files are all forbidden is not named.
        if request.finds != "files" and self._project.reach.may_read:
            paths = list(filter(self._project.may_show, paths))
        files = [] if request.finds == "folders" else [Candidate(path, is_old=old) for path in paths]
        if request.finds == "files":
            return files
        folders = {path[:end] for path in paths for end, sign in enumerate(path) if sign == "/"}
        return files + [Candidate(folder, is_old=old, is_folder=True) for folder in sorted(folders)]

    @functools.cached_property
    def _encodings(self) -> list[str]:
        """Those in which one of the pattern's words is other bytes than in UTF-8."""
        if self._request.by_name:
            return []
        words = plain_words(self._request)
        return [*(name for name in _ENCODINGS if any(_encoded(word, name) for word in words)), "binary"]

    @property
    def _encoded_words(self) -> list[str]:
        words = [] if self._request.by_name else plain_words(self._request)
        spellings = dict.fromkeys(_encoded(word, name) for word in words for name in _ENCODINGS)
        return ["(?-u:" + "".join(f"\\x{byte:02x}" for byte in data) + ")" for data in spellings if data]

    # Trying one search on them.

    def _covered(self, request: SearchRequest, candidates: list[Candidate]) -> Iterator[Candidate]:
        if not candidates:
            return
        project = self._project
        scope = Scope(request, project.globs_of_type)
        for candidate in candidates:
            is_open = request.sees_ignored or not candidate.is_ignored
            if is_open and scope.covers(self._recorded(candidate)) and project.may_show(candidate.path):
                yield candidate

    def _recorded(self, file: Candidate) -> str:
        return f"{self._project.reach.recorded.rstrip('/')}/{file.path}"

    def _distance(self, file: Candidate) -> tuple[int, bool, bool]:
        """Orders files by how like the search's own they are: by folder, by kind, and hidden ones last."""
        folder, _, name = self._recorded(file).rpartition("/")
        while folder and folder not in self._folders:
            folder = folder.rpartition("/")[0]
        return -len(folder), not name.endswith(self._endings), "/." in f"/{file.path}"

    def _age(self, candidate: Candidate) -> Age | None:
        """None for a commit's version of a file that is itself as it was then."""
        has_changed = self._project.has_changed(candidate.path, self._moment)
        if candidate.is_old:
            return "committed" if has_changed else None
        if not has_changed:
            return "untouched"
        past = self._project.past(self._moment)
        if candidate.path in past.changed:
            return "later"
        return "committed" if past.commit and candidate.path in self._project.tracked else "unsure"

    def _matches(
        self, request: SearchRequest, candidates: list[Candidate], most: int
    ) -> Iterator[tuple[Candidate, FileMatch]]:
        project = self._project
        for is_old in dict.fromkeys(candidate.is_old for candidate in candidates):
            files = {candidate.path: candidate for candidate in candidates if candidate.is_old == is_old}
            if request.by_name:
                yield from ((file, self._match(file)) for file in files.values())
                continue
            root = project.folder_of(project.past(self._moment)) if is_old else project.folder
            paths = [path for path in files if _can_read(request, root / path)]
            for line in project.lines([*self._options(request), f"--max-count={most}"], paths, root):
                text = line.text.strip().strip("\0")
                # Compiled files hold words too, among bytes that are no text.
                is_text = not request.encoding or ("\ufffd" not in text and text.expandtabs().isprintable())
                if is_text and line.path in files:
                    yield files[line.path], self._match(files[line.path], line.number, text)

    def _match(self, file: Candidate, number: int | None = None, text: str = "") -> FileMatch:
        has_changed = file.is_old or self._age(file) in ("later", "unsure")
        path = f"{file.path}/" if file.is_folder else file.path
        return FileMatch(path, number, text, self.commit if file.is_old else "", has_changed)

    @staticmethod
    def _options(request: SearchRequest) -> list[str]:
        return [*matching_options(request), f"--regexp={expression(request)}"]


def _just_enough(request: SearchRequest, file: Candidate) -> SearchRequest:
    """The search without the reach that finding this file does not take, and with the reach that it does."""
    is_hidden = any(part.startswith(".") for part in file.path.split("/"))
    finds: Literal["files", "folders"] = "folders" if file.is_folder else "files"
    return replace(request, sees_hidden=is_hidden, sees_ignored=file.is_ignored, finds=finds)


def _shows(line: str, match: FileMatch) -> bool:
    """Whether a line of a reply is this match. It may have the file's name or the line's number before it."""
    before, found, _ = line.partition(match.text[:120] or line)
    name = re.search(r"([^/\\]+?\.\w+)(?::|-\d+-)", before)
    number = re.search(r"(\d+)[:-]\s*$", before)
    if not found or (name and not match.path.endswith(name[1])):
        return False
    return number is None or match.has_changed or number[1] == str(match.line)


def _encoded(word: str, encoding: str) -> bytes:
    """Empty where the encoding lacks the word, or spells it as UTF-8 does."""
    try:
        data = word.encode(encoding)
        return b"" if data == word.encode() else data
    except UnicodeError:
        return b""


def _can_read(request: SearchRequest, file: Path) -> bool:
    """Whether the search takes a file for text. UTF-16 and `binary` are tried only on the others."""
    try:
        with file.open("rb") as stream:
            start = stream.read(_SNIFFED_BYTES)
    except OSError:
        return False
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return bool(request.encoding) or request.program not in ("grep", "git grep")
    if request.encoding.startswith(("utf-16", "binary")):
        return b"\0" in start
    return b"\0" not in start
