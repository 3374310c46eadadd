"""The things that an invented agent does in an invented shop, from which sessions of any size are made."""

import random
from datetime import datetime
from pathlib import Path
from typing import Any

from ctxtop.core.agents.claude_code.writer import Tool, TranscriptWriter
from ctxtop.core.integrations.demo import shop

_COMPACTS_AT = 167_000
_BUILT_IN = ("Bash", "Read", "Edit", "Write", "Grep", "Glob", "Agent")
_SERVERS = {
    "tracker": ("list_issues", "get_issue", "create_issue", "comment", "search"),
    "browser": ("open", "click", "type", "screenshot"),
}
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
            f"src/{noun}s.py": shop.module(noun, self._random.randint(14, 50), self._random)
            for noun in shop.NOUNS
        }
        self.files |= {"access.log": "".join(shop.access_log(700)), "docs/runbook.md": shop.RUNBOOK}

    def open(self, request: str) -> None:
        """The prefix, the first prompt and the project's memory."""
        writer = self.writer
        rng = self._random
        names = [
            *_BUILT_IN,
            *(f"mcp__{server}__{tool}" for server, tools in _SERVERS.items() for tool in tools),
        ]
        writer.prefix(
            f"You are a coding agent.\n\n{shop.sentences(260, rng)}", list(map(self._definition, names))
        )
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
        writer.call("", ("mcp__tracker__search", {"query": "checkout"}, shop.sentences(40, rng)))
        self.code(4)
        log = "".join(shop.access_log(log_lines))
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
        self.writer.user(request or rng.choice(_REQUESTS).format(rng.choice(shop.NOUNS)), pause)

    def compact(self, trigger: str) -> None:
        summary = f"A gateway timeout, fixed in src/payments.py. {shop.sentences(220, self._random)}"
        self.writer.compact(summary, trigger)
        self._attach_memory()

    def run_all_tests(self) -> None:
        output = shop.test_output("checkout", self._random.randint(500, 700), self._random)
        self.writer.call("", ("Bash", {"command": "cd api && uv run pytest -v"}, output))

    def finish(self, answer: str = "Done, and the tests pass.") -> None:
        self.writer.call("", ("Bash", {"command": "pytest -q"}, "612 passed in 8.41s"))
        self.writer.call(answer)

    def code(self, calls: int) -> None:
        """Reads, edits, searches and tests."""
        writer = self.writer
        rng = self._random
        for _ in range(calls):
            noun = rng.choice(shop.NOUNS)
            file = f"src/{noun}s.py"
            new = shop.module(noun, rng.randint(3, 14), rng)
            tests = shop.test_output(noun, rng.randint(15, 90), rng)
            matches = [f"{file}:{line}" for line in self.files[file].split("\n") if "gateway." in line]
            edit = {"file_path": file, "old_string": "TIMEOUT_SECONDS = 2", "new_string": new}
            tools: list[Tool] = [
                self._read(file),
                ("Edit", edit, f"Updated {file}."),
                ("Bash", {"command": f"pytest -v tests/test_{noun}s.py"}, tests),
                ("Grep", {"pattern": "gateway\\.", "path": file}, "\n".join(matches)),
            ]
            tool = rng.choice(tools)
            said = shop.sentences(rng.randint(0, 12), rng)
            writer.call(said, tool, thinking=rng.choice((0, 200, 700, 1600)))

    def append_to(self, path: Path, ending_at: datetime | None = None) -> None:
        """Writes out what has happened since the last time."""
        with path.open("ab") as file:
            file.writelines(self.writer.take_lines(ending_at))

    def _read(self, file: str) -> Tool:
        return "Read", {"file_path": file}, self.files[file]

    def _attach_memory(self) -> None:
        self.writer.attach("instructions", f"# Shop\n\n{shop.sentences(180, self._random)}")

    def _definition(self, name: str) -> dict[str, Any]:
        rng = self._random
        fields = {
            noun: {"type": "string", "description": shop.sentences(2, rng)}
            for noun in rng.sample(shop.NOUNS, 4)
        }
        schema = {"type": "object", "properties": fields}
        return {
            "name": name,
            "description": shop.sentences(rng.randint(30, 120), rng),
            "input_schema": schema,
        }
