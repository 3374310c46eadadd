"""Sessions that are being written just now, and the processes that have them open."""

import json
import os
from datetime import UTC, datetime, timedelta

from tests.builders import Claude, prose


class Live(Claude):
    """A Claude Code session whose records carry the present time."""

    def __init__(self, home, cwd, id, minutes_ago=0, entrypoint="cli", **options):
        super().__init__(cwd=cwd, id=id, **options)
        self.path = home / f".claude/projects/{os.path.basename(cwd)}/{id}.jsonl"
        self.age = timedelta(minutes=minutes_ago)
        self.entrypoint = entrypoint
        self._home = home

    def add(self, kind, parent="head", **fields):
        return super().add(kind, parent, entrypoint=self.entrypoint, **fields)

    def now(self):
        return (datetime.now(UTC) - self.age).isoformat().replace("+00:00", "Z")

    def save(self):
        self.write(self.path)
        return self

    def answers(self, prompt="Go on."):
        self.user(prompt)
        self.reply("Done.")
        return self.save()

    def works_on(self, prompt="Go on."):
        self.user(prompt)
        self.run("pytest", "1 passed")
        return self.save()

    def fills_up(self):
        for number in range(30):
            self.run(f"make report-{number}", prose(4500))
            self.prompt += 12_000
        self.reply("Done.")
        return self.save()

    def starts_subagent(self, task):
        helper = Live(self._home, self.cwd, self.id, prefix=900)
        helper.path = self.path.with_suffix("") / "subagents/agent-a1.jsonl"
        helper.user(task, isSidechain=True)
        helper.reply(tools=[("Bash", {"command": "ls"})], isSidechain=True)
        return helper.save()

    def opened(self, status="idle", pid=None, kind="interactive", waiting_for=None):
        """Lists it as open in a process that is alive."""
        pid = pid or os.getpid()
        entry = {"pid": pid, "sessionId": self.id, "cwd": self.cwd, "kind": kind, "status": status}
        entry |= {"waitingFor": waiting_for} if waiting_for else {}
        (self._home / ".claude/sessions").mkdir(exist_ok=True)
        (self._home / f".claude/sessions/{pid}.json").write_text(json.dumps(entry))
        return self
