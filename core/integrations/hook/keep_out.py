"""Storing a large result for its session, and sending the model a short record in its place."""

import io
import os
import shlex
import shutil
import time
from hashlib import blake2b
from pathlib import Path

from ctxtop.core.agents.hooks.events import HookEvent, ToolOutput
from ctxtop.core.agents.install.entries import TOOL_SECONDS, own_command
from ctxtop.core.agents.install.integration import SearchRoute, named_files
from ctxtop.core.agents.registry import integration_of
from ctxtop.core.base.credential_files import holds_private_key, is_credential_file
from ctxtop.core.base.paths import find_project
from ctxtop.core.base.text import one_line
from ctxtop.core.integrations.access import Access
from ctxtop.core.integrations.hook.journal import JournalEntry, add_entry, journal_entries, project_of
from ctxtop.core.model.shell import parse_command
from ctxtop.core.model.tokens.families import shape_of
from ctxtop.core.search.index.replies import source_record
from ctxtop.core.search.store.ignore import is_private
from ctxtop.core.search.store.sessions import MAX_KEPT_BYTES, keep_text

_PATIENCE_SECONDS = TOOL_SECONDS - 1  # Giving up first spares the person the agent's notice of a timeout.
_COMPARED_CHARACTERS = 1000
_FILE_HEAD_LINES = 3
_OTHER_HEAD_CHARACTERS = 1500
# People wrote what these print, so an "error" in it is not the command's, and the end is the least wanted.
_PRINTS_PROSE = frozenset({"git log", "git show", "gh issue view", "gh pr view"})


def keep_out(agent: str, event: HookEvent, output: ToolOutput) -> str:
    """The answer that replaces the result. Nothing if the model should get it whole."""
    request = output.file or output.command or f"{output.tool} {output.arguments}"
    entry = JournalEntry(
        kind="kept_out",
        time=time.time(),
        shape=shape_of(_encoded(output.text[: output.sent_characters]).decode()),
        call_id=event.call_id,
        request=_digest(request),
        content=_digest(output.text.strip()),
    )
    files = list(named_files(request, Path(event.cwd)))
    if _is_asked_again(event, entry) or _is_own_output(output) or any(map(_is_private, files)):
        return ""
    integration = integration_of(agent)
    project = project_of(event)
    route = integration.search_route(event, project)
    if route is None or not integration.may_replace(event, project):
        return ""
    # A command line can hold credentials. The files that it names are what a rule can be about.
    origin = output.file or shlex.join([output.tool, *filter(os.path.isfile, files)])
    # ctxtop reads the rules more widely than the agent does, and could refuse to give this text back.
    if not Access(project, integration.caller_of_event(event, agent)).may_recall(origin):
        return ""
    data = _whole_text(output)
    if data is None or holds_private_key(data):
        return ""

    deadline = time.monotonic() + _PATIENCE_SECONDS
    source = keep_text(
        project,
        event.session,
        os.path.basename(output.file) or output.tool,
        data,
        origin=origin,
        saved_at="" if output.file else output.whole_in,
        cancelled=lambda: time.monotonic() > deadline,
    )
    add_entry(event, entry)
    again = "read it again" if output.file else "if that is safe, repeat the call"
    advice = f"Search it with {_how_to_search(route, project, event.cwd)}, or {again} to get it whole."
    return event.replacing("\n".join([source_record(source), _preview(output, data), advice]))


def _whole_text(output: ToolOutput) -> bytes | None:
    """The result with the part that the agent cut off. None if that is not to be had."""
    if not output.whole_in:
        return _encoded(output.text)
    with open(output.whole_in, "rb") as file:
        data = file.read(MAX_KEPT_BYTES + 1)
    # Only the file that the agent was let read may be stored, not one that has taken its place since.
    start = _encoded("".join(output.text[:_COMPARED_CHARACTERS].split()))
    is_same = not output.file or start in b"".join(data[: _COMPARED_CHARACTERS * 8].split())
    return data if is_same and len(data) <= MAX_KEPT_BYTES else None


def _how_to_search(route: SearchRoute, project: Path, cwd: str) -> str:
    program = "ctxtop" if shutil.which("ctxtop") else shlex.join(own_command())
    has_left = find_project(start=Path(cwd)) != project
    where = f" --project {shlex.quote(str(project))}" if has_left else ""
    return route.tool or f"`{program} search{where} WORDS`"


def _is_asked_again(event: HookEvent, new: JournalEntry) -> bool:
    return any(
        old.request == new.request or old.content == new.content
        for old in journal_entries(event.transcript or event.session)
    )


def _is_own_output(output: ToolOutput) -> bool:
    return any(name.startswith("ctxtop") for name in parse_command(output.command).names)


def _is_private(path: str) -> bool:
    return is_credential_file(path) or is_credential_file(os.path.realpath(path)) or is_private(path)


def _preview(output: ToolOutput, data: bytes) -> str:
    """A command's failures and its end; of anything else, enough of the start to show what it is."""
    if output.command and not _is_read_from_the_top(output.command):
        from ctxtop.core.analysis.failures.summary import summarise

        return summarise(io.BytesIO(data))
    if output.file:
        head = output.text.split("\n", _FILE_HEAD_LINES)[:_FILE_HEAD_LINES]
        return "\n".join(["It starts:", *(one_line(line, 200) for line in head)])
    return f"It starts:\n{output.text[:_OTHER_HEAD_CHARACTERS]}…"


def _is_read_from_the_top(command: str) -> bool:
    names = parse_command(command).names
    return bool(names) and _PRINTS_PROSE.issuperset(names)


def _digest(text: str) -> str:
    return blake2b(_encoded(text), digest_size=8).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # JSON allows lone surrogates.
