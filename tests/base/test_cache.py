import json
import os
import random
import sqlite3
import time
from contextlib import closing

import pytest

from ctxtop.core.agents.claude_code import limits as recent_sessions
from ctxtop.core.agents.settings.stated_windows import record_window
from ctxtop.core.analysis.many_sessions import Analysis, analyse_each
from ctxtop.core.base import cache
from ctxtop.core.base.cache import Cache, Entry, cache_path
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.paths import data_home
from ctxtop.core.model.listing import Location
from ctxtop.core.session import session as session_module
from ctxtop.core.session.limits import limits_now
from ctxtop.core.session.overrides import load_overrides
from tests.advice.sessions import Cached, read
from tests.builders import Codex, Pi, definition, prose


class Claude(Cached):
    """A release whose window depends on the person's plan, so that other sessions are looked at."""

    def add(self, kind, **fields):
        return super().add(kind, version="2.1.100", **fields)


FOLDERS = {
    Claude: ".claude/projects/shop",
    Codex: ".codex/sessions/2026/09/01",
    Pi: ".pi/agent/sessions/shop",
}


class Machine:
    """A home folder with a session of each agent, and the things that can happen to it."""

    def __init__(self, home, project, monkeypatch, seed=0):
        self.home = home
        self.project = project
        self.monkeypatch = monkeypatch
        self.random = random.Random(seed)
        self.sessions = {}
        for kind in FOLDERS:
            self.start(kind)

    def start(self, kind=Claude, **options):
        session_id = f"{len(self.sessions):08x}-5b7d-7e2f-8a6b-1c2d3e4f5a6b"
        builder = kind(cwd=self.project, id=session_id, **options)
        if kind is Claude:
            builder.shape("Be brief.", [definition("Bash"), definition("mcp__tickets__list")])
        builder.user("Find the failed checkout.")
        for _ in range(16):
            builder.prompt += 8000
            builder.run("cat access.log", prose(300))
        name = f"rollout-2026-09-01T00-00-00-{session_id}" if kind is Codex else session_id
        path = builder.write(self.home / FOLDERS[kind] / f"{name}.jsonl")
        self.sessions[path] = builder
        return path

    def append(self, path=None, tokens=9000):
        path = path or self.random.choice(list(self.sessions))
        builder = self.sessions[path]
        written = len(builder.bytes())
        builder.prompt += tokens
        builder.run("git status", prose(self.random.randrange(20, 400)))
        with path.open("ab") as file:
            file.write(builder.bytes()[written:])

    def rewrite(self):
        """The hardest kind to notice: the file keeps its size, its inode and its time of writing."""
        path, builder = self.random.choice(list(self.sessions.items()))
        before = path.stat()
        last = builder.prompts[-1]
        builder.prompts[-1] = last ^ 1
        text = builder.bytes().decode().replace(f":{last}", f":{last ^ 1}")
        swaps = ("failed checkout", "broken checkout")
        text = text.replace(*swaps) if swaps[0] in text else text.replace(*reversed(swaps))
        builder.records = [json.loads(line) for line in text.splitlines()]
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def settings_files(self):
        """For each file that bears on an answer, a content that differs from the agents' defaults."""
        size = self.random.randrange(100_000, 130_000)
        price = self.random.randrange(6, 60)
        claude_settings = json.dumps({"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(size)}})
        return {
            self.home / ".claude/settings.json": claude_settings,
            self.project / ".claude/settings.local.json": claude_settings,
            self.home / ".claude.json": json.dumps({"autoCompactEnabled": False}),
            self.home / ".codex/config.toml": f"model_auto_compact_token_limit = {size}",
            self.home / ".pi/agent/settings.json": json.dumps({"compaction": {"reserveTokens": size}}),
            data_home() / "models.toml": f'["*"]\ninput = {price}\noutput = {price * 5}',
        }

    def change_a_setting(self):
        path, text = self.random.choice(list(self.settings_files().items()))
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and self.random.random() < 0.5:
            path.unlink()
        else:
            path.write_text(text)

    def change_a_variable(self):
        name, value = self.random.choice([("CTXTOP_WINDOW", "300k"), ("DISABLE_AUTO_COMPACT", "1")])
        self.monkeypatch.setenv(name, "" if os.environ.get(name) else value)

    def state_a_window(self):
        path, builder = self.random.choice(list(self.sessions.items()))
        record_window(str(path), builder.model, self.random.choice([200_000, 1_000_000]))

    def damage_the_cache(self):
        data = bytearray(cache_path().read_bytes() if cache_path().exists() else b"?")
        match self.random.choice(["cut", "flip", "delete"]):
            case "cut":
                cache_path().write_bytes(data[: self.random.randrange(len(data) + 1)])
            case "flip":
                for place in self.random.sample(range(len(data)), len(data) // 500):
                    data[place] ^= 1 << self.random.randrange(8)
                cache_path().write_bytes(data)
            case "delete":
                cache_path().unlink(missing_ok=True)


@pytest.fixture
def machine(home, project, monkeypatch):
    return Machine(home, project, monkeypatch)


@pytest.fixture
def loads(monkeypatch):
    """The path of each session that an analysis has read."""
    paths = []
    load = session_module.load_session
    monkeypatch.setattr(session_module, "load_session", lambda at: paths.append(at.path) or load(at))
    return paths


def limits_of(session):
    limits = limits_now(session, load_overrides())
    return limits.window_tokens, limits.compacts_at_tokens


def cached_limits(machine):
    """An analysis that shows every change of a setting, of which `whatif` shows only some."""
    analysis = Analysis("limits", "Reading", limits_of, tuple[int | None, int | None], load_overrides())
    return list(analyse_each(analysis, [Location(path) for path in machine.sessions], Job()))


def answers(ctxtop, machine):
    commands = [("sessions", "--all"), ("whatif", "--all"), ("tools", "--all")]
    commands += [("status", path) for path in machine.sessions]
    results = {command: ctxtop(*command, "--json") for command in commands}
    assert [result.err for result in results.values() if result.code] == []
    return {command: result.json for command, result in results.items()} | {"limits": cached_limits(machine)}


def uncached_answers(ctxtop, machine):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cache, "get_many", lambda *_: {})
        patch.setattr(Cache, "put_many", lambda *_: None)
        return answers(ctxtop, machine)


@pytest.mark.parametrize("seed", range(6))
def test_cached_and_uncached_answers_agree_whatever_happens(ctxtop, home, project, monkeypatch, seed):
    machine = Machine(home, project, monkeypatch, seed)
    events = [machine.append, machine.rewrite, machine.damage_the_cache] * 2
    events += [machine.change_a_setting] * 6 + [machine.change_a_variable, machine.state_a_window]
    machine.random.shuffle(events)
    answers(ctxtop, machine)
    for event in events:
        event()
        assert answers(ctxtop, machine) == uncached_answers(ctxtop, machine), event.__name__


def test_each_settings_file_changes_the_answers_at_once(ctxtop, machine):
    usual = answers(ctxtop, machine)
    for path, text in machine.settings_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        assert answers(ctxtop, machine) == uncached_answers(ctxtop, machine) != usual, path
        path.unlink()
        assert answers(ctxtop, machine) == usual, path


def test_a_window_that_the_agent_states_changes_the_answers_at_once(ctxtop, machine):
    usual = answers(ctxtop, machine)
    record_window(str(next(iter(machine.sessions))), Claude.model, 200_000)
    assert answers(ctxtop, machine) == uncached_answers(ctxtop, machine) != usual


@pytest.mark.parametrize("command", ["whatif", "tools"])
def test_only_the_session_that_changed_is_read_again(ctxtop, machine, loads, command):
    ctxtop(command, "--all")
    assert sorted(loads) == sorted(machine.sessions)
    grown = loads[0]
    loads.clear()
    machine.append(grown)
    ctxtop(command, "--all")
    assert loads == [grown]


def test_other_options_get_another_answer(ctxtop, machine):
    usual = ctxtop("whatif", "--all", "--json").json
    assert ctxtop("whatif", "--all", "--compact-at", "90k", "--json").json != usual
    assert ctxtop("whatif", "--all", "--json").json == usual


def test_an_agent_at_work_does_not_outdate_its_other_sessions(ctxtop, machine, loads, monkeypatch):
    monkeypatch.setattr(recent_sessions, "_IN_MEMORY_SECONDS", 1e-6)
    monkeypatch.setattr(recent_sessions, "_CACHED_SECONDS", 1e-6)
    working = machine.start()
    ctxtop("whatif", "--all")
    loads.clear()
    machine.append(working)
    (machine.home / ".claude.json").write_text('{"numStartups": 2}')
    ctxtop("whatif", "--all")
    assert loads == [working]

    loads.clear()
    machine.append(working, tokens=100_000)  # This shows that the plan gives a larger window.
    ctxtop("whatif", "--all")
    assert set(loads) == {path for path in machine.sessions if path.parent == working.parent}


def test_it_holds_no_text_of_a_session_and_is_private(ctxtop, machine):
    for path, builder in machine.sessions.items():
        builder.user("/zanzibar the quokka")
        if isinstance(builder, Claude):
            builder.records.append({"type": "custom-title", "customTitle": "Marzipan"})
            read(builder, "walrus.py", 50)
        builder.run("grep narwhal", "An ocelot.", text="A pangolin.")
        builder.write(path)
    answers(ctxtop, machine)
    ctxtop("top", "--json")
    content = cache_path().read_bytes().lower()
    words = b"checkout zanzibar quokka marzipan walrus narwhal ocelot pangolin access.log refund brief"
    assert [word for word in words.split() if word in content] == []
    assert list(data_home().iterdir()) == [cache_path()]
    assert (cache_path().stat().st_mode & 0o77, data_home().stat().st_mode & 0o77) == (0, 0)


def test_answers_are_the_same_where_the_cache_cannot_be_made(ctxtop, machine):
    expected = answers(ctxtop, machine)
    cache_path().unlink()
    cache_path().mkdir()
    assert answers(ctxtop, machine) == expected


@pytest.mark.parametrize("pragma", ["query_only = ON", "max_page_count = 6"], ids=["read-only", "full"])
def test_answers_are_the_same_where_the_cache_cannot_be_written(ctxtop, machine, monkeypatch, pragma):
    answers(ctxtop, machine)
    monkeypatch.setattr(cache, "_SCHEMA", f"PRAGMA {pragma}; {cache._SCHEMA}")
    Cache("kind").put("large", "", bytes(1 << 20))
    assert Cache("kind").get("large") is None
    machine.append()
    assert answers(ctxtop, machine) == uncached_answers(ctxtop, machine)


def test_a_locked_cache_is_waited_for_once_and_left_as_it_is(monkeypatch):
    Cache("kind").put("key", "", b"value")
    opened = []
    open_cache = cache._open
    monkeypatch.setattr(cache, "_open", lambda path: opened.append(path) or open_cache(path))
    with closing(sqlite3.connect(cache_path())) as other:
        other.execute("BEGIN EXCLUSIVE")
        waiting = Cache("kind")
        assert [waiting.get("key"), waiting.put("key", "", b"other"), waiting.get("key")] == [None] * 3
    assert len(opened) == 1
    assert Cache("kind").get("key") == b"value"


def test_it_may_be_deleted_while_in_use():
    in_use = Cache("kind")
    in_use.put("key", "", b"first")
    cache_path().unlink()
    in_use.put("key", "", b"lost")
    in_use.put("key", "", b"last")
    assert Cache("kind").get("key") == b"last"


def test_an_entry_of_another_version_is_a_miss(monkeypatch):
    Cache("kind").put("key", "", b"value")
    monkeypatch.setattr(cache, "_CODE_VERSION", 0)
    assert Cache("kind").get("key") is None


def test_it_stops_growing_once_old_entries_make_room(monkeypatch):
    start = time.time()
    sizes = []
    for week in range(20):
        monkeypatch.setattr(time, "time", lambda week=week: start + week * 7 * 86_400)
        Cache("kind").put_many(Entry(f"{week} {number}", "", bytes(5000)) for number in range(20))
        sizes.append(cache_path().stat().st_size)
    assert sizes[0] * 3 < sizes[-1] < sizes[5] * 1.1
