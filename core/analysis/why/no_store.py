"""What can be said when the project has no store at all."""

from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.elsewhere import in_events, in_other_stores
from ctxtop.core.search.diagnosis.wording import index_here, not_in_file, on_line, quoted
from ctxtop.core.search.findings import Finding, InFile, Question, Stage
from ctxtop.core.search.index import examiner
from ctxtop.core.search.store.store import Store

_UNKNOWN = (
    "If there was a store here, a purge or context-mode's clean-up of idle stores deleted it, "
    "and neither leaves a trace."
)


def without_a_store(
    word: str, question: Question, own: Store, in_file: InFile | None, has_session: bool
) -> Finding:
    return _elsewhere(word, question, own, in_file) or _nowhere(word, question, in_file, has_session)


def _elsewhere(word: str, question: Question, own: Store, in_file: InFile | None) -> Finding | None:
    file = in_file.path if in_file else None
    finding = None
    if question.engine != "context-mode":
        finding = examiner.elsewhere(word, file.parent if file else question.project, file, own)
    if question.engine != "ctxtop" and not own.agent:
        finding = finding or in_other_stores(word, question, None)
        name = locate.database_name(question.project)
        for root in () if file else locate.roots():
            finding = finding or in_events(word, question, root / "content" / name)
    return finding


def _nowhere(word: str, question: Question, in_file: InFile | None, has_session: bool) -> Finding:
    name = quoted(word)
    no_index = f"this project has no {question.engine or 'ctxtop or context-mode'} index"
    if in_file:
        cause = f"{on_line(word, in_file)}, but {no_index}."
        return Finding(Stage.NOT_INDEXED, "never_indexed", cause, *index_here(in_file.path))
    if question.file:
        return not_in_file(word, question.file)
    if has_session:
        cause = f"{name} is in nothing that the session's tools returned, and {no_index}."
        fix = "Say where it should be, with --file."
        return Finding(Stage.ABSENT, "no_store", cause, fix, unknown=_UNKNOWN)
    cause = f"There is nothing to search: {no_index}."
    return Finding(Stage.NOT_INDEXED, "no_store", cause, "Run `ctxtop index PATH`.", unknown=_UNKNOWN)
