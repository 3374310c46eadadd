"""A small repository with something for each reason to miss, and a session that searches it."""

import os
import subprocess
from datetime import UTC, datetime

import pytest

from tests.builders import Claude

# Before the builders' clock starts.
WRITTEN = datetime(2026, 8, 1, tzinfo=UTC)
FILES = {
    ".gitignore": b"dist/\n",
    "src/cart.py": b"class CartTotal:\n    def price(items,\n        currency):\n        return rows[0]\n",
    "src/pay/refund.py": b"def refund(order):\n    return order.paid\n",
    "app/[id]/page.tsx": b"const heron = 12345;\n",
    "docs/guide.md": b"The walrus ships on Friday.\n",
    "dist/bundle.js": b"var narwhal = 1;\n",
    ".config/ci.yml": b"runner: pelican\n",
    "data/wide.txt": "first\nthe ocelot line\n".encode("utf-16-le"),
    "data/marked.txt": "the marmot line\n".encode("utf-16"),
    "data/latin.txt": "un café noir\n".encode("latin-1"),
    "data/many.txt": "".join(f"entry number {number}.\n" for number in range(1, 31)).encode(),
}


def git(folder, *words, when=WRITTEN):
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), when.isoformat())
    command = ["git", "-c", "user.name=dev", "-c", "user.email=dev@example.com", *words]
    subprocess.run(command, cwd=folder, env=os.environ | dates, check=True, capture_output=True)


def write_files(folder, files):
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (WRITTEN.timestamp(), WRITTEN.timestamp()))


def fill_repository(folder):
    write_files(folder, FILES)
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        git(folder, *words)
    return folder


@pytest.fixture
def repository(project):
    return fill_repository(project)


class Searcher(Claude):
    def __init__(self, cwd):
        super().__init__(cwd=cwd)
        self.user("Look around.")

    def tool(self, name, reply, *, failed=False, **arguments):
        (use,) = self.reply(tools=[(name, arguments)])
        self.result(use, reply, is_error=failed)
        return self

    def grep(self, pattern, reply="No matches found", **arguments):
        return self.tool("Grep", reply, **{"pattern": pattern, "output_mode": "content", **arguments})

    def bash(self, command, reply="", failed=False):
        return self.tool("Bash", reply, failed=failed, command=command)


@pytest.fixture
def agent(project):
    return Searcher(project)


@pytest.fixture
def audit(ctxtop, tmp_path):
    def run(builder, *options):
        result = ctxtop("audit", builder.write(tmp_path / "session.jsonl"), "--json", *options)
        assert result.code == bool(result.json["flagged"])
        return result.json["searches"]

    return run
