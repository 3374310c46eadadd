"""Where a session is, and what is known of it before it is read."""

from pathlib import Path

from msgspec import Struct

from ctxtop.core.base.text import folder_name


class Location(Struct, frozen=True):
    """A session on disk. `thread` picks one out of a file that holds several."""

    path: Path
    thread: str = ""

    def __str__(self) -> str:
        return f"{self.path}#{self.thread}" if self.thread else str(self.path)


class Listing(Struct):
    """What a session list shows, read from the two ends of a file."""

    id: str
    agent: str
    location: Location
    modified: float
    cwd: str = ""
    title: str = ""
    model: str = ""
    prompt_tokens: int = 0
    is_subagent: bool = False
    other_cwds: tuple[str, ...] = ()
    """Folders that it worked in before `cwd`."""
    parent_id: str = ""
    is_scripted: bool = False
    """A script ran the agent, as with `claude -p` or `codex exec`, and no person has taken it up."""
    lacks_usage: bool = False
    """The last call has no usage on record. Until that call's size is estimated, `prompt_tokens` is that of
    an earlier call, or 0."""

    def move_to(self, folder: str) -> None:
        """Note a folder that the session worked in later. One below `cwd` does not rename its project."""
        if not folder or folder == self.cwd:
            return
        if not self.cwd:
            self.cwd = folder
        elif folder.startswith((f"{self.cwd}/", f"{self.cwd}\\")):
            self.other_cwds += (folder,)
        else:
            self.other_cwds += (self.cwd,)
            self.cwd = folder

    @property
    def project_name(self) -> str:
        return folder_name(self.cwd)


class SubAgent(Struct, frozen=True):
    location: Location
    title: str
