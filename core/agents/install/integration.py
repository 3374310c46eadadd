"""How ctxtop plugs into one agent: its settings entries, its permission rules, and who is calling.

An agent's `install.py` holds an instance named `INTEGRATION`, which `Agent.integration` finds. The
defaults here fit an agent that takes an MCP server and nothing else.
"""

import functools
import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from msgspec import Struct

from ctxtop.core.agents.hooks.events import SERVER, HookEvent
from ctxtop.core.agents.install import entries
from ctxtop.core.agents.settings.reading import read_bytes, settings_in
from ctxtop.core.base.json_values import Settings, at

Part = Literal["hook", "mcp", "status"]
Health = Literal["ok", "absent", "warning", "failed"]
"""`absent`: something optional is not there. `warning`: it works, but needs attention."""


class Caller(Struct, frozen=True, kw_only=True):
    """The agent on whose behalf ctxtop is about to read. What is not known is left empty."""

    agent: str = ""
    session: str = ""
    transcript: str = ""
    cwd: str = ""
    pid: int = 0
    profile: str = ""
    """The named definition that a session or sub-agent runs under, which may have rules of its own."""
    reads_files: bool = True
    """False if the model has no tool for reading files."""


class PathRule(NamedTuple):
    """Files that an agent may not read, or may read only after asking."""

    roots: tuple[Path, ...]
    pattern: str
    """In gitignore syntax, relative to any of `roots`."""
    origin: str
    """Completes "The file is ...": `under the deny rule Read(*.log)`."""


class ReadRules(Struct):
    forbidden: list[PathRule] = []
    only_in: tuple[Path, ...] = ()
    """The folders outside which the agent reads nothing. Empty if it has no such limit."""


class SearchRoute(NamedTuple):
    """How a model can search what ctxtop holds."""

    tool: str = ""
    """The MCP tool as the model knows it. Empty if the model has to use its shell."""


class HookTrial(NamedTuple):
    """An invented event for `doctor` to send, and how to tell that the hook dealt with it."""

    event: dict[str, Any]
    answer_has: str
    proves: str


class InstalledPart(NamedTuple):
    """What an agent's settings say of one part of ctxtop."""

    name: str
    status: Health
    detail: str = ""
    remedy: str = ""
    command: tuple[str, ...] = ()
    """What the agent starts. `doctor` runs a server or a trial, so leave out what only a repository names."""
    is_server: bool = False
    trial: Callable[[Path, Path], HookTrial] | None = None
    """Makes a hook's trial from an empty folder and a large log in it."""


class Draft(Protocol):
    """The changes that `install` or `uninstall` is about to make. Nothing is written until it is complete."""

    parts: Collection[Part]
    replace_status_line: bool
    auto_compact: bool | None
    """None leaves it as it is."""

    def settings(self, path: Path, *, comments: bool = False) -> Settings:
        """A JSON or TOML file's content, to change in place. With `comments`, JSON may have them."""

    def earlier(self, path: Path, has_ours: Callable[[Settings], bool]) -> Settings:
        """The file's content in its newest backup for which `has_ours` is false."""

    def own_file(self, path: Path, text: str | None, *, under: Path, back_up: bool) -> None:
        """Write a file that is wholly ctxtop's. With None, remove it and the empty folders below `under`."""

    def note(self, text: str) -> None:
        """Tell the person something."""


class Integration(ABC):
    client_name: ClassVar[str]
    """How the name that the agent gives an MCP server starts."""
    servers_key: ClassVar[str] = "mcpServers"
    allows_comments: ClassVar[bool] = False
    """Whether `servers_file` may have comments."""
    can_auto_compact: ClassVar[bool] = False
    """Whether `install --auto-compact` applies to it."""
    one_read_tokens: ClassVar[int] = 10_000
    """The most that one read puts in the window, however large the file."""

    # Installing.

    @abstractmethod
    def servers_file(self) -> Path:
        """The user's settings file that lists MCP servers."""

    def is_present(self) -> bool:
        """Whether the person uses this agent on this machine."""
        return self.servers_file().parent.is_dir()

    def locks(self) -> list[Path]:
        """The folders that the agent creates to lock its settings while it writes them."""
        return []

    def server_entry(self, command: list[str]) -> Settings:
        """The settings that make the agent start `command` as an MCP server."""
        return {"command": command[0], "args": command[1:]}

    def install(self, draft: Draft) -> None:
        """Add the chosen parts. An entry for another installation of ctxtop is pointed at this one."""
        if "mcp" not in draft.parts:
            return
        path = self.servers_file()
        servers = entries.container(self._drafted(draft), self.servers_key, {}, path)
        command = entries.own_command("mcp")
        if SERVER not in servers:
            servers[SERVER] = self.server_entry(command)
        elif entries.runs(servers[SERVER], "mcp"):
            servers[SERVER] = self.server_entry(command) | entries.repointed(servers[SERVER], command)
        else:
            draft.note(f"{path} has another MCP server called {SERVER}, and it stays.")

    def uninstall(self, draft: Draft) -> None:
        """Remove the chosen parts. Whatever else was changed since the install stays as it is now."""
        if "mcp" in draft.parts and self.lists_server(found := self._drafted(draft)):
            del found[self.servers_key][SERVER]
            entries.prune(found, self.servers_key, draft.earlier(self.servers_file(), self.lists_server))

    def lists_server(self, found: Settings) -> bool:
        """Whether the content of a file like `servers_file` starts ctxtop's server."""
        return entries.runs(at(found, self.servers_key, SERVER), "mcp")

    def _drafted(self, draft: Draft) -> Settings:
        return draft.settings(self.servers_file(), comments=self.allows_comments)

    def installed(self, project: Path) -> Iterator[InstalledPart]:
        """The state of each part that this agent takes."""
        found = settings_in(self.servers_file(), Settings)
        if self.lists_server(found):
            command = entries.words(found[self.servers_key][SERVER])
            yield InstalledPart("MCP server", "ok", command=command, is_server=True)
        else:
            yield not_installed("MCP server")

    def trial_variables(self, folder: Path) -> dict[str, str]:
        """The environment in which a trial in this empty folder sees none of the person's settings."""
        return {}

    # Who is calling, and what it may read.

    def caller_of_event(self, event: HookEvent, agent: str) -> Caller:
        return Caller(agent=agent, session=event.session, transcript=event.transcript, cwd=event.cwd)

    def ticket_of_request(self, meta: dict[str, Any], arguments: dict[str, Any]) -> str:
        """The `call_id` under which the hook announced an MCP request. It is taken out of `arguments`."""
        return ""

    def session_of_request(self, meta: dict[str, Any]) -> str:
        """The session's id, for an agent that sends it with each MCP request."""
        return ""

    def transcript_of(self, session: str) -> Path | None:
        """Where the session with this id is recorded."""
        return None

    def read_rules(self, folder: Path, cwd: Path, caller: Caller | None) -> ReadRules:
        """The agent's rules for a project. `caller` is given if it is this agent that calls.

        These are its plain deny rules and ignore files, which `index` obeys even after the person has
        approved the call. The list need not be whole. A rule that could be read two ways gets the wider
        reading. Raises `CtxtopError` if a settings file cannot be parsed.
        """
        return ReadRules()

    # The hook.

    def search_route(self, event: HookEvent, folder: Path) -> SearchRoute | None:
        """How the model that the event is about can search. None if it cannot."""
        return None

    def may_replace(self, event: HookEvent, folder: Path) -> bool:
        """False if replacing this result could undo what another hook does to it."""
        return True

    def vet_own_call(self, event: HookEvent, folder: Path) -> str:
        """The answer to a call that bears the name of one of ctxtop's tools. It never approves the call."""
        return ""


def remove_hooks(draft: Draft, path: Path, *arguments: str) -> None:
    """Take `ctxtop ARGUMENTS` off every event in a settings file."""
    found = draft.settings(path)
    if entries.has_hook(found, *arguments):
        earlier = draft.earlier(path, lambda old: entries.has_hook(old, *arguments))
        entries.remove_hooks(found, earlier, *arguments)


def not_installed(name: str) -> InstalledPart:
    return InstalledPart(name, "absent", "not installed", entries.RUN_INSTALL)


# The paths in an agent's permission rules and ignore files, and those that a command names.

_QUOTED = re.compile(r"""'([^']+)'|"([^"]+)\"""")
_WORD = re.compile(r"""[^\s'"`;|&<>()=,]+""")
_MOST_MATCHES = 1000
_MOST_FOLDERS = 3


@functools.cache
def working_folders(folder: Path, cwd: Path) -> tuple[Path, ...]:
    """The folders of a project in which a session may have started, on its way down to `cwd`."""
    project = folder.resolve()
    inside = (parent for parent in cwd.parents if parent.is_relative_to(folder) or parent == project)
    return tuple(dict.fromkeys((folder, project, cwd, *inside)))


def path_rule(path: str, origin: str, working: tuple[Path, ...], anchor: Path | None = None) -> PathRule:
    """A rule for a path or glob. `//x` is absolute, `~/x` is in the home folder, and `x` is in `working`.

    `/x` is absolute in some agents and starts from the settings file's folder, `anchor`, in others. People
    often mean the one that their agent does not, so it counts as both, and as starting from `working`.
    """
    top = Path(working[0].anchor)
    path = re.sub("(?<=[^/])/+", "/", path)
    if drive := re.match(r"(?://([a-z])/|([a-z]):[/\\])", path, re.IGNORECASE) if top.drive else None:
        roots = [Path(f"{drive[1] or drive[2]}:/")]
        rest = path[drive.end() :].replace("\\", "/")
    elif path.startswith("//"):
        roots = [top]
        rest = path.lstrip("/")
    elif path.startswith("~/"):
        roots = [Path.home()]
        rest = path[2:]
    elif path.startswith("/"):
        roots = [anchor or top, top, *working]
        rest = path[1:]
    elif path.startswith("../"):
        roots = list(working)
        rest = path
    else:
        path = path.removeprefix("./")
        pattern = "**" if path in ("", ".") else path
        if re.fullmatch(r"[^/!]+/\*\*", path):
            pattern = f"**/{path}"
        return PathRule(_spellings(list(working)), pattern, origin)
    # Plain leading folders join the root, so that a link among them is followed too.
    while (head := re.match(r"([^/*?\[\\]+)/(?=.)", rest)) is not None:
        roots = [Path(os.path.normpath(root / head[1])) for root in roots]
        rest = rest[head.end() :]
    return PathRule(_spellings(roots), f"/{rest or '**'}", origin)


def ignore_file_rules(name: str, working: tuple[Path, ...]) -> Iterator[PathRule]:
    """The lines of an agent's ignore file. An exception (`!`) only allows more, so it is left out."""
    for folder in working:
        for line in (read_bytes(folder / name) or b"").decode("utf-8-sig", "replace").splitlines():
            if line.strip() and not line.startswith(("#", "!")):
                yield PathRule((folder,), line, f"listed in {name}")


def named_files(text: str, cwd: Path) -> Iterator[str]:
    """The files that a path, a command line or a tool's arguments may name, with patterns expanded."""
    if os.path.isabs(text) and os.path.isfile(text):
        words = [text]
    else:
        # Quotes may hold one name with spaces, or a whole command, as after `sh -c`.
        words = [*_WORD.findall(text), *(single or double for single, double in _QUOTED.findall(text))]
    folders = [str(cwd)]
    for word in dict.fromkeys(words):
        for folder in list(folders):
            path = os.path.join(folder, os.path.expanduser(word))
            if "\0" in path:
                continue
            if os.path.isdir(path) and len(folders) < _MOST_FOLDERS:
                folders.append(path)  # The command may change into it.
            if os.path.lexists(path) or word.startswith(".") or "/" in word:
                yield path
            if glob.has_magic(word):
                yield from islice(glob.iglob(path), _MOST_MATCHES)


def _spellings(roots: list[Path]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys((*roots, *(root.resolve() for root in roots))))
