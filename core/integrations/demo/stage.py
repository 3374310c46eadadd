"""Sets the demo up in a throwaway home, so that it can neither see nor change real data."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ctxtop.core.agents.registry import agent_named
from ctxtop.core.integrations.demo.story import Story
from ctxtop.core.model.records import Location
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
    "TEXTUAL",
    "TZ",
    "SYSTEMROOT",
)
_SECONDS_PER_CALL = 4
_LIVE_CALLS = 300


@dataclass(frozen=True, slots=True)
class Demo:
    project: Path
    session: Location


def build_demo(home: Path, start: datetime) -> tuple[Demo, Story]:
    """Writes the project, its index and two sessions. `home` must already be the home folder."""
    project = home / "shop"
    folder = agent_named("claude-code").folders()[0] / "shop"
    folder.mkdir(parents=True)
    earlier, story = Story(str(project), start - timedelta(days=1), seed=3), Story(str(project), start)
    for each, calls in ((earlier, 24), (story, 104)):
        each.begin()
        each.work(calls)
        session = folder / f"{each.writer.id}.jsonl"
        each.append_to(session)
    for name, text in story.files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    index_paths(Store.of(project), [project / "access.log", project / "docs"])
    return Demo(project, Location(session)), story


@contextmanager
def staged_demo() -> Iterator[Demo]:
    """The session goes on growing for as long as the demo is open."""
    real, closing = dict(os.environ), threading.Event()
    with tempfile.TemporaryDirectory(prefix="ctxtop-demo-") as folder:
        home = Path(folder).resolve()
        os.environ.clear()
        os.environ.update(
            {name: value for name, value in real.items() if name.startswith(_TERMINAL_VARIABLES)}
        )
        os.environ.update(HOME=str(home), USERPROFILE=str(home), CTXTOP_HOME=str(home / "data"))
        try:
            demo, story = build_demo(home, datetime.now(UTC) - timedelta(hours=2.5))
            agent = threading.Thread(target=_carry_on, args=(story, demo.session.path, closing))
            agent.start()
            try:
                yield demo
            finally:
                closing.set()
                agent.join()
        finally:
            os.environ.clear()
            os.environ.update(real)


def _carry_on(story: Story, path: Path, closing: threading.Event) -> None:
    for _ in range(_LIVE_CALLS):
        if closing.wait(_SECONDS_PER_CALL):
            return
        story.work(1)
        story.append_to(path)
