"""All that ctxtop knows of one agent, apart from how to read its sessions.

Listing sessions imports every agent. So an agent's `agent.py` only says how its files are recognised and
where they lie, and imports its schema, reader and limits when a method needs them.
"""

import importlib
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from msgspec import Struct

from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.model.listing import Listing, Location, SubAgent

if TYPE_CHECKING:
    from ctxtop.core.agents.install.integration import Integration
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader


# Looking over the files that agents keep sessions in, of which there may be tens of thousands.

_BLOCK_BYTES = 1 << 20


def files_under(roots: Iterable[Path], depths: range, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The files that lie so many folders below a root. Raises at the end if a folder could not be read."""
    refused = None
    folders = [(root, 0) for root in roots]
    for folder, depth in folders:
        try:
            entries = list(os.scandir(folder))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            continue
        except OSError as error:
            refused = refused or f"{folder} cannot be read: {error.strerror}."
            continue
        for entry in entries:
            if depth in depths and entry.name.endswith(suffixes):
                yield folder / entry.name
            elif depth + 1 < depths.stop and os.path.isdir(entry):
                folders.append((folder / entry.name, depth + 1))
    if refused:
        raise CtxtopError(refused)


def folders_holding(files: Iterable[str], roots: Iterable[Path]) -> set[str]:
    """The roots and every folder between them and the files. A new session changes one of these."""
    folders = set(map(str, roots))
    for folder in {file.rpartition(os.sep)[0] for file in files}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(os.sep)[0]
    return folders


def recorded_folders(path: Path, under: str) -> set[str]:
    """Each `cwd` in a JSON Lines file that starts with `under`, found without parsing the file."""
    start = json.dumps(under, ensure_ascii=False)[:-1].encode(errors="replace")
    pattern = re.compile(rb'"cwd": ?(%b[^"\n]*")' % re.escape(start))
    found = set[bytes]()
    try:
        with open(path, "rb") as file:
            while data := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                found.update(pattern.findall(data) if start in data else ())
        return {json.loads(value) for value in found}
    except (OSError, ValueError):
        return set()


def written_since(paths: Iterable[str | Path], since: float) -> list[Location]:
    """Those of the files that were written at or after a Unix time."""
    return [Location(Path(path)) for path in paths if file_stamp(path).modified >= since]


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    """What a folder holds. Nothing if it cannot be read."""
    try:
        return list(os.scandir(folder))
    except (OSError, ValueError):
        return []


def as_subagents(listings: Iterable[Listing]) -> list[SubAgent]:
    """In the order in which they were last written to."""
    ordered = sorted(listings, key=lambda listing: listing.modified)
    return [SubAgent(listing.location, listing.title or "Sub-agent") for listing in ordered]


# The agent, and the files and processes that it leaves.


class OpenSession(Struct, frozen=True):
    """A session that a running process of the agent has open."""

    pid: int
    id: str
    cwd: str
    path: Path | None
    """None until the agent has written the transcript under that folder's name."""
    is_busy: bool | None
    """Whether the agent is at work and not waiting for the person. None where it does not say."""
    is_interactive: bool = True
    """False for a run that a script started."""
    needs_permission: bool = False
    """It has stopped in mid-task until the person allows or refuses a tool."""


class SideFile(Struct, frozen=True):
    """A file that holds some of a session's text and is not among the agent's `locations`."""

    path: str
    session: str
    """The id of the session that it belongs to. Empty if the path does not tell."""
    is_output: bool
    """It is a tool's whole output, saved before the agent cut it, and not a sub-agent's transcript."""


class DeniedRead(NamedTuple):
    """A rule in an agent's settings that forbids reading some files."""

    rule: str
    """As it is written there."""
    pattern: str
    file: Path


class Agent(ABC):
    """One agent. Its package's `agent.py` holds an instance named `AGENT`, which the registry lists."""

    name: ClassVar[str]
    """As JSON output gives it: `claude-code`."""
    title: ClassVar[str]
    """As people write it: `Claude Code`."""

    compact_command: ClassVar[str] = ""
    """What the person types to compact. Empty if there is no such command."""
    compact_takes_instruction: ClassVar[bool] = False
    """Text after `compact_command` steers the summary."""
    longest_pasted_command: ClassVar[int | None] = None
    """In characters. The agent sends a longer paste to the model as a message, even if it is a command."""
    clear_command: ClassVar[str] = ""
    """What the person types to start a fresh session."""
    resume_command: ClassVar[str] = ""
    """The shell command that takes a session up again, from its folder. `{id}` stands for the session."""

    session_variable: ClassVar[str] = ""
    """The environment variable that gives the session's id to the commands that the agent runs."""

    shell_variable: ClassVar[str] = ""
    """A variable that marks the agent's shell, for an agent that does not say which session it is."""

    records_folders: ClassVar[bool] = False
    """Its records give each folder that the session works in as a `cwd` field."""

    # How texts of the agent's own begin, by which a log of requests is known to be its.

    prompt_openings: ClassVar[tuple[str, ...]] = ()
    """The system prompt."""
    summary_openings: ClassVar[tuple[str, ...]] = ()
    """The message that holds a compaction's summary."""
    summary_requests: ClassVar[tuple[str, ...]] = ()
    """The text that asks the model for that summary."""

    # Recognising a file.

    def recognises(self, record: dict[str, Any]) -> bool:
        """Whether one of a file's first JSON lines shows that this agent wrote it."""
        return False

    def recognises_document(self, document: "JsonDocument") -> bool:
        """Whether a file that is one JSON document is this agent's."""
        return False

    def recognises_database(self, tables: set[str]) -> bool:
        """Whether an SQLite database with these tables is this agent's."""
        return False

    @abstractmethod
    def reader(self, location: Location) -> "Reader":
        """A reader that has read nothing yet."""

    # Finding sessions.

    def folders(self) -> list[Path]:
        """Where the agent keeps its sessions, present or not. Exports and logs have no such place."""
        return []

    def locations(self) -> Iterator[Location]:
        """Every session on this machine, found without opening its file.

        A database's come newest first. Called only if one of `folders` exists. Raises `CtxtopError` for a
        store that cannot be read, after the sessions of those that can.
        """
        return iter(())

    def project_locations(self, project: Path) -> list[Location]:
        """The sessions that a project's own settings put somewhere else than `folders`."""
        return []

    def subagent_locations(self, location: Location, since: float) -> list[Location]:
        """A session's sub-agents that `locations` leaves out, as far as written to after a Unix time."""
        return []

    def side_files(self) -> Iterator[SideFile]:
        """Every sub-agent transcript and saved output that `locations` leaves out, none of them opened."""
        return iter(())

    def raw_records(self, location: Location) -> Iterable[bytes] | None:
        """A session's records as stored, for a quick scan. None if its file holds them all as UTF-8 JSON."""
        return None

    def folders_visited(self, location: Location, under: str) -> set[str]:
        """The folders that start with `under` and that a session has worked in, by a search of all of it."""
        return recorded_folders(location.path, under) if self.records_folders else set()

    def peek(self, location: Location) -> Listing:
        """Describe a session, reading as little of it as will do."""
        return self.reader(location).peek()

    def name_given_to(self, listing: Listing) -> str:
        """A session's title, where the agent keeps that outside the transcript."""
        return ""

    def is_filed_under(self, location: Location, project: Path) -> bool:
        """Whether the path alone says that the session is the project's."""
        return False

    def open_sessions(self) -> list[OpenSession] | None:
        """The sessions that running processes have open. None if the agent does not tell."""
        return None

    # Settings and limits.

    def setup(self, origin: Origin) -> Setup:
        """How the agent is set up for one model in one project, by its settings as they are now."""
        return Setup(origin)

    def denied_reads(self, project: Path) -> list[DeniedRead]:
        """The deny rules that name a path, strongest first. context-mode obeys these and no others.

        `Integration.read_rules` has everything that the agent itself may obey.
        """
        return []

    def integration(self) -> "Integration | None":
        """Hook and install support: `INTEGRATION` in the package's `install.py`. None without that file."""
        name = f"{type(self).__module__.rpartition('.')[0]}.install"
        try:
            integration: Integration = importlib.import_module(name).INTEGRATION
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            return None
        return integration


def folders_in(variable: str, *usual: str) -> list[Path]:
    """The folders that an environment variable lists, or else the `usual` ones under the home folder.

    People with several accounts list a folder for each, with commas as ccusage takes them or as in PATH.
    """
    value = os.environ.get(variable, "").strip()
    if not value:
        return [Path.home() / name for name in usual]
    is_one = os.path.isdir(os.path.expanduser(value))
    names = [value] if is_one else value.replace(os.pathsep, ",").split(",")
    folders = (Path(os.path.expanduser(name.strip())).absolute() for name in names if name.strip())
    return list(dict.fromkeys(folders)) or [Path.home() / name for name in usual]


def side_files_in(
    folders: list[Path], pattern: str, *, has_session: bool = False, is_output: bool = False
) -> Iterator[SideFile]:
    """The files that match a pattern. With `has_session`, each one's folder is named by its session's id."""
    import glob

    for folder in folders:
        for path in glob.iglob(os.path.join(glob.escape(str(folder)), pattern)):
            session = os.path.basename(os.path.dirname(path)).removeprefix("session-") if has_session else ""
            yield SideFile(path, session, is_output)
