"""What becomes of a result after the hook has kept it out."""

import json
import re
import sys
import time

import pytest

from ctxtop.core.base.errors import NothingFound
from ctxtop.core.search.store import sessions
from tests.builders import Claude

ID = "11111111-0000-4000-8000-000000000000"
LABEL = "session-11111111/Bash"


def rows(word, count=1500):
    lines = [f"{word} row {number} was served in time" for number in range(count)]
    lines[count // 2] = f"the middle says {word}middle"
    return "\n".join(lines) + "\n"


@pytest.fixture
def folder(home):
    return home / ".claude/projects/shop"


@pytest.fixture
def keep(result, project, folder):
    """Has the hook keep a command's output out, and writes the transcript as Claude Code would."""
    log = Claude(cwd=project, id=ID)
    log.user("Look.")

    def run(command, text, saved=None):
        response = {"stdout": text, "stderr": ""}
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.write_text(text)
            response |= {"stdout": text[:30_000], "persistedOutputPath": str(saved)}
        log.run(command, result("Bash", {"command": command}, response, session_id=ID)["stdout"])
        log.reply("Read.")
        folder.mkdir(parents=True, exist_ok=True)
        log.write(folder / f"{ID}.jsonl")

    return run


def copies(ctxtop, label=LABEL):
    return {each["where"] for each in json.loads(ctxtop("purge", label, "--yes", "--json").out)["copies"]}


def past_hits(ctxtop, word, *more):
    return json.loads(ctxtop("search", word, "--sessions", "--json", *more).out)["hits"]


@pytest.mark.parametrize("place", [f".claude/projects/shop/{ID}/tool-results/a.txt", "elsewhere/a.log"])
def test_the_receipt_names_the_real_copies_and_no_others(ctxtop, keep, project, home, folder, place):
    (project / "big.log").write_text(rows("heron"))
    (project / "empty.log").write_text("")
    keep("cat big.log empty.log", rows("heron"), home / place)
    keep("make", rows("otter"), folder / ID / "tool-results/other.txt")
    assert copies(ctxtop) == {str(home / place), str(folder / f"{ID}.jsonl"), str(project / "big.log")}


def test_the_receipt_names_a_file_behind_line_numbers(ctxtop, keep, project, folder):
    (project / "big.log").write_text(rows("heron"))
    numbered = (f"{number}:{line}" for number, line in enumerate(rows("heron").splitlines(), 1))
    keep("grep -n heron big.log", "\n".join(numbered))
    assert copies(ctxtop) == {str(folder / f"{ID}.jsonl"), str(project / "big.log")}


def test_the_receipt_of_a_run_names_the_file_and_not_the_command(ctxtop, project):
    (project / "big.log").write_text(rows("heron"))
    ctxtop("run", "--", sys.executable, "-c", "import sys; print(open(sys.argv[1]).read())", "big.log")
    assert copies(ctxtop, "run") == {str(project / "big.log")}


@pytest.mark.parametrize("is_saved", [True, False])
def test_past_sessions_have_it_wherever_its_text_is(ctxtop, keep, folder, is_saved):
    keep("make", rows("heron"), folder / ID / "tool-results/a.txt" if is_saved else None)
    for more in ((), ("--all",)):
        (hit,) = past_hits(ctxtop, "heronmiddle", *more)
        assert (hit["fate"], hit["session"]) == ("kept_out", ID)
        assert "heronmiddle" in ctxtop("get", hit["address"]).out
    assert len(json.loads(ctxtop("search", "heronmiddle", "--session", ID, "--json").out)["hits"]) == 1
    ctxtop("purge", LABEL, "--yes")
    assert [hit["fate"] for hit in past_hits(ctxtop, "heronmiddle")] == ["kept_out"] * is_saved
    for more in ((), ("--session", ID)):
        assert (
            "kept out by the hook" in " ".join(ctxtop("why", "heronmiddle", *more).out.split())
        ) == is_saved


def test_a_miss_names_what_made_room(ctxtop, keep, call, monkeypatch):
    monkeypatch.setattr(sessions, "SESSION_BYTES", 120_000)
    for word in ("heron", "otter", "zebra"):
        keep(f"make {word}", rows(word))
    named, caller = f"{LABEL} (evicted to make room)", {"session": ID}
    assert named in call("search", caller, query="heronmiddle")
    assert named in ctxtop("search", "heronmiddle").err
    assert "evicted" not in call("search", caller, query="zebramiddle")
    assert "evicted" not in call("search", query="heronmiddle")
    with pytest.raises(NothingFound, match="evicted"):
        call("get", caller, address=f"{LABEL}:1")
    with pytest.raises(NothingFound, match="evicted"):
        call("search", caller, query="heron", source=LABEL)


def test_a_miss_names_what_expired_with_its_whole_store(ctxtop, keep, call, project, monkeypatch):
    keep("make", rows("heron"))
    later = time.time() + sessions.KEEP_SECONDS + 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert past_hits(ctxtop, "heronmiddle") == []
    sessions.sweep()
    assert sessions.every_session_store() == []
    assert f"{LABEL} (expired)" in call("search", {"session": ID}, query="heronmiddle")
    assert sessions.keep_text(project, ID, "Bash", "new").label == f"{LABEL}-2"


@pytest.mark.parametrize("width", [1, 12, 500])
def test_no_reply_is_too_large_for_the_agent(call, project, width):
    words = ["heron", "otter", "zebra", "walrus"]
    starts = (words[n // 120 % 4] if n % 120 == 0 else n for n in range(12_000 if width < 100 else 400))
    (project / "wide.log").write_text("".join(f"{start} {'строка журнала ' * width}\n" for start in starts))
    call("index", path="wide.log")
    reply = call("search", queries=words, limit=20, context=50)
    assert len(reply.encode()) <= 24_000
    assert all(f'"{word}"' in reply for word in words)
    assert width > 12 or re.search(r"this used limit \d+ and context \d+", reply)
    assert len(call("get", address="wide.log").encode()) <= 13_000


def test_long_queries_do_not_make_a_long_reply(call, log):
    call("index", path="access.log")
    queries = ["order " + " ".join(f"{'語' * 200}{query}{word}" for word in range(9)) for query in range(10)]
    assert len(call("search", queries=queries).encode()) <= 24_000
