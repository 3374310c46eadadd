"""Invented inputs of any size."""

from datetime import UTC, datetime

from ctxtop.core.integrations import demo
from ctxtop.core.integrations.demo import Story

START = datetime(2026, 9, 1, tzinfo=UTC)


class GrowingSession:
    """A Claude Code session under `home`, which can be added to."""

    def __init__(self, home, project, seed=1, name=None):
        self.story = Story(str(project), START, seed)
        self.id = self.story.writer.id
        self.path = home / f".claude/projects/{name or 'bench'}/{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.story.begin(log_lines=200)
        self.add(0)

    def add(self, calls):
        self.story.work(calls)
        self.story.append_to(self.path)
        return self

    def grow_to(self, megabytes):
        while self.path.stat().st_size < megabytes * 1e6:
            self.add(20)
        return self

    def add_huge_results(self, count, megabytes):
        """Each line holds the result twice, as Claude Code's do."""
        text = "".join(demo.access_log(int(megabytes * 1e6 / 2 / 104)))
        for number in range(count):
            self.story.writer.call("", ("Bash", {"command": f"cat {number}.log"}, f"{number}\n{text}"))
            self.add(2)
        return self


def many_sessions(home, project, count):
    for seed in range(count):
        GrowingSession(home, project, seed, f"project-{seed % 20}").add(seed % 30)
    return home


def log_file(path, megabytes):
    with path.open("w") as file:
        file.writelines(demo.access_log(int(megabytes * 1e6 / 98.5)))
    return path
