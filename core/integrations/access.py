"""What an agent may be shown of the text that ctxtop holds: never more than its own rules allow."""

import functools
import glob
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

from ctxtop.core.agents.hook_events import DEFAULT_AGENT
from ctxtop.core.agents.integration import Caller, PathRule
from ctxtop.core.agents.registry import agents, integration_of
from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.search.store.ignore import is_private
from ctxtop.core.search.store.sessions import agent_stores
from ctxtop.core.search.store.store import Store

_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"`;|&<>()=,]+)""")
_MOST_MATCHES = 1000
_TRAILING_SPACES = re.compile(r"(?<!\\) +$")
# dulwich would take a set such as `[äö]` byte by byte, so it is made to cover any character.
_WIDE_SET = re.compile(r"(?<!\\)\[[^]]*[^\0-\x7f][^]]*\]")


class Access:
    """One caller's rules as they stand now. Claude Code's settings files count for every caller."""

    def __init__(
        self,
        project: Path,
        caller: Caller,
        is_approved: Callable[[str], bool],
        worked_in: Sequence[Path] = (),
    ) -> None:
        """`is_approved` tells whether the agent itself has let the caller at a file.

        The rules of the folders that the session has `worked_in` hold wherever its shell has gone.
        """
        self.project = project
        self.caller = caller
        self.unseen = ""
        """Why the caller may be under rules that ctxtop cannot read. It then gets only approved files."""
        self.fault = ""
        """What is wrong with the caller's settings, if they cannot be parsed."""
        self._cwd = Path(caller.cwd or project)
        self._is_approved = is_approved
        forbidden: list[PathRule] = []
        places = [(project, self._cwd), *((find_project(start=folder), folder) for folder in worked_in)]
        names = (DEFAULT_AGENT, caller.agent or DEFAULT_AGENT)
        for name, (root, cwd) in dict.fromkeys(product(names, places)):
            is_caller = name == caller.agent
            try:
                rules = integration_of(name).read_rules(root, cwd, caller if is_caller else None)
            except (CtxtopError, OSError) as error:
                if is_caller or not caller.agent:
                    self.unseen = self.fault = str(error).rstrip(".")
            else:
                forbidden += rules.forbidden
                self.unseen = self.unseen or rules.unseen
        self._forbids = _judge(tuple(forbidden))

    def stores(self) -> list[Store]:
        """The project's store and the caller's own, without what the caller may not see."""
        return agent_stores(self.project, self.caller.session or None, self.may_read, self.may_recall)

    def may_read(self, path: str) -> bool:
        """Whether the stored text of the file at this real path may be shown."""
        if self.fault or (self.unseen and not self._is_approved(path)):
            return False
        return self.caller.reads_files and not self._forbids(path) and not self.is_of_a_session(path)

    def is_of_a_session(self, path: str) -> bool:
        """Whether a real path is among the agents' transcripts and saved outputs, which are not shared."""
        return path.startswith(self._session_folders)

    @functools.cached_property
    def _session_folders(self) -> tuple[str, ...]:
        """Less any that holds the project, as OpenCode's does its worktrees."""
        folders = (folder.resolve() for agent in agents() for folder in agent.folders())
        return tuple(os.path.join(each, "") for each in folders if not self.project.is_relative_to(each))

    def may_recall(self, origin: str) -> bool:
        """Whether a result that the caller produced may be shown again. `origin` is its file or command.

        A session that is resumed under stricter rules still has its old id.
        """
        return not self.fault and not any(self.ban(path) for path in named_files(origin, self._cwd))

    def ban(self, path: str | Path) -> str | None:
        """What forbids a path, or the file that it links to."""
        for name in dict.fromkeys((os.path.abspath(path), os.path.realpath(path))):
            if reason := self._forbids(name):
                return reason
        return "listed in .ctxtopignore" if is_private(path) else None


@functools.lru_cache(maxsize=4)
def _judge(rules: tuple[PathRule, ...]) -> Callable[[str], str | None]:
    """Tells what forbids an absolute path. It remembers, since each search asks about every stored file."""
    checks = [
        (_folded(str(root)).rstrip("/") + "/", _matcher(_folded(rule.pattern)), rule.origin)
        for rule in rules
        for root in rule.roots
    ]

    @functools.cache
    def forbids(path: str) -> str | None:
        if is_credential_file(path):
            return "a credential file"
        name = _folded(path)
        for start, matches, origin in checks:
            if name.startswith(start) and matches(name[len(start) :]):
                return origin
        return None

    return forbids


def named_files(text: str, cwd: Path) -> Iterator[str]:
    """The files that a path, a command line or a tool's arguments may name, with patterns expanded."""
    words = [next(filter(None, found)) for found in _WORD.findall(text)]
    folders = [str(cwd)]
    for word in dict.fromkeys([text] if os.path.isabs(text) and os.path.isfile(text) else words):
        for folder in list(folders):
            path = os.path.join(folder, os.path.expanduser(word))
            if "\0" in path:
                continue
            if os.path.isdir(path) and len(folders) < 3:
                folders.append(path)  # The command may change into it.
            if os.path.lexists(path) or word.startswith(".") or "/" in word:
                yield path
            if glob.has_magic(word):
                yield from islice(glob.iglob(path), _MOST_MATCHES)


def _matcher(pattern: str) -> Callable[[str], bool]:
    """Tells whether a gitignore pattern covers a relative path, or a folder above it."""
    from dulwich.ignore import translate  # Slow to import, and most people have no rules.
    from dulwich.wildmatch import MalformedPattern

    pattern = _WIDE_SET.sub("?", _TRAILING_SPACES.sub("", pattern))
    try:
        if pattern.endswith("\\"):
            raise MalformedPattern(pattern)
        # As text, so that `?` is one character, as it is for the agents, and not one byte.
        translated = translate(pattern.encode(errors="surrogatepass"))
        expression = re.compile(translated.decode(errors="surrogatepass"))
    except MalformedPattern:
        return lambda path: True  # Nobody knows what it was meant to cover.

    def matches(path: str) -> bool:
        folders = (path[: slash.end()] for slash in re.finditer("/", path))
        return any(map(expression.match, (path, *folders)))

    return matches


def _folded(text: str) -> str:
    """Claude Code ignores letter case in rules, on every system."""
    return unicodedata.normalize("NFC", text).lower().replace(os.sep, "/")
