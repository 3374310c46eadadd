"""What an agent may be shown: what the person shared, and what its own session indexed or produced.

ctxtop cannot know every rule of every agent, so the rules never open a source to an agent. Those that it
can read only close more: they stop `index`, and take back a session's own text if they come later.
"""

import functools
import math
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from ctxtop.core.agents.hooks.events import DEFAULT_AGENT
from ctxtop.core.agents.install.integration import Caller, PathRule, named_files
from ctxtop.core.agents.registry import agents, integration_of
from ctxtop.core.base.credential_files import is_credential_file
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import find_project
from ctxtop.core.search.store.ignore import is_private
from ctxtop.core.search.store.sessions import agent_stores
from ctxtop.core.search.store.store import Store
from ctxtop.core.search.store.survey import survey_files

_TRAILING_SPACES = re.compile(r"(?<!\\) +$")
# dulwich would take a set such as `[äö]` byte by byte, so it is made to cover any character.
_WIDE_SET = re.compile(r"(?<!\\)\[[^]]*[^\0-\x7f][^]]*\]")


class Access:
    """One caller's rules as they stand now. Claude Code's settings files count for every caller."""

    def __init__(self, project: Path, caller: Caller, worked_in: Sequence[Path] = ()) -> None:
        """The rules of the folders that the session has `worked_in` hold wherever its shell has gone."""
        self.project = project
        self.caller = caller
        self.fault = ""
        """What is wrong with the caller's settings, if they cannot be parsed."""
        self._cwd = Path(caller.cwd or project)
        self._only_in: list[Path] = []
        forbidden: list[PathRule] = []
        places = [(project, self._cwd), *((find_project(start=folder), folder) for folder in worked_in)]
        names = (DEFAULT_AGENT, caller.agent or DEFAULT_AGENT)
        for name, (root, cwd) in dict.fromkeys(product(names, places)):
            is_caller = name == caller.agent
            try:
                rules = integration_of(name).read_rules(root, cwd, caller if is_caller else None)
            except (CtxtopError, OSError) as error:
                if is_caller or not caller.agent:
                    self.fault = str(error).rstrip(".")
            else:
                forbidden += rules.forbidden
                self._only_in += rules.only_in
        self._forbids = _judge(tuple(forbidden))

    def stores(self, *, refresh: bool = True) -> list[Store]:
        """The project's store and the caller's own, without what the caller may not see.

        An agent is not shown text that has left its file, so to read from them, `refresh` them first.
        """
        stores = agent_stores(self.project, self.caller.session or None, self.may_read, self.may_recall)
        if refresh:
            _refresh(stores[0])
        return stores

    def may_read(self, path: str) -> bool:
        """Whether the caller's rules allow the file at this real path."""
        if self.fault or not self.caller.reads_files:
            return False
        return not (self._forbids(path) or self._is_outside(path) or self.is_of_a_session(path))

    def _is_outside(self, path: str) -> bool:
        return bool(self._only_in) and not any(map(Path(path).is_relative_to, self._only_in))

    def is_of_a_session(self, path: str) -> bool:
        """Whether a real path is among the agents' transcripts and saved outputs, which are not shared."""
        return path.startswith(self._session_folders)

    @functools.cached_property
    def _session_folders(self) -> tuple[str, ...]:
        """Less any that holds the project, as OpenCode's does its worktrees."""
        folders = (folder.resolve() for agent in agents() for folder in agent.folders())
        others = (folder for folder in folders if not self.project.is_relative_to(folder))
        return tuple(os.path.join(folder, "") for folder in others)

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

    def refusal(self, path: str | Path) -> str | None:
        """Why ctxtop must not open a file for the caller, even though the person has approved the call."""
        if self._is_outside(os.path.realpath(path)):
            return "outside the folders that the session may read"
        return self.fault or self.ban(path)


def _refresh(store: Store) -> None:
    """Stores the changes to the files that an agent was given, and the new files of shared folders."""
    assert store.agent
    # In this view the changed files are not hidden, and no rule keeps a shared folder's file out.
    view = store.agent._replace(may_read=lambda path: True, trusts_since=-math.inf)
    unchecked = replace(store, agent=view)
    with unchecked.reading() as db:
        survey = survey_files(unchecked, db)
    if survey.needs_writing:
        from ctxtop.core.search.store.refresh import bring_up_to_date  # Most calls store nothing.

        bring_up_to_date(unchecked, survey)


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
