"""The installed context-mode in a throwaway home, for the planted-word test."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.context_mode import replies
from ctxtop.core.search.context_mode.predict import CLI
from ctxtop.core.search.context_mode.program import Program, Server, require_program
from ctxtop.core.search.context_mode.store import ContextModeStore, route_named
from ctxtop.core.search.context_mode.words import holds
from ctxtop.core.search.engine import Engine, Reply, Source, Trace


class RunningProgram:
    """Replies come from the real program. Only the evidence for them is read from its store."""

    name = "context-mode"

    def __init__(self, program: Program, server: Server, path: Path) -> None:
        self._program, self._server, self._store = program, server, ContextModeStore(path)
        self.path, self.routes = path, self._store.routes

    def sources(self) -> Sequence[Source]:
        return self._store.sources()

    def search(self, query: str, *, route: str | None = None, limit: int | None = None) -> Reply:
        way = route_named(route)
        if way is not CLI:
            text = self._server.call("ctx_search", queries=[query], limit=limit or way.results)
            return Reply(query, way.name, replies.read_mcp(text), replies.without_footer(text).rstrip())
        if query.startswith("--"):
            return Reply(query, way.name, (), "", notes=("The CLI takes this query for an option.",))
        text = self._program.search(query, "--limit", str(limit or way.results))
        return Reply(query, way.name, replies.read_cli(text), text.rstrip())

    def trace(self, query: str, *, route: str | None = None, limit: int | None = None) -> Trace:
        reply = self.search(query, route=route, limit=limit)
        shown = "\n".join(f"{hit.title}\n{hit.text}" for hit in reply.hits)
        evidence = self._store.trace(query, route=route, limit=limit)
        terms = tuple(replace(term, in_reply=holds(shown, term.term)) for term in evidence.terms)
        return Trace(reply, terms, evidence.limit)


@contextmanager
def scratch_store(file: Path, /) -> Iterator[Engine]:
    require_program()
    with tempfile.TemporaryDirectory(prefix="ctxtop-probe-") as folder:
        program = Program.in_scratch(Path(folder))
        program.index(shutil.copyfile(file, program.project / file.name), "--source", file.name)
        path = next(program.root.glob("content/*.db"), None)
        if path is None:
            raise CtxtopError(
                "context-mode made no store where ctxtop expects one. Its layout may have changed."
            )
        with program.server() as server:
            yield RunningProgram(program, server, path)
