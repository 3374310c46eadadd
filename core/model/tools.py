"""Tool calls in terms that are the same for every agent: what kind each is, what it touches, how it ended."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ctxtop.core.model.shell import FileRead, join_path, parse_command


class ToolKind(StrEnum):
    SHELL = "shell"
    READ = "read"
    EDIT = "edit"
    SEARCH = "search"
    WEB = "web"
    TODO = "todo"
    SUBAGENT = "subagent"
    SKILL = "skill"
    QUESTION = "question"
    """It waits for the person's answer."""
    MCP = "mcp"
    OTHER = "other"


class Todo(Struct, frozen=True, gc=False):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class ToolUse(Struct, frozen=True, gc=False):
    """What a tool call, its result and its definition have in common."""

    name: str
    server: str = ""
    """The MCP server, if the tool has one."""
    subject: str = ""
    """The start of the file, command, query or skill that a person would name the call by."""
    id: str = ""
    kind: ToolKind = ToolKind.OTHER
    command: str = ""
    """The whole shell command. For a call that polls a running command, that command."""
    folder: str = ""
    """Where relative paths start."""
    paths: tuple[str, ...] = ()
    """The files that a read or an edit names, as it gives them."""
    lines: str = ""
    """Which part of `paths` a read asks for, when not all."""
    todos: tuple[Todo, ...] | None = None
    """The whole to-do list as this call leaves it, if it changes it."""
    inner: "tuple[ToolUse, ...]" = ()
    """The calls that a script made, where one call ran several."""
    via: str = ""
    """The tool that the model really called, where this one was called from a script."""
    polls: bool = False
    """It only waits for something that was started earlier, or collects its output."""

    @property
    def short_name(self) -> str:
        """The name without its server's."""
        if not self.server:
            return self.name
        return self.name.partition(self.server)[2].lstrip("_-./") or self.name

    @property
    def program(self) -> str:
        """A shell command's program and subcommand, such as `git diff`. Empty for other tools."""
        return parse_command(self.command).name if self.command else ""

    @property
    def files_read(self) -> tuple[FileRead, ...]:
        """The files whose text the result holds, by full path with `/` between folders."""
        if self.inner:
            return tuple(read for use in self.inner for read in use.files_read)
        if self.command:
            reads = parse_command(self.command).reads
            return tuple(FileRead(join_path(self.folder, read.path), read.part) for read in reads)
        if self.kind is ToolKind.READ:
            return tuple(FileRead(join_path(self.folder, path), self.lines) for path in self.paths)
        return ()

    @property
    def files_written(self) -> tuple[str, ...]:
        if self.inner:
            return tuple(path for use in self.inner for path in use.files_written)
        paths = self.paths if self.kind is ToolKind.EDIT else ()
        if self.command:
            paths = parse_command(self.command).writes
        return tuple(join_path(self.folder, path) for path in paths)

    @property
    def reads(self) -> bool:
        """All of the result is in `files_read`."""
        if self.inner:
            return all(use.reads for use in self.inner)
        return parse_command(self.command).only_reads if self.command else bool(self.files_read)

    @property
    def writes(self) -> bool:
        """It is an edit. A shell command that also writes a file is not one."""
        return self.kind is ToolKind.EDIT

    @property
    def file(self) -> str:
        """The first file that a read or an edit is of."""
        if self.reads:
            return self.files_read[0].path
        return join_path(self.folder, self.paths[0]) if self.paths else ""

    @property
    def part(self) -> str:
        """Which part of `file` was read, when not all of it."""
        return self.files_read[0].part if self.reads else ""


UNKNOWN_TOOL = ToolUse("Unknown tool")


class Outcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    REFUSED = "refused"
    """The person or a permission rule stopped it, or it was cancelled. It did not run."""
    HOOK = "hook"
    """A hook answered in the tool's place."""


class OutputCut(Struct, frozen=True):
    """The agent shortened a tool's output before it sent it."""

    saved_at: Path | None = None
    """The file that holds all of it, where the agent names one."""
