"""Sets the demo up in a throwaway home, so that it can neither see nor change real data."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ctxtop.core.agents.registry import agent_named
from ctxtop.core.integrations.demo.story import Story
from ctxtop.core.model.listing import Location
from ctxtop.core.search.store.ingest import index_paths
from ctxtop.core.search.store.store import Store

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


class Demo:
    """Three projects and their sessions. `home` must already be the home folder."""

    def __init__(self, home: Path, now: datetime) -> None:
        self.project = home / "shop"
        self._home = home
        self._now = now
        self._paths: dict[Story, Path] = {}

        yesterday = self._story("shop", seed=3)
        yesterday.open("Customers get two receipts for one order. Find the duplicate.")
        yesterday.code(30)
        yesterday.finish("The receipt was sent again on every gateway retry.")
        self._save(yesterday, timedelta(days=1))

        docs = self._story("docs-site", seed=5)
        docs.open("Rewrite the refunds page for the new limits.")
        docs.code(9)
        docs.finish()
        self._save(docs, timedelta(minutes=12))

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
        for name, text in self._main.files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text, "utf-8")
        index_paths(Store.of(self.project), [self.project / name for name in ("access.log", "docs", "src")])

    def carry_on(self, closing: threading.Event) -> None:
        """Two agents work on, and the person comes back to the first session now and then."""
        for beat in range(_ROUNDS * (_WAITING_CALLS + _WORKING_CALLS)):
            if closing.wait(_SECONDS_PER_CALL):
                return
            self._now = datetime.now(UTC)
            step = beat % (_WAITING_CALLS + _WORKING_CALLS) - _WAITING_CALLS
            worker = self._workers[beat % 2]
            worker.code(1)
            self._save(worker)
            if step == 0:
                self._main.ask()
            if step == _WORKING_CALLS - 1:
                self._main.finish()
            elif step >= 0:
                self._main.code(1)
            if step >= 0:
                self._save(self._main)

    def _story(self, project: str, seed: int, parent_id: str = "") -> Story:
        (self._home / project).mkdir(exist_ok=True)
        story = Story(str(self._home / project), self._now, seed, _MODEL, parent_id)
        self._paths[story] = story.writer.path_in(agent_named("claude-code").folders()[0] / project)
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
    story.code(12)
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
