"""The agent that started this process, and its command line, whose options can hold permission rules."""

import functools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class CommandLine(NamedTuple):
    words: tuple[str, ...] = ()
    cwd: Path = Path()

    def has(self, option: str) -> bool:
        return any(word.partition("=")[0] == option for word in self.words)

    def values(self, *options: str, many: bool = False) -> list[str]:
        """The values given to an option. With `many`, it takes every word up to the next option."""
        found = []
        is_taking = False
        for word in self.words[1:]:
            name, equals, value = word.partition("=")
            if name in options:
                found += [value] if equals else []
                is_taking = many or not equals
            elif is_taking and not word.startswith("-"):
                found.append(word)
                is_taking = many
            else:
                is_taking = False
        return found


@functools.cache
def agent_command_line(program: str, pid: int = 0) -> CommandLine | None:
    """The command line of process `pid`, or else of the nearest ancestor whose name has `program` in it.

    None if there is no such process or its arguments cannot be read.
    """
    import psutil  # Slow to import, and most calls of the hook do not need it.

    try:
        for process in [psutil.Process(pid)] if pid else psutil.Process().parents():
            words = process.cmdline()
            is_script = bool(re.match(r"node|bun", os.path.basename(process.exe())))
            if is_script and len([word for word in words if word]) < 2:
                return None  # A script that sets its title overwrites its arguments.
            if pid or any(program in word.lower() for word in words[: 2 if is_script else 1]):
                return CommandLine(tuple(words), Path(process.cwd()))
    except psutil.Error:
        pass
    return None


@functools.cache
def is_ancestor(pid: int) -> bool:
    """Whether that process started this one, directly or through others."""
    import psutil

    return any(process.pid == pid for process in psutil.Process().parents())


def has_left_home(variable: str) -> bool:
    """Whether this process runs under another `HOME` than an ancestor from which it inherited a variable."""
    import psutil

    for process in psutil.Process().parents():
        with suppress(psutil.Error):
            theirs = process.environ()
            if theirs.get(variable) == os.environ[variable] and theirs.get("HOME") != os.environ.get("HOME"):
                return True
    return False


def launcher_id(variable: str) -> str:
    """Identifies the process that set a variable: the nearest ancestor that started without it."""
    import psutil

    for process in psutil.Process().parents():
        with suppress(psutil.Error):
            if variable not in process.environ():
                return f"{process.pid}-{process.create_time():.0f}"
    return "unknown"


def has_detached_job(variable: str, value: str, agent_pid: int) -> bool:
    """Whether a process that an agent's shell started, and marked with a variable, is still running."""
    import psutil

    agent_started = psutil.Process(agent_pid).create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() > agent_started and process.environ().get(variable) == value:
                return True
    return False
