"""Sets the demo up in a throwaway home, so that it can neither see nor change real data."""

import os
import random
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from ctxtop.core.agents.claude_code.writer import Tool, TranscriptWriter
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.settings.setup import Origin
from ctxtop.core.analysis.usage.readings import keep_reading
from ctxtop.core.analysis.whatif.applied import AppliedChange
from ctxtop.core.integrations.install.applying import make_change
from ctxtop.core.model.listing import Location
from ctxtop.core.model.quota import FIVE_HOURS, WEEK
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.store import Store
from ctxtop.core.session.session import load_session

# The files of an invented web shop.

FAILURE = "ERROR checkout_failed payment_timeout order 88421"
NOUNS = ("order", "cart", "invoice", "refund", "customer", "coupon", "parcel", "payment", "stock", "receipt")
_VERBS = ("load", "price", "reserve", "settle", "cancel", "audit", "merge", "retry", "expire", "notify")

RUNBOOK = """# Runbook

## Auth

Sessions last twelve hours. Rotate the signing key each quarter.

## Billing

The payment gateway has ten seconds to answer. After that the order is parked and retried twice.

## Health

`/healthz` checks the database and the queue. Three failures in a row restart the pod.
"""


def access_log(lines: int, seed: int = 1) -> Iterator[str]:
    """Ordinary requests, with one failed checkout in the middle."""
    rng = random.Random(seed)
    for number in range(lines):
        if number == lines // 2:
            yield FAILURE + "\n"
        clock = f"{9 + number // 3600 % 12:02}:{number // 60 % 60:02}:{number % 60:02}"
        page = rng.choice(("cart", "home", "search", "item"))
        yield (
            f'10.0.{rng.randrange(256)}.{rng.randrange(256)} - - [01/Sep/2026:{clock}] "GET /{page}/'
            f'{rng.randrange(80_000)} HTTP/1.1" 200 {rng.randrange(9999)} '
            f'"Mozilla/5.0" rt={rng.random():.3f}\n'
        )


def module(noun: str, functions: int, rng: random.Random) -> str:
    parts = [f'"""Everything about {noun}s."""\n\nfrom shop import db, gateway\n\nTIMEOUT_SECONDS = 2\n']
    for _ in range(functions):
        verb = rng.choice(_VERBS)
        other = rng.choice(NOUNS)
        parts.append(
            f"\n\ndef {verb}_{noun}_{other}({noun}_id: int, attempts: int = {rng.randint(1, 5)}) -> bool:\n"
            f'    """{verb.capitalize()} the {other} that belongs to this {noun}."""\n'
            f'    {noun} = db.fetch("{noun}s", {noun}_id)\n'
            f"    if {noun} is None or {noun}.{other}_total > {rng.randrange(100, 9000)}:\n"
            f"        return False\n"
            f"    return gateway.{verb}({noun}.{other}, timeout=TIMEOUT_SECONDS, attempts=attempts)\n"
        )
    return "".join(parts)


def test_output(noun: str, tests: int, rng: random.Random) -> str:
    rows = (
        f"tests/test_{noun}s.py::test_{rng.choice(_VERBS)}_{rng.choice(NOUNS)} PASSED" for _ in range(tests)
    )
    return "\n".join([*rows, f"{tests} passed in {rng.uniform(0.4, 9):.2f}s"])


def sentences(count: int, rng: random.Random) -> str:
    return " ".join(
        f"{rng.choice(_VERBS).capitalize()} each {rng.choice(NOUNS)} before its {rng.choice(NOUNS)} ships."
        for _ in range(count)
    )


# The things that an invented agent does in an invented shop, from which sessions of any size are made.

_COMPACTS_AT = 167_000
_BUILT_IN = ("Bash", "Read", "Edit", "Write", "Grep", "Glob", "Agent")
_SERVERS = {
    "tracker": ("list_issues", "get_issue", "create_issue", "comment", "search"),
    "browser": ("open", "click", "type", "screenshot"),
}
_DROPPED_SERVER = "mockups"
_EARLIER_SERVERS = {**_SERVERS, _DROPPED_SERVER: ("list", "open", "export", "comment", "compare", "share")}
_REQUESTS = (
    "Now make the {} code retry on a timeout too.",
    "Are there tests for the {} limits? Add what is missing.",
    "Tidy up the {} module, but keep its public names.",
)
_FIRST_REQUEST = "A customer says checkout failed this morning. Find out why, and never edit the migrations."


class Story:
    def __init__(
        self,
        project: str,
        start: datetime,
        seed: int = 7,
        model: str = "claude-opus-4-6",
        parent_id: str = "",
    ) -> None:
        self.writer = TranscriptWriter(project, start, seed, model, parent_id)
        self._random = random.Random(seed)
        self._steps = 0
        self.files = {
            f"src/{noun}s.py": module(noun, self._random.randint(14, 50), self._random) for noun in NOUNS
        }
        self.files |= {"access.log": "".join(access_log(700)), "docs/runbook.md": RUNBOOK}

    def open(self, request: str, servers: Mapping[str, Sequence[str]] = _SERVERS) -> None:
        """The prefix, the first prompt and the project's memory."""
        writer = self.writer
        rng = self._random
        names = [
            *_BUILT_IN,
            *(f"mcp__{server}__{tool}" for server, tools in servers.items() for tool in tools),
        ]
        writer.prefix(f"You are a coding agent.\n\n{sentences(260, rng)}", list(map(self._definition, names)))
        writer.user(request)
        self._attach_memory()

    def begin(self, log_lines: int = 700) -> None:
        """The hunt for the failed checkout, which ends in reading a whole log."""
        writer = self.writer
        rng = self._random
        self.open(_FIRST_REQUEST)
        writer.call(
            "I'll start with the layout.",
            ("Bash", {"command": "git ls-files"}, "\n".join(self.files)),
            thinking=180,
        )
        writer.call("", self._read("src/orders.py"), self._read("src/payments.py"))
        writer.call("", ("mcp__tracker__search", {"query": "checkout"}, sentences(40, rng)))
        self.code(4)
        log = "".join(access_log(log_lines))
        writer.call("The log should show the failure.", ("Bash", {"command": "cat access.log"}, log))
        writer.call(
            "Order 88421 hit `payment_timeout`: the gateway is given two seconds, not ten.", thinking=900
        )

    def work(self, calls: int) -> None:
        """Goes on for that many calls, with a request now and then, compacting when the window is full."""
        for _ in range(calls):
            self._steps += 1
            if self.writer.prompt > _COMPACTS_AT:
                self.compact("auto")
            if self._steps % 14 == 1:
                self.ask(pause=self._random.choice((40, 90, 900)))
            self.code(1)

    def ask(self, request: str = "", pause: float = 90) -> None:
        rng = self._random
        self.writer.user(request or rng.choice(_REQUESTS).format(rng.choice(NOUNS)), pause)

    def compact(self, trigger: str) -> None:
        summary = f"A gateway timeout, fixed in src/payments.py. {sentences(220, self._random)}"
        self.writer.compact(summary, trigger)
        self._attach_memory()

    def run_all_tests(self) -> None:
        output = test_output("checkout", self._random.randint(500, 700), self._random)
        self.writer.call("", ("Bash", {"command": "cd api && uv run pytest -v"}, output))

    def poll(self, calls: int) -> None:
        for _ in range(calls):
            self.writer.call("", ("Bash", {"command": "sleep 30; gh run view 4711"}, "deploy: in progress"))

    def search_in_vain(self) -> None:
        """One search has the wrong case, and another a filter that can select no file."""
        writer = self.writer
        writer.call(
            "", ("Grep", {"pattern": "Gateway\\.retry", "output_mode": "content"}, "No matches found")
        )
        search = {"pattern": "TIMEOUT_SECONDS", "glob": '"*.py"', "output_mode": "content"}
        writer.call("", ("Grep", search, "No matches found"))
        writer.call("Good, nothing else uses it.", self._read("docs/runbook.md"))

    def finish(self, answer: str = "Done, and the tests pass.") -> None:
        self.writer.call("", ("Bash", {"command": "pytest -q"}, "612 passed in 8.41s"))
        self.writer.call(answer)

    def code(self, calls: int) -> None:
        """Reads, edits, searches and tests."""
        writer = self.writer
        rng = self._random
        for _ in range(calls):
            noun = rng.choice(NOUNS)
            file = f"src/{noun}s.py"
            new = module(noun, rng.randint(3, 14), rng)
            tests = test_output(noun, rng.randint(15, 90), rng)
            matches = [f"{file}:{line}" for line in self.files[file].split("\n") if "gateway." in line]
            edit = {"file_path": file, "old_string": "TIMEOUT_SECONDS = 2", "new_string": new}
            tools: list[Tool] = [
                self._read(file),
                ("Edit", edit, f"Updated {file}."),
                ("Bash", {"command": f"pytest -v tests/test_{noun}s.py"}, tests),
                ("Grep", {"pattern": "gateway\\.", "path": file}, "\n".join(matches)),
            ]
            tool = rng.choice(tools)
            said = sentences(rng.randint(0, 12), rng)
            writer.call(said, tool, thinking=rng.choice((0, 200, 700, 1600)))

    def append_to(self, path: Path, ending_at: datetime | None = None) -> None:
        """Writes out what has happened since the last time."""
        with path.open("ab") as file:
            file.writelines(self.writer.take_lines(ending_at))

    def _read(self, file: str) -> Tool:
        return "Read", {"file_path": file}, self.files[file]

    def _attach_memory(self) -> None:
        self.writer.attach("instructions", f"# Shop\n\n{sentences(180, self._random)}")

    def _definition(self, name: str) -> dict[str, Any]:
        rng = self._random
        fields = {noun: {"type": "string", "description": sentences(2, rng)} for noun in rng.sample(NOUNS, 4)}
        schema = {"type": "object", "properties": fields}
        return {
            "name": name,
            "description": sentences(rng.randint(30, 120), rng),
            "input_schema": schema,
        }


# The demo itself.

# Any other variable might point an agent's folder, or ours, back at the real one.
_TERMINAL_VARIABLES = (
    "TERM",
    "COLOR",
    "NO_COLOR",
    "LANG",
    "LC_",
    "PATH",
    "TMUX",
    "SSH_CONNECTION",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "TEXTUAL",
    "TZ",
    "SYSTEMROOT",
)
_SECONDS_PER_CALL = 4
_ROUNDS = 8
_WAITING_CALLS = 15
_WORKING_CALLS = 6
_MODEL = "claude-opus-4-7"
_AGENT = "claude-code"
_DAYS_WORKED = (2, 3, 4, 7, 8, 9, 10, 11, 14, 15, 17, 18, 21, 22, 23, 25, 28, *range(30, 60, 2))
_DAYS_SINCE_THE_CHANGE = 12


class Demo:
    """Four projects and their sessions. `home` must already be the home folder."""

    def __init__(self, home: Path, now: datetime) -> None:
        self.project = home / "shop"
        self._home = home
        self._now = now
        self._transcripts = agent_named(_AGENT).folders()[0]
        self._paths: dict[Story, Path] = {}

        yesterday = self._story("shop", seed=3)
        yesterday.open("Customers get two receipts for one order. Find the duplicate.")
        yesterday.code(30)
        yesterday.finish("The receipt was sent again on every gateway retry.")
        self._save(yesterday, timedelta(days=1))

        self._write_history()

        docs = self._story("docs-site", seed=5)
        docs.open("Rewrite the refunds page for the new limits.")
        docs.code(9)
        self._save(docs, timedelta(minutes=2))
        docs.writer.list_as_open(self._transcripts, os.getppid(), needs_permission=True)

        self._poller = self._story("deploy", seed=17)
        self._poller.open("Ship the release, and tell me when it is live.")
        self._poller.code(12)
        self._poller.poll(14)
        self._save(self._poller)

        billing = self._story("billing", seed=11)
        billing.open("Round invoice totals per line, not per invoice.")
        billing.code(80)
        audit = self._story("billing", seed=13, parent_id=billing.writer.id)
        audit.open("Audit every caller of round_total.")
        audit.code(14)
        self._workers = billing, audit
        for story in self._workers:
            self._save(story)

        self._main = self._story("shop", seed=7)
        _hunt_the_failed_checkout(self._main)
        self.session = Location(self._save(self._main, timedelta(seconds=70)))
        self._main.writer.list_as_open(self._transcripts, os.getpid())
        self._read_the_meters()
        written_at = (now - timedelta(days=1)).timestamp()  # Before the searches that missed them.
        for name, text in self._main.files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text, "utf-8")
            os.utime(self.project / name, (written_at, written_at))
        index_paths(Store.of(self.project), [self.project / name for name in ("access.log", "docs", "src")])

    def carry_on(self, closing: threading.Event) -> None:
        """The other agents work on, and the person comes back to the first session now and then."""
        for beat in range(_ROUNDS * (_WAITING_CALLS + _WORKING_CALLS)):
            if closing.wait(_SECONDS_PER_CALL):
                return
            self._now = datetime.now(UTC)
            step = beat % (_WAITING_CALLS + _WORKING_CALLS) - _WAITING_CALLS
            worker = self._workers[beat % 2]
            worker.code(1)
            self._save(worker)
            if beat % 5 == 0:
                self._poller.poll(1)
                self._save(self._poller)
            if step == 0:
                self._main.ask()
            if step == _WORKING_CALLS - 1:
                self._main.finish()
            elif step >= 0:
                self._main.code(1)
            if step >= 0:
                self._save(self._main)

    def _write_history(self) -> None:
        """Two months of the shop's sessions, with a server that nobody used turned off on the way."""
        rng = random.Random(1)
        for days in _DAYS_WORKED:
            story = self._story("shop", seed=100 + days)
            servers = _EARLIER_SERVERS if days > _DAYS_SINCE_THE_CHANGE else _SERVERS
            story.open(rng.choice(_REQUESTS).format(rng.choice(NOUNS)), servers)
            story.code(rng.randint(8, 70))
            story.ask(pause=rng.choice((60, 4000)))
            story.poll(rng.choice((0, 0, 9)))
            story.code(rng.randint(2, 12))
            story.finish()
            path = self._save(story, timedelta(days=days))
        setup = agent_named(_AGENT).setup(Origin(Location(path), str(self.project)))
        if setting := setup.server_off_setting(_DROPPED_SERVER):
            change = AppliedChange(
                time=(self._now - timedelta(days=_DAYS_SINCE_THE_CHANGE)).timestamp(),
                kind="drop_server",
                title=f"Turn off the server {_DROPPED_SERVER}",
                agent=_AGENT,
                project=str(self.project),
                file=setting.path,
                subjects=(_DROPPED_SERVER,),
            )
            make_change(change, setting.values, dry_run=False, previewed=None)

    def _read_the_meters(self) -> None:
        """What a status line would have been told as the main session went on."""
        calls = load_session(self.session).reader.calls
        whole = sum(call.usage.prompt for call in calls)
        now = self._now.timestamp()
        carried = 0
        for call in calls:
            carried += call.usage.prompt
            seen = call.time.timestamp() + 1 if call.time else now
            keep_reading(_AGENT, FIVE_HOURS, round(22 + 39 * carried / whole), now + 7200, seen)
            keep_reading(_AGENT, WEEK, round(33 + 5 * carried / whole), now + 3 * 86_400, seen)

    def _story(self, project: str, seed: int, parent_id: str = "") -> Story:
        (self._home / project).mkdir(exist_ok=True)
        story = Story(str(self._home / project), self._now, seed, _MODEL, parent_id)
        self._paths[story] = story.writer.path_in(self._transcripts / project)
        self._paths[story].parent.mkdir(parents=True, exist_ok=True)
        return story

    def _save(self, story: Story, ago: timedelta = timedelta()) -> Path:
        path = self._paths[story]
        moment = self._now - ago
        story.append_to(path, moment)
        os.utime(path, (moment.timestamp(), moment.timestamp()))
        return path


def _hunt_the_failed_checkout(story: Story) -> None:
    story.begin()
    story.ask("Fix it, and give every gateway call the same timeout.")
    story.code(34)
    story.finish()
    story.compact("manual")
    story.ask("Add tests for the retry limits.")
    story.code(26)
    story.finish()
    story.ask("Some checkout tests are flaky. Run the suite until you know which.", pause=1500)
    for _ in range(7):
        story.run_all_tests()
        story.code(2)
    story.finish("Three tests share a clock. They pass now.")
    story.ask("Always log the order id when a payment is parked.")
    story.code(9)
    story.search_in_vain()
    story.finish()


@contextmanager
def staged_demo(frozen_at: datetime | None = None) -> Iterator[Demo]:
    """The sessions go on growing while the demo is open, unless they are to end at `frozen_at`."""
    with (
        tempfile.TemporaryDirectory(prefix="ctxtop-demo-") as folder,
        _as_home(Path(folder).resolve()) as home,
    ):
        demo = Demo(home, frozen_at or datetime.now(UTC))
        closing = threading.Event()
        if frozen_at:
            closing.set()
        agent = threading.Thread(target=demo.carry_on, args=(closing,))
        agent.start()
        try:
            yield demo
        finally:
            closing.set()
            agent.join()


@contextmanager
def _as_home(home: Path) -> Iterator[Path]:
    real = dict(os.environ)
    os.environ.clear()
    os.environ.update({name: value for name, value in real.items() if name.startswith(_TERMINAL_VARIABLES)})
    os.environ.update(HOME=str(home), USERPROFILE=str(home), CTXTOP_HOME=str(home / "data"))
    try:
        yield home
    finally:
        os.environ.clear()
        os.environ.update(real)
