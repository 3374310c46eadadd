"""A context-mode store as an engine, which can also explain its misses and have the program purge it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.search.context_mode.store import ContextModeStore
from ctxtop.core.search.engine import Examiner, Purge
from ctxtop.core.search.findings import Question


@dataclass(frozen=True)
class ContextMode(ContextModeStore):
    def frequencies(self, words: Sequence[str]) -> dict[str, int]:
        return self.read(
            lambda snapshot: {
                word: max(len(chunks), snapshot.frequency(word))
                for word in words
                if (chunks := snapshot.holding(word))
            }
        )

    def explain(self, question: Question, words: Sequence[str]) -> Examiner:
        from ctxtop.core.search.context_mode.examiner import ContextModeExaminer

        return ContextModeExaminer(self, question, list(words))

    def purge(self, project: Path, labels: Sequence[str] = ()) -> Purge:
        from ctxtop.core.search.context_mode import manage, program

        if labels:
            raise CtxtopError("context-mode cannot delete one source. It purges a whole project.")
        program.require_program()
        plan = manage.plan_purge(self, project)
        return Purge(plan.sources, plan, lambda progress: manage.purge_project(plan))
