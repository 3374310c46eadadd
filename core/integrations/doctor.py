"""Runs every check. Nothing of the user's is changed: trials happen in a temporary folder."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec import Struct

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.hooks.events import DEFAULT_AGENT
from ctxtop.core.agents.install.integration import Health, HookTrial, InstalledPart, Integration
from ctxtop.core.agents.reading.reader import DAMAGED
from ctxtop.core.agents.registry import agents
from ctxtop.core.base.errors import CtxtopError, describe_bug, describe_os_error
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.base.json_values import at, listed
from ctxtop.core.base.mcp_client import running_server
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.text import ago, byte_size, one_line, plural
from ctxtop.core.model.tokens import counting
from ctxtop.core.model.tokens.counting import Basis, count_tokens
from ctxtop.core.search.context_mode.program import find_program
from ctxtop.core.search.context_mode.snapshot import Snapshot, read_store, unlink_risk
from ctxtop.core.search.context_mode.store import find_stores, is_oversized
from ctxtop.core.search.index.engine import Index
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.purge import carry_out, plan_for
from ctxtop.core.search.store.selection import select_all
from ctxtop.core.search.store.store import FILE_NAME, Store
from ctxtop.core.session.session import load_session

# The outcome of one check, as `doctor --json` lists it.


class Check(Struct):
    name: str
    status: Health
    detail: str
    remedy: str = ""


# Whether context-mode is installed, and the health of its stores for the project.

_EXPIRY_NOTICE = timedelta(days=3)


def program_and_stores(project: Path) -> Iterator[Check]:
    program = find_program()
    yield Check("context-mode", "ok" if program else "absent", program or "not installed")
    for store in find_stores(project):
        try:
            sources, problems = read_store(
                store.path, lambda snapshot: (len(snapshot.sources), dict(_problems(snapshot)))
            )
        except UnreadableStore as error:
            yield Check(store.name, "failed", f"{store.path}: It {error.problem}.", error.remedy)
            continue
        for problem, remedy in problems.items():
            yield Check(store.name, "warning", f"{store.path}: {problem}", remedy)
        if not problems:
            size = byte_size(store.path.stat().st_size)
            yield Check(store.name, "ok", f"{plural(sources, 'source')}, {size}, intact: {store.path}")


def _problems(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """Each with its remedy."""
    snapshot.check_pages()
    sources = snapshot.sized_sources()
    if large := [source.largest_chunk for source in sources if is_oversized(source)]:
        problem = f"Oversized chunks in {plural(len(large), 'source')}, up to {byte_size(max(large))}."
        yield problem, "Replies show little of them. Use `ctxtop index` for those files."
    soon = datetime.now(UTC) + _EXPIRY_NOTICE
    if expiring := sum(source.expires_at < soon for source in snapshot.sources.values()):
        yield (
            f"{plural(expiring, 'source')} expired, or will within 3 days.",
            "Index them again to keep them.",
        )
    if risk := unlink_risk(snapshot.path):
        problem = f"The next context-mode server to start will delete the store, because {risk}."
        yield problem, "Index anything into it to keep it."
    if snapshot.older_schema:
        problem = "It has an older schema, which records neither files nor sessions."
        yield problem, "Index its sources again with a current context-mode."


# The health of the project's index, and a trial of a new one.

PLANTED = "checkout_failed"


def write_trial_log(folder: Path) -> Path:
    """Large enough for the hook to keep out, with one line to find."""
    lines = [f'10.0.0.{number % 250} "GET /item/{number} HTTP/1.1" 200 {number * 7}' for number in range(700)]
    lines[350] = f"ERROR {PLANTED} payment_timeout order 88421"
    log = folder / "trial.log"
    log.write_text("\n".join(lines))
    return log


def round_trip() -> Iterator[Check]:
    with tempfile.TemporaryDirectory(prefix="ctxtop-") as folder:
        log = write_trial_log(Path(folder))
        store = Store(Path(folder, "store", FILE_NAME))
        index_paths(store, [log], label=log.name)
        if not any(PLANTED in hit.text for hit in Index([store]).search(PLANTED).hits):
            raise CtxtopError("A search missed a word that had just been indexed.")
        if store.get(log.name) != log.read_bytes():
            raise CtxtopError("The stored bytes differ from the file's.")
        if (
            not carry_out(plan_for(select_all([store]), [store])).verified
            or Index([store]).search(PLANTED).hits
        ):
            raise CtxtopError("A purge left some of the text behind.")
    yield Check("Round trip", "ok", "indexed a log, found its planted word, fetched it and purged it")


def data_folder() -> Iterator[Check]:
    home = data_home()
    nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield Check("Data folder", "ok", str(home))
    else:
        remedy = "Make it a folder that you may write to, or set CTXTOP_HOME to one."
        yield Check("Data folder", "failed", f"{nearest} cannot be written to", remedy)


def own_store(project: Path) -> Iterator[Check]:
    store = Store.of(project)
    if not os.path.exists(store.path):
        yield Check("Index", "absent", f"you have indexed nothing for {project}")
    elif problems := store.check():
        remedy = f"Save what `ctxtop get` still gives, delete {store.path.parent}, and index again."
        yield Check("Index", "failed", f"{store.path}: {'; '.join(problems[:3])}", remedy)
    else:
        size = byte_size(store.path.stat().st_size)
        yield Check("Index", "ok", f"{plural(len(store.sources()), 'source')}, {size}, intact: {store.path}")


# What each agent's settings start. The hook and the MCP server are checked by running them.

_REPOINT = "Run `ctxtop install` to point it at this installation."
_SECONDS = 30

TrialResults = dict[tuple[str, ...], str]
"""What each server's command has shown, so that one that several agents share is run once."""


def installed_parts(
    integration: Integration, prefix: str, project: Path, tried: TrialResults
) -> Iterator[Check]:
    for part in integration.installed(project):
        name = f"{prefix}{part.name}"
        if not part.command:
            yield Check(name, part.status, part.detail, part.remedy)
            continue
        command = (os.path.expanduser(os.path.expandvars(part.command[0])), *part.command[1:])
        try:
            shown = _try(part, command, integration, tried)
        except (CtxtopError, OSError, subprocess.TimeoutExpired) as error:
            yield Check(name, "failed", f"{shlex.join(command)}: {error}", _REPOINT)
        else:
            yield Check(name, "ok", ": ".join(filter(None, (shlex.join(command), shown))))


def _try(part: InstalledPart, command: tuple[str, ...], integration: Integration, tried: TrialResults) -> str:
    """What running the part showed. Raises `CtxtopError` if it does not work."""
    if not shutil.which(command[0]):
        raise CtxtopError("it cannot be run")
    with tempfile.TemporaryDirectory(prefix="ctxtop-") as name:
        folder = Path(name).resolve()
        (folder / ".git").mkdir()
        # A store and settings of the trial's own.
        environment = {
            **os.environ,
            "CTXTOP_HOME": str(folder / "data"),
            **integration.trial_variables(folder),
        }
        if part.trial:
            return _try_hook(command, part.trial(folder, write_trial_log(folder)), folder, environment)
        if part.is_server:
            # Options, such as --project, would lead out of the trial's folder.
            command = command[: command.index("mcp", 1) + 1]
            tried[command] = tried.get(command) or _try_server(command, folder, environment)
            return tried[command]
    return part.detail


def _try_hook(command: tuple[str, ...], trial: HookTrial, folder: Path, environment: dict[str, str]) -> str:
    done = subprocess.run(
        command,
        input=json.dumps({"cwd": str(folder), **trial.event}),
        cwd=folder,
        env=environment,
        capture_output=True,
        errors="replace",
        timeout=_SECONDS,
    )
    if done.returncode or trial.answer_has not in done.stdout:
        last = one_line("".join(done.stderr.strip().splitlines()[-1:]), 200)
        raise CtxtopError(f"it gave no answer (exit {done.returncode}). {last}".strip())
    return trial.proves


def _try_server(command: tuple[str, ...], folder: Path, environment: dict[str, str]) -> str:
    log = write_trial_log(folder)
    with running_server(command, _SECONDS, folder, environment) as client:
        client.ask("tools/call", {"name": "index", "arguments": {"path": log.name}})
        reply = client.ask("tools/call", {"name": "search", "arguments": {"query": "88421"}})
    found = "".join(str(at(part, "text") or "") for part in listed(reply, "content"))
    if PLANTED not in found:
        raise CtxtopError(one_line(found, 200))
    return "indexed a log and found its planted word"


# What ctxtop needs from Python: SQLite's features and the tokenizers.

_OTHER_PYTHON = "Use a Python with a fuller SQLite: uv tool install --managed-python --reinstall ctxtop"
_FEATURES = (
    ("FTS4", "fts4(text)", "ctxtop's index", True),
    ("FTS5", "fts5(text, tokenize='porter unicode61')", "context-mode's stores", False),
    ("trigrams", "fts5(text, tokenize='trigram')", "context-mode's stores", False),
)


def sqlite_features() -> Iterator[Check]:
    for feature, table, user, needed in _FEATURES:
        name = f"SQLite {feature}"
        try:
            with closing(sqlite3.connect(":memory:")) as db:
                db.execute(f"CREATE VIRTUAL TABLE trial USING {table}")
        except sqlite3.OperationalError:
            detail = f"SQLite {sqlite3.sqlite_version} lacks it, so {user} cannot be searched"
            yield Check(name, "failed" if needed else "warning", detail, _OTHER_PYTHON)
        else:
            yield Check(name, "ok", f"in SQLite {sqlite3.sqlite_version}, for {user}")


def tokenizers() -> Iterator[Check]:
    if counting.count("hello world") == 2:
        yield Check("GPT tokenizer", "ok", "o200k_base, from the shipped vocabulary")
    else:
        yield Check("GPT tokenizer", "failed", f"{counting.VOCABULARY} miscounts", "Reinstall ctxtop.")
    if count_tokens("hello world", "claude-opus-4-8").basis is Basis.COUNTED:
        yield Check("Claude tokenizer", "ok", "ctok")
    else:
        remedy = "For exact counts, install ctxtop on Python 3.12 or newer."
        yield Check("Claude tokenizer", "absent", "Claude's blocks are sized by usage and estimates", remedy)


# Each agent's store of sessions, and its newest transcript that can be read.

_TRIED = 5
_UPGRADE = "Check that you may read it. If the agent's format has changed, upgrade ctxtop."


def transcripts(agent: Agent) -> Iterator[Check]:
    folders = [folder for folder in agent.folders() if os.path.exists(folder)]
    if not folders:
        yield Check(agent.title, "absent", f"no {agent.folders()[0]}")
        return
    found = []
    try:
        for folder in folders:
            os.listdir(folder)
        for location in agent.locations():
            with suppress(FileNotFoundError):  # Deleted since it was listed.
                found.append((os.stat(location.path).st_mtime, location))
    except (CtxtopError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else error
        yield Check(agent.title, "failed", f"its sessions cannot be read: {cause}", _UPGRADE)
        return
    if not found:
        yield Check(agent.title, "absent", f"no sessions in {folders[0]}")
        return
    faults = []
    for modified, location in sorted(found, key=lambda pair: pair[0], reverse=True)[:_TRIED]:
        try:
            session = load_session(location)
        except (CtxtopError, OSError) as error:
            faults.append(str(error))
            continue
        calls = plural(len(session.ledger.entries), "call")
        detail = f"{plural(len(found), 'session')}; newest readable: {location} ({calls}, {ago(modified)})"
        detail = "; ".join([detail, *session.caveats(), *faults[:1]])
        if faults or DAMAGED in session.reader.skipped:
            yield Check(agent.title, "warning", detail, _UPGRADE)
        else:
            yield Check(agent.title, "ok", detail)
        return
    yield Check(agent.title, "failed", f"no recent transcript can be read: {faults[0]}", _UPGRADE)


# All checks together.

_REINSTALL = "Reinstall ctxtop. If that does not help, report it."
_PERMISSIONS = "Check the file that is named, and that you may read it."
_MAKE_ROOM = "Check that the temporary folder (TMPDIR) has room, then reinstall."
_INDEX_AGAIN = "Do as the message says, then index the sources again."


def examine(project: Path) -> Iterator[Check]:
    """Run each check in turn. One that breaks is reported as failed, and the rest still run."""
    readers = [agent for agent in agents() if agent.folders()]
    groups: list[tuple[str, Callable[[], Iterator[Check]], str]] = [
        ("SQLite", sqlite_features, _REINSTALL),
        ("Tokenizers", tokenizers, _REINSTALL),
        ("Round trip", round_trip, _MAKE_ROOM),
        *((agent.title, partial(transcripts, agent), _PERMISSIONS) for agent in readers),
        ("Data folder", data_folder, _PERMISSIONS),
        ("Index", partial(own_store, project), _INDEX_AGAIN),
        ("context-mode stores", partial(program_and_stores, project), _PERMISSIONS),
    ]
    tried: TrialResults = {}
    for agent in agents():
        integration = agent.integration()
        is_default = agent.name == DEFAULT_AGENT
        if integration and (is_default or integration.is_present()):
            prefix = "" if is_default else f"{agent.title} "
            parts = partial(installed_parts, integration, prefix, project, tried)
            groups.append((f"{agent.title} settings", parts, "Mend the file that is named."))
    for name, checks, remedy in groups:
        try:
            yield from checks()
        except (CtxtopError, OSError) as error:
            yield Check(name, "failed", str(error), remedy)
        except Exception as error:
            yield Check(name, "failed", describe_bug(error), _REINSTALL)
