"""Whether a session is a project's."""

import os
from pathlib import Path

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.setup import local_folder
from ctxtop.core.base.paths import find_project, main_worktree
from ctxtop.core.model.listing import Listing


class Project:
    """A folder, with the worktrees of the repository that it is. Remembers look-ups, so make one a job."""

    def __init__(self, root: Path, search_bytes: int = 0) -> None:
        """Up to `search_bytes` of sessions are searched for a visit that neither end of the file shows."""
        self.root = root
        self._search_bytes = search_bytes
        self._holds: dict[str, bool] = {}

    def owns(self, agent: Agent, listing: Listing) -> bool:
        """Whether the session has worked in the project."""
        if any(map(self.holds, (listing.cwd, *listing.other_cwds))):
            return True
        # Folder names drop punctuation, so two projects can share one. Trust it only if the project moved.
        if agent.is_filed_under(listing.location, self.root) and not os.path.isdir(listing.cwd):
            return True
        return self._search_bytes > 0 and self._was_visited(agent, listing)

    def holds(self, cwd: str) -> bool:
        """Whether a folder is in the project or one of its worktrees, and not in another repository."""
        if cwd not in self._holds:
            self._holds[cwd] = local_folder(cwd) is not None and self._contains(cwd)
        return self._holds[cwd]

    def _contains(self, cwd: str) -> bool:
        folder = Path(os.path.realpath(cwd))
        repository = find_project(start=folder)
        if main_worktree(repository) == self.root:
            return True
        is_nested = not self.root.is_relative_to(repository) and os.path.exists(repository / ".git")
        return folder.is_relative_to(self.root) and not is_nested

    def _was_visited(self, agent: Agent, listing: Listing) -> bool:
        try:
            self._search_bytes -= listing.location.path.stat().st_size
        except OSError:
            return False
        folders = agent.folders_visited(listing.location, str(self.root)) if self._search_bytes > 0 else ()
        return any(map(self.holds, folders))
