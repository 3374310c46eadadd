"""The entries that start ctxtop from an agent's settings: writing them, and recognising them again."""

import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings, at, listed

RUN_INSTALL = "Run `ctxtop install`."

# How long an agent waits for a ctxtop that hangs. Storing a result of 10 MB takes about a second.
TOOL_SECONDS = 5
# So does reading a transcript of 100 MB, and the first brief may need four more to compile the masking rules.
COMPACTION_SECONDS = 10
_SECONDS_OF_OLD_RELEASES = 60
_IS_WINDOWS = sys.platform == "win32"
_OTHER_NOTATIONS = ("args", "commandWindows")
# Without -P, a project's own json.py would be imported in place of Python's.
_AS_MODULE = ["-P", "-m", "ctxtop"]
# A word of a shell's line that starts no other command, redirects nothing and opens no comment.
_PLAIN_WORD = r"""(?!\#)(?:'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*"|\\.|[^\s'"\\`|&;<>()])++"""
_ONE_COMMAND = re.compile(rf"\s*{_PLAIN_WORD}(?:[ \t]+{_PLAIN_WORD})*\s*")


def own_command(*arguments: str) -> list[str]:
    """This installation by its full path, since an agent's PATH may differ from the shell's."""
    script = Path(sysconfig.get_path("scripts"), "ctxtop.exe" if _IS_WINDOWS else "ctxtop")
    start = [script.as_posix()] if os.access(script, os.X_OK) else _own_module()
    return [*start, *arguments]


def _own_module() -> list[str]:
    return [Path(sys.executable).as_posix(), *_AS_MODULE]


def shell_line(command: list[str]) -> str:
    """A command for whichever shell an agent picks. On Windows that may be Git Bash, PowerShell or cmd."""
    if not _IS_WINDOWS:
        return shlex.join(command)
    # PowerShell takes a line that starts with a quote for a string, so only the folders are quoted.
    program, *arguments = command
    return " ".join(["/".join(map(_quoted_on_windows, program.split("/"))), *arguments])


def _quoted_on_windows(name: str) -> str:
    if re.fullmatch(r"[\w.:~+-]*", name):
        return name
    # cmd knows only double quotes, in which the other two expand these characters.
    return f"'{name}'" if re.search(r"[$`]", name) else f'"{name}"'


def shell_entry(*arguments: str) -> Settings:
    """A hook or status line that runs this installation."""
    return {"type": "command", "command": shell_line(own_command(*arguments))}


def entry_with_args(*arguments: str) -> Settings:
    """A hook for Claude Code. With `args` it needs no shell, but its older releases do not know that key."""
    command = own_command(*arguments)
    if _IS_WINDOWS and shlex.quote(command[0]) != command[0]:
        return {"type": "command", "command": command[0], "args": command[1:]}
    return shell_entry(*arguments)


def entry_with_windows_line(*arguments: str) -> Settings:
    """A hook for Codex, which may run it under cmd, where a forward slash can start an option."""
    entry = shell_entry(*arguments)
    if _IS_WINDOWS:
        entry["commandWindows"] = entry["command"].replace("/", "\\")
    return entry


def words(entry: Any) -> tuple[str, ...]:
    """The command line of a hook, status line or server, in any agent's notation.

    Empty if it has none, or if it is a shell's line that does more than run one command.
    """
    entry = at(entry, "transport") or entry
    line = at(entry, "command")
    arguments = at(entry, "args")
    if isinstance(line, list):
        return tuple(map(str, line))
    if not isinstance(line, str):
        return ()
    if isinstance(arguments, list):
        return (line, *map(str, arguments))
    return tuple(shlex.split(line)) if _ONE_COMMAND.fullmatch(line) else ()


def runs(entry: Any, *arguments: str, more: bool = False) -> bool:
    """Whether an entry does nothing but run `ctxtop ARGUMENTS`, from wherever. `more` allows options."""
    program, *rest = words(entry) or [""]
    if rest[: len(_AS_MODULE)] == _AS_MODULE:
        rest = rest[len(_AS_MODULE) :]
    elif PureWindowsPath(program).name not in ("ctxtop", "ctxtop.exe"):  # It splits at both kinds of slash.
        return False
    return tuple(rest[: len(arguments)] if more else rest) == arguments


def is_this_installation(entry: Any) -> bool:
    """Whether an entry starts this ctxtop or the one on PATH, and not some other file of that name."""
    line = list(words(entry))
    own = own_command()
    return line[:1] == ["ctxtop"] or line[: len(own)] == own or line[:4] == _own_module()


def repointed_line(line: str, subcommand: str) -> str:
    """A shell's line with this installation as its program. The options stay as they were typed."""
    start = next(word for word in re.finditer(_PLAIN_WORD, line) if shlex.split(word[0]) == [subcommand])
    return shell_line(own_command(subcommand)) + line[start.end() :]


def repointed(server: Settings, command: list[str]) -> Settings:
    """A server's entry with another command line, and all else as it was."""
    if isinstance(server.get("transport"), dict):
        return server | {"transport": repointed(server["transport"], command)}
    if isinstance(server["command"], list):
        return server | {"command": command}
    return server | {"command": command[0], "args": command[1:]}


# Claude Code and Codex list hooks alike: {"hooks": {EVENT: [{"matcher": ..., "hooks": [ENTRY]}]}}.


def hook_groups(found: Settings, event: str) -> Iterator[tuple[Any, Any]]:
    """Each hook for an event, after the group that holds it."""
    return ((group, hook) for group in listed(found, "hooks", event) for hook in listed(group, "hooks"))


def hooks_running(found: Settings, event: str, *arguments: str) -> list[Any]:
    """The hooks for an event that run `ctxtop ARGUMENTS`."""
    return [hook for _, hook in hook_groups(found, event) if runs(hook, *arguments)]


def has_hook(found: Settings, *arguments: str) -> bool:
    events = found.get("hooks")
    return isinstance(events, dict) and any(hooks_running(found, event, *arguments) for event in events)


def add_hook(found: Settings, path: Path, event: str, matcher: str, start: Settings, seconds: int) -> None:
    """Add `start`, an entry that runs ctxtop, to an event. One that is there keeps the person's settings."""
    arguments = words(start)[len(own_command()) :]
    groups = container(container(found, "hooks", {}, path), event, [], path)
    ours = [(group, hook) for group, hook in hook_groups(found, event) if runs(hook, *arguments)]
    kept = {key: value for _, hook in ours for key, value in hook.items() if key not in _OTHER_NOTATIONS}
    if kept.get("timeout") == _SECONDS_OF_OLD_RELEASES:
        del kept["timeout"]
    entry = start | {"timeout": seconds} | kept | start
    if len(ours) == 1 and len(ours[0][0]["hooks"]) == 1:
        ours[0][0].update(matcher=matcher, hooks=[entry])
    elif len(ours) == 1 and ours[0][0].get("matcher") == matcher:  # The person's hooks have joined its group.
        group, old_entry = ours[0]
        group["hooks"] = [entry if hook is old_entry else hook for hook in group["hooks"]]
    else:
        groups[:] = [*_without(groups, arguments), {"matcher": matcher, "hooks": [entry]}]


def remove_hooks(found: Settings, earlier: Settings, *arguments: str) -> None:
    """Take `ctxtop ARGUMENTS` off every event. `earlier` is the file as it was before the install."""
    for event in list(found["hooks"]):
        if hooks_running(found, event, *arguments):
            found["hooks"][event] = list(_without(found["hooks"][event], arguments))
            prune(found["hooks"], event, earlier.get("hooks"))
    prune(found, "hooks", earlier)


def _without(groups: list[Any], arguments: tuple[str, ...]) -> Iterator[Any]:
    for group in groups:
        others = [hook for hook in listed(group, "hooks") if not runs(hook, *arguments)]
        if len(others) == len(listed(group, "hooks")):
            yield group
        elif others:
            yield {**group, "hooks": others}


def container(parent: Settings, key: str, empty: Any, path: Path) -> Any:
    """The list or object under a key, which is added if it is missing."""
    if not isinstance(parent.setdefault(key, empty), type(empty)):
        raise CtxtopError(f"In {path}, {key} is not {'a list' if empty == [] else 'an object'}.")
    return parent[key]


def prune(parent: Settings, key: str, earlier: Any) -> None:
    """Remove an emptied container, unless it was there before the install."""
    if not parent[key] and at(earlier, key) is None:
        del parent[key]
