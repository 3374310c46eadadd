"""The installed context-mode in a throwaway home, for the planted-word test."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import data_home
from ctxtop.core.search.context_mode import replies
from ctxtop.core.search.context_mode.matches import contains
from ctxtop.core.search.context_mode.predict import CLI, route_named
from ctxtop.core.search.context_mode.program import Program, Server, require_program
from ctxtop.core.search.context_mode.store import ContextModeStore
from ctxtop.core.search.engine import Reply
from ctxtop.core.search.store.walk import walk
from ctxtop.core.search.traces import Searchable, Trace


class RunningProgram:
    """Replies come from the real program. Only the evidence for them is read from its store."""

    name = "context-mode"

    def __init__(self, program: Program, server: Server, path: Path) -> None:
        self._program = program
        self._server = server
        self._store = ContextModeStore(path)
        self.path = path
        self.routes = self._store.routes

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply:
        way = route_named(route)
        if way is not CLI:
            text = self._server.call("ctx_search", queries=[query], limit=limit or way.results)
            return Reply(query, way.name, replies.read_mcp(text), replies.without_footer(text).rstrip())
        if query.startswith("--"):
            return Reply(query, way.name, (), "", notes=("The CLI takes this query for an option.",))
        text = self._program.search(query, "--limit", str(limit or way.results))
        return Reply(query, way.name, replies.read_cli(text), text.rstrip())

    def trace(self, query: str, *, route: str | None = None) -> Trace:
        reply = self.search(query, route=route)
        predicted = self._store.trace(query, route=route)
        shown = "\n".join(f"{hit.title}\n{hit.text}" for hit in reply.hits)
        terms = [replace(term, in_reply=contains(shown, term.term)) for term in predicted.terms]
        return Trace(reply, terms, predicted.limit)


@contextmanager
def scratch_store(path: Path) -> Iterator[Searchable]:
    """A folder's files are indexed one by one, so that the program gets the same ones as ctxtop does."""
    require_program()
    top, found = (path, walk(path, data_home())) if path.is_dir() else (path.parent, [path])
    files = {file: file.relative_to(top) for file in found if isinstance(file, Path)}
    with tempfile.TemporaryDirectory(prefix="ctxtop-probe-") as folder:
        program = Program.in_scratch(Path(folder))
        with program.server() as server:
            for file, name in files.items():
                (copy := program.project / name).parent.mkdir(parents=True, exist_ok=True)
                server.call("ctx_index", path=str(shutil.copyfile(file, copy)), source=name.as_posix())
            database = next(program.root.glob("content/*.db"), None)
            if database is None:
                raise CtxtopError(
                    "context-mode made no store where ctxtop expects one. Its layout may have changed."
                )
            yield RunningProgram(program, server, database)
