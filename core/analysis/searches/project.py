"""The project's files, now and at the time of a search, as ripgrep and git show them.

These are the only two programs that are run. No word of a transcript becomes an option of theirs.
"""

import bisect
import contextlib
import functools
import os
import re
import shutil
import subprocess
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from ctxtop.core.agents.registry import agents
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home, find_project
from ctxtop.core.model.shell import join_path
from ctxtop.core.session.session import Session

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

USUAL_SECONDS = 10.0
_FILES_A_RUN = 200  # Windows takes a command line of 32,000 characters.
_MOST_OLD_FILES = 5000
_SAMPLED_PATHS = 50
_FEWEST_SHARED_FILES = 3  # Unrelated projects share a README and a manifest.


# Where the project is.


class Reach(Struct, frozen=True, kw_only=True):
    """Where searches may be tried again."""

    folder: Path | None = None
    """The project on this machine. None if only the transcript may be used."""
    recorded: str = ""
    """The same folder as the transcript names it."""
    may_read: Callable[[Path], bool] | None = None
    """An agent's rules. With them, no ignored file and no earlier version is read either."""
    seconds: float = USUAL_SECONDS
    note: str = ""
    """Why there is no `folder`."""


def canonical(folder: str, path: str = ".") -> str:
    """A recorded path in full, in one spelling. Git Bash writes `D:/shop` as `/d/shop`."""
    full = join_path(folder, path)
    if re.match("~(?:/|$)", full) and (home := re.match(r"/(?:Users|home)/[^/]+|/root\b", folder)):
        full = home[0] + full[1:]
    if re.match(r"[A-Za-z]:|/[a-z]/", folder):
        full = re.sub(
            r"^(?:/([a-z])|([a-z]):)(?=/|$)", lambda found: f"{(found[1] or found[2]).upper()}:", full
        )
    return full.rstrip("/") or "/"


def project_of(session: Session, chosen: Path | None) -> Reach:
    """The project that a session worked in. A `chosen` one, or the present one, may be a copy of it."""
    cwd = session.reader.cwd
    here = chosen or find_project()
    if not cwd:
        return Reach(note="The transcript names no folder, so only the transcript was used.")
    local = Path(os.path.realpath(cwd)) if os.path.isabs(cwd) and os.path.isdir(cwd) else None
    if local and not chosen:
        own = find_project(start=local)
        here = own if (own / ".git").exists() or _was_chosen_by_the_person(session, own) else here
    if local and local.is_relative_to(here):
        up = "/".join([".."] * len(local.relative_to(here).parts)) or "."
        return Reach(folder=here, recorded=canonical(cwd, up))
    root, is_alike = _root_of_copy(session, here)
    if chosen or is_alike:
        return Reach(folder=here, recorded=root)
    state = "is outside this project" if local else "is gone"
    return Reach(note=f"{cwd} {state}, so only the transcript was used. --project names a checkout of it.")


def _was_chosen_by_the_person(session: Session, folder: Path) -> bool:
    """Somebody else's transcript may name any folder. The home folder is no project, whoever names it."""
    transcript = session.location.path.resolve()
    is_own = any(transcript.is_relative_to(place.resolve()) for place in session.agent.folders())
    return is_own and not Path.home().resolve().is_relative_to(folder)


def _root_of_copy(session: Session, copy: Path) -> tuple[str, bool]:
    """The recorded folder that a copy stands for, and whether it has most of the files that were used.

    That is the session's folder, or the one above it under which the copy has more of them.
    """
    cwd = PurePosixPath(canonical(session.reader.cwd))
    used = {canonical(run.tool.folder, path) for run in session.tool_runs() for path in run.tool.paths}
    votes = Counter({str(cwd): 0})
    sample = sorted(path for path in used if path.startswith(f"{cwd}/"))[:_SAMPLED_PATHS]
    for path in map(PurePosixPath, sample):
        for root in (cwd, *cwd.parents):
            votes[str(root)] += os.path.exists(copy / path.relative_to(root))
    [(best, present)] = votes.most_common(1)
    return best, present >= max(_FEWEST_SHARED_FILES, len(sample) / 2)


# Running ripgrep and git.


class OutOfTime(Exception):
    def __init__(self, output: bytes = b"") -> None:
        self.output = output


class Rejected(Exception):
    """ripgrep does not take the pattern or the type. The argument is its own wording."""


@functools.cache
def ripgrep() -> str | None:
    """The copy that was installed with ctxtop, whose folder need not be on PATH, or else any other."""
    user_scheme = sysconfig.get_preferred_scheme("user")
    installed = os.pathsep.join([sysconfig.get_path("scripts"), sysconfig.get_path("scripts", user_scheme)])
    return _find_program("rg", installed) or _find_program("rg", os.environ.get("PATH", ""))


def _find_program(name: str, search_path: str) -> str | None:
    """Passes over the present folder, where Windows looks first, so a repository's own file is never run."""
    folders = filter(os.path.isabs, search_path.split(os.pathsep))
    file_name = f"{name}.exe" if os.name == "nt" else name
    return next(filter(None, (shutil.which(os.path.join(folder, file_name)) for folder in folders)), None)


class Past(NamedTuple):
    """How the last commit before some moment differs from the files as they are now."""

    commit: str = ""
    changed: frozenset[str] = frozenset()
    """The files that git knows to differ, those added since included."""
    blobs: tuple[tuple[str, bytes], ...] = ()
    """Those of them that the commit has, each with its object's name."""


class Line(NamedTuple):
    path: str
    number: int
    text: str


class Project:
    """Paths start at the project's folder and have `/` in them. All runs share one limit of time."""

    def __init__(self, reach: Reach, session: Session, job: Job) -> None:
        assert reach.folder
        self.reach = reach
        self.folder = reach.folder
        self._job = job
        self._seconds_left = reach.seconds
        self._scratch: TemporaryDirectory[str] | None = None
        self._commits: dict[int, str] = {}
        self._pasts: dict[str, Past] = {"": Past()}
        self._contents: tuple[str, bytes] = ("", b"")
        """The changed files of the commit that was last read, as `git cat-file` prints them."""
        self._types: dict[str, list[str]] = {}
        # Transcripts repeat every pattern that was searched for, and some projects keep them.
        self._session_id = session.reader.id if len(session.reader.id) > 16 else None
        own = (session.location.path, data_home(), *(path for agent in agents() for path in agent.folders()))
        inside = [path.resolve() for path in own if path.resolve().is_relative_to(self.folder)]
        self._transcripts = tuple(f"{path.relative_to(self.folder).as_posix()}/" for path in inside)

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def relative(self, recorded: str) -> str | None:
        """A recorded path from the project's folder. None if it leads outside, even by a link."""
        path = PurePosixPath(recorded)
        if not path.is_relative_to(self.reach.recorded) or ".." in path.parts or "\0" in recorded:
            return None
        inside = path.relative_to(self.reach.recorded)
        return (
            str(inside) if Path(os.path.realpath(self.folder / inside)).is_relative_to(self.folder) else None
        )

    def may_show(self, path: str) -> bool:
        if f"{path}/".startswith(self._transcripts) or (self._session_id and self._session_id in path):
            return False
        return self.reach.may_read is None or self.reach.may_read(self.folder / path)

    def has_changed(self, path: str, since: datetime | None) -> bool:
        try:
            return since is None or os.stat(os.path.join(self.folder, path)).st_mtime > since.timestamp()
        except OSError:
            return True

    def globs_of_type(self, name: str) -> list[str]:
        if not self._types:
            listed = (line.partition(": ") for line in self._ripgrep(["--type-list"]).decode().splitlines())
            self._types = {kind: globs.split(", ") for kind, _, globs in listed}
        return self._types.get(name, [])

    def files(self, options: Sequence[str], paths: Sequence[str], seconds: float | None = None) -> list[str]:
        """The files that ripgrep names, hidden ones too, in order. `options` has `-l` or `--files`."""
        if self.reach.may_read:  # A .gitignore closes a path to an agent even where there is no repository.
            options = [*options, "--no-require-git"]
        arguments = [*options, "--null", "--hidden", "--glob=!.git", "--", *paths]
        return file_names(self._ripgrep(arguments, seconds=seconds))

    def lines(self, options: Sequence[str], paths: Sequence[str], root: Path | None = None) -> Iterator[Line]:
        """The matching lines of the files. Those of one file come together and in order."""
        shape = ["--null", "--line-number", "--with-filename", "--max-columns=400", "--max-columns-preview"]
        for start in range(0, len(paths), _FILES_A_RUN):
            batch = [f"./{path}" for path in paths[start : start + _FILES_A_RUN]]
            for row in self._ripgrep([*options, *shape, "--threads=1", "--", *batch], root).split(b"\n"):
                if found := re.fullmatch(rb"(?s)([^\0]+)\0(\d+):(.*)", row):
                    yield Line(file_names(found[1])[0], int(found[2]), found[3].decode(errors="replace"))

    def _ripgrep(
        self, arguments: list[str], root: Path | None = None, given: bytes = b"", seconds: float | None = None
    ) -> bytes:
        command = [ripgrep() or "rg", "--no-config", "--no-messages", "--no-ignore-messages", *arguments]
        done = self._run(command, root or self.folder, given, seconds)
        complaint = done.stderr.decode(errors="replace").strip()
        if done.returncode == 2 and complaint and "No files were searched" not in complaint:
            raise Rejected(complaint)
        return done.stdout

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        """Empty if git is missing or fails. It starts no monitor, and fetches nothing for a partial clone."""
        if not (git := _find_program("git", os.environ.get("PATH", ""))):
            return b""
        command = [git, "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", *arguments]
        done = self._run(command, self.folder, given)
        return b"" if done.returncode else done.stdout

    def _run(
        self, command: list[str], folder: Path, given: bytes = b"", seconds: float | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        self._job.check()
        if self._seconds_left <= 0:
            raise OutOfTime
        timeout = min(self._seconds_left, seconds or self._seconds_left)
        started = time.monotonic()
        try:
            return subprocess.run(command, cwd=folder, input=given, capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired as late:
            raise OutOfTime(late.stdout or b"") from None
        except (OSError, ValueError) as error:  # A pattern may be too long for the system, or hold a NUL.
            raise Rejected(str(error)) from None
        finally:
            self._seconds_left -= time.monotonic() - started

    # Earlier versions.

    @functools.cached_property
    def tracked(self) -> set[str]:
        """The files that git has, and their folders."""
        files = file_names(self._git("ls-files", "-z"))
        return {*files, *(file.rpartition("/")[0] for file in files)}

    def past(self, moment: datetime | None) -> Past:
        if moment is None or self.reach.may_read or not (find_project(start=self.folder) / ".git").exists():
            return Past()
        second = int(moment.timestamp())
        if second not in self._commits:
            # The reflog knows what was checked out. A later clone has only the branch's history.
            latest = ("rev-list", "--max-count=1", f"--until=@{second} +0000")
            found = self._git(*latest, "--walk-reflogs", "HEAD") or self._git(
                *latest, "--first-parent", "HEAD"
            )
            self._commits[second] = found.decode().strip()
        commit = self._commits[second]
        if commit not in self._pasts:
            self._pasts[commit] = self._compared_with(commit)
        return self._pasts[commit]

    @functools.cached_property
    def _filter_settings(self) -> list[str]:
        """Those of git's settings that name programs for it to pass files through when it compares them."""
        names = self._git("config", "--null", "--name-only", "--get-regexp", r"^filter\.")
        return os.fsdecode(names).split("\0")[:-1]

    def _compared_with(self, commit: str) -> Past:
        if any("=" in name for name in self._filter_settings):  # `-c` cannot name these.
            return Past()
        unset = [word for name in self._filter_settings for word in ("-c", f"{name}=")]
        listing = self._git(*unset, "diff-index", "-z", "--relative", "--ignore-submodules", commit)
        fields = listing.split(b"\0")
        changes = {
            os.fsdecode(path): line.split() for line, path in zip(fields[::2], fields[1::2], strict=False)
        }
        blobs = tuple((path, line[2]) for path, line in changes.items() if line[0].startswith(b":100"))
        return Past(commit, frozenset(changes), blobs) if len(blobs) <= _MOST_OLD_FILES else Past()

    def folder_of(self, past: Past) -> Path:
        """Where `unpack` puts a commit's files."""
        import tempfile

        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="ctxtop-")
        return Path(self._scratch.name, past.commit)

    def unpack(self, past: Past, options: Sequence[str]) -> list[str]:
        """Writes out those of a commit's changed files that match, and names them.

        Writing thousands of files takes far longer than searching them, so they are searched as one stream.
        """
        if self._contents[0] != past.commit:
            names = b"".join(name + b"\n" for _, name in past.blobs)
            self._contents = past.commit, self._git("cat-file", "--batch", given=names)
        data = self._contents[1]
        spans = list(_spans_in(data))
        shape = ["--text", "--encoding=none", "--byte-offset", "--max-columns=1", "-"]
        rows = self._ripgrep([*options, *shape], given=data)
        offsets = map(int, re.findall(rb"(?m)^(\d+):", rows))
        places = {bisect.bisect_right(spans, (offset, len(data))) - 1 for offset in offsets} - {-1}
        for place in places:
            start, end = spans[place]
            _write_inside(self.folder_of(past), past.blobs[place][0], data[start:end])
        return sorted(past.blobs[place][0] for place in places)


def _spans_in(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each file starts and ends in what `git cat-file --batch` printed. A clone may lack some."""
    at = 0
    while at < len(data):
        start = data.index(b"\n", at) + 1
        header = data[at:start].split()
        is_present = header[1] == b"blob"
        end = start + int(header[2]) if is_present else start
        yield start, end
        at = end + 1 if is_present else end


def file_names(output: bytes) -> list[str]:
    names = os.fsdecode(output).replace(os.sep, "/").split("\0")
    return sorted(name.removeprefix("./").removeprefix("./") for name in names if name)


def _write_inside(folder: Path, path: str, data: bytes) -> None:
    file = Path(os.path.abspath(folder / path))
    if file.is_relative_to(folder):
        with contextlib.suppress(OSError):  # Another system's name may be none on this one.
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
