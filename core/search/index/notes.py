"""What a reply cannot vouch for: files that were not searched, or not as they now are."""

from collections.abc import Iterator, Sequence
from time import time

from ctxtop.core.base.text import one_line, plural
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.chunks import Corpus
from ctxtop.core.search.index.hits import IndexSearch
from ctxtop.core.search.store import catalog
from ctxtop.core.search.store.catalog import SourceRow
from ctxtop.core.search.store.survey import Stale

_NAMED_FILES = 8


def notes_on(search: IndexSearch, stale: list[Stale], others: Sequence[Hit]) -> Iterator[str]:
    """`others` are hits from elsewhere that share the reply."""
    corpus = search.corpus
    absent = [word for word in search.absent if all(word in hit.missing for hit in others)]
    if not (corpus.size or stale or others or _has_empty_source(corpus)):
        yield "Nothing is indexed for this project. Add a file with `ctxtop index PATH`."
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
    if withheld := _withheld(corpus):
        files = plural(withheld, "file")
        advice = "`ctxtop index PATH` shares one with agents."
        yield f"Not searched: {files} that an older ctxtop stored. {advice}"


def _has_empty_source(corpus: Corpus) -> bool:
    return any(catalog.entries(scope.db, "NOT size") for scope in corpus.scopes)


def _current_sources(corpus: Corpus, where: str) -> Iterator[SourceRow]:
    for scope in corpus.scopes:
        for row in catalog.entries(scope.db, f"{where} AND NOT superseded"):
            if scope.sources is None or row.id in scope.sources:
                yield row


def _withheld(corpus: Corpus) -> int:
    """How many files an agent could search, had they not been stored before audiences were recorded."""
    query = """SELECT count(*) FROM main.sources
        WHERE audience = ? AND NOT superseded AND file_path IS NOT NULL AND may_read(file_path)"""
    scopes = (scope for scope in corpus.scopes if scope.store.agent and scope.sources is None)
    return sum(scope.db.execute(query, (catalog.OWNER_ONLY,)).fetchone()[0] for scope in scopes)


def _listed(files: Sequence[tuple[str, str]]) -> str:
    named = [f"{one_line(name, 200)} ({remark})" for name, remark in files[:_NAMED_FILES]]
    if len(files) > _NAMED_FILES:
        named.append(f"and {len(files) - _NAMED_FILES:,} more")
    return ", ".join(named)
