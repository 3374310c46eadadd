"""What a reply cannot vouch for: files that were not searched, or not as they now are."""

from collections.abc import Iterator, Sequence
from time import time

from ctxtop.core.base.text import one_line, plural
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.chunks import Corpus
from ctxtop.core.search.index.hits import IndexSearch
from ctxtop.core.search.store import catalog, evictions, exclusions, purged
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.survey import Stale, unwatched_files

_NAMED_FILES = 8
_NAMED_IN_A_FOLDER = 3


def notes_on(search: IndexSearch, stale: list[Stale], others: Sequence[Hit]) -> Iterator[str]:
    """`others` are hits from elsewhere that share the reply."""
    corpus = search.corpus
    absent = [word for word in search.absent if all(word in hit.missing for hit in others)]
    if not (corpus.size or stale or others or _has_empty_source(corpus)):
        is_agent = any(scope.store.agent for scope in corpus.scopes)
        where = "that this session may read" if is_agent else "for this project"
        yield f"Nothing is indexed {where}. Add a file with `ctxtop index PATH`."
    elif 0 < len(absent) < len(search.keywords):
        scoped = any(scope.sources is not None for scope in corpus.scopes)
        yield f"{'Not in these sources' if scoped else 'Stored nowhere'}: {' '.join(absent)}"
    if stale:
        yield stale_note(stale)
    earlier = sum(tally.count for tally in search.tallies.matching.values() if tally.superseded)
    if earlier and search.more and not any(hit.superseded for hit in search.hits):
        yield f"Earlier versions have {plural(earlier, 'more line')}."
    if absent or not (search.hits or others):
        yield from _doubts_about_a_miss(corpus)


def stale_note(stale: list[Stale]) -> str:
    return f"Not searched as they are now: {_listed(stale)}. Read such a file itself, or index it again."


def _doubts_about_a_miss(corpus: Corpus) -> Iterator[str]:
    guesses = _current_sources(corpus, "codec_basis = 'guessed'")
    if guessed := [(row.label, row.encoding_name) for row in guesses if not row.expired]:
        files = _listed(guessed)
        yield f"Read in a guessed encoding: {files}. `ctxtop index --encoding NAME PATH` settles it."
    if expired := [(row.label, "expired") for row in _current_sources(corpus, f"expires_at <= {time()}")]:
        yield f"Not searched: {_listed(expired)}."
    if ignored := list(_ignored_files(corpus)):
        advice = "`ctxtop index PATH` takes one back in, and `ctxtop purge PATH` deletes its stored text."
        yield f"Not searched: {_listed(ignored)}. {advice}"
    if copies := _purged_copies(corpus):
        yield f"Not searched: {plural(copies, 'file')} with text that was purged."
    if lost := _lost_results(corpus):
        yield f"Not searched, as no longer stored: {_listed(lost)}. {evictions.ADVICE}"
    if unwatched := list(_unwatched_folders(corpus)):
        advice = "Such a folder is no longer kept up to date. `ctxtop index FILE` adds a file."
        yield f"Not searched: other files in {_listed(unwatched)}. {advice}"
    for scope in corpus.scopes:
        if scope.store.agent and scope.sources is None:
            yield from catalog.withheld_notes(scope.db)


def _ignored_files(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """The stored files that have been ignored since, each with the reason. An agent's view has none."""
    for _, db, sources in corpus.scopes:
        for path, reason in exclusions.IgnoredPaths(db).stored.items():
            for row in catalog.entries(db, "file_path = ? AND NOT superseded", path):
                if sources is None or row.id in sources:
                    yield row.label, reason


def _purged_copies(corpus: Corpus) -> int:
    scopes = (scope for scope in corpus.scopes if scope.sources is None and not scope.store.agent)
    return sum(exclusions.count_refused(scope.db, purged.REASON) for scope in scopes)


def _lost_results(corpus: Corpus) -> list[tuple[str, str]]:
    """What the hook once kept for the sessions whose stores a search of everything covers."""
    stores = [scope.store for scope in corpus.scopes if scope.sources is None]
    sessions = dict.fromkeys(store.agent.session if store.agent else store.session for store in stores)
    return [loss for session in sessions if session for loss in evictions.of_session(session).items()]


def _unwatched_folders(corpus: Corpus) -> Iterator[tuple[str, str]]:
    """Each with the names of its first few files that are not stored."""
    for store, db, sources in corpus.scopes:
        for folder, files in unwatched_files(store, db, sources, _NAMED_IN_A_FOLDER + 1):
            names = [one_line(catalog.label_text(file.relative_to(folder).as_posix()), 100) for file in files]
            if len(names) > _NAMED_IN_A_FOLDER:
                names[-1] = "…"
            yield f"{store.label_of(folder)}/", ", ".join(names)


def _has_empty_source(corpus: Corpus) -> bool:
    return any(catalog.entries(scope.db, "NOT size") for scope in corpus.scopes)


def _current_sources(corpus: Corpus, where: str) -> Iterator[SourceRow]:
    for scope in corpus.scopes:
        for row in catalog.entries(scope.db, f"{where} AND NOT superseded"):
            if scope.sources is None or row.id in scope.sources:
                yield row


def _listed(files: Sequence[tuple[str, str]]) -> str:
    named = [f"{one_line(name, 200)} ({remark})" for name, remark in files[:_NAMED_FILES]]
    if len(files) > _NAMED_FILES:
        named.append(f"and {len(files) - _NAMED_FILES:,} more")
    return ", ".join(named)
