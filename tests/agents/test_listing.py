"""A listing reads only parts of a file, and must still say what the loaded session says."""

import gzip
import json
import random

import pytest

from ctxtop.core.api.sessions import sessions
from ctxtop.core.model.listing import Location
from ctxtop.core.session.session import load_session
from tests.agents.test_copilot import Copilot
from tests.agents.test_gemini import Gemini
from tests.agents.test_qwen import Qwen
from tests.builders import Claude, Codex, Pi, prose

ROLLOUT = ".codex/sessions/2026/09/01/rollout-2026-09-01T10-00-00-a.jsonl"
EVENTS = ".copilot/session-state/c0p1-1/events.jsonl"
FORMATS = {
    "claude-code": (Claude, ".claude/projects/shop/s.jsonl"),
    "codex": (Codex, ROLLOUT),
    "codex with usage records": (lambda: Codex(usage_records=True), ROLLOUT),
    "pi": (Pi, ".pi/agent/sessions/shop/s.jsonl"),
    "gemini": (Gemini, ".gemini/tmp/shop/chats/session-1.jsonl"),
    "qwen": (Qwen, ".qwen/projects/shop/chats/s.jsonl"),
    "copilot": (Copilot, EVENTS),
    "copilot without usage": (lambda: Copilot(with_usage=False), EVENTS),
}
# Some fit many times into the tail that a listing tries first, and some exceed it.
OUTPUTS = [prose(words, words) for words in (5, 300, 4000, 15_000)]


def use_tool(log, output):
    if isinstance(log, Gemini):
        log.reply("Looking.", [output])
    elif isinstance(log, Qwen | Copilot):
        log.reply("Looking.", output)
    else:
        log.run("cat a.py", output)


def rename(log, name):
    match log:
        case Claude():
            log.records.append({"type": "custom-title", "customTitle": name, "sessionId": log.id})
        case Codex():
            log.add("event_msg", type="thread_name_updated", thread_name=name)
        case Pi():
            log.add("session_info", name=name)
        case Gemini():
            log.records.append({"$set": {"summary": name}})
        case Qwen():
            log.event("custom_title", customTitle=name)


def played(log, chance):
    log.user(chance.choice(["Find the bug.", "Two\nlines,  spaced", prose(6000)]))
    for number in range(chance.randrange(25)):
        match chance.choices(["tool", "answer", "prompt", "rename"], weights=[6, 2, 2, 1])[0]:
            case "tool":
                use_tool(log, chance.choice(OUTPUTS))
            case "answer":
                log.reply("Done.")
            case "prompt":
                log.user(f"Now step {number}.")
            case "rename":
                rename(log, f"Name {number}")
    return "".join(json.dumps(record) + "\n" for record in log.records).encode()


def assert_listed_as_loaded(path):
    session = load_session(Location(path))
    entries = session.ledger.entries
    for _ in ("from the file", "from the cache"):
        (listed,) = sessions(all_projects=True).sessions
        assert listed.title == session.title
        assert listed.prompt_tokens == (entries[-1].prompt_tokens if entries else 0)
        assert listed.estimated == (bool(entries) and not entries[-1].call.usage.reported)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", FORMATS)
def test_a_listing_has_the_title_and_size_of_the_loaded_session(home, name, seed):
    new_log, place = FORMATS[name]
    chance = random.Random(f"{name} {seed}")
    data = played(new_log(), chance)
    path = home / place
    path.parent.mkdir(parents=True)
    still_being_written = data[: chance.randrange(len(data) // 2, len(data))]
    for content in (still_being_written, data):
        path.write_bytes(content)
        if content.count(b"\n") > 1:
            assert_listed_as_loaded(path)


def test_a_compressed_session_is_listed_like_a_plain_one(home):
    path = home / f"{ROLLOUT}.zst"
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(played(Codex(), random.Random(0))))
    assert_listed_as_loaded(path)


def test_an_estimated_size_is_marked(home, ctxtop):
    log = Copilot(with_usage=False)
    log.user("Find the bug.")
    log.reply("Found it.")
    path = home / EVENTS
    path.parent.mkdir(parents=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in log.records))
    assert " ~" in ctxtop("sessions", "--all").out
