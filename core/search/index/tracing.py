"""What a search of the index did with each word, for `why` and `probe`."""

from collections.abc import Sequence
from pathlib import Path

from ctxtop.core.base.decoding import fold, tokens
from ctxtop.core.search.engine import Hit, Reply
from ctxtop.core.search.findings import Trace, WordEvidence, WordPlace
from ctxtop.core.search.index.hits import WordSearch
from ctxtop.core.search.matcher import Term
from ctxtop.core.search.slices import position_in


def trace_words(search: WordSearch, reply: Reply, words: Sequence[str], file: Path | None) -> Trace:
    """Returns what became of some words, which need not be in the query. `file` limits it to one file."""
    return Trace(reply, [_follow(search, word, file) for word in words], search.options.limit)


def _follow(search: WordSearch, word: str, file: Path | None) -> WordEvidence:
    corpus = search.corpus
    wanted = Term(word)
    term = next((keyword for keyword in search.keywords if keyword.key == wanted.key), wanted)
    holders = search.ranking.holders.get(term) or corpus.holders([term])[term]
    ids = corpus.chunks_of(file) & holders.anywhere if file else holders.anywhere or holders.named
    showing = [
        hit
        for hit in search.hits
        if hit.chunk in ids and (term.found_in(fold(hit.text)) or not holders.anywhere)
    ]
    return WordEvidence(
        term=word,
        tokens=tokens(term.stem or term.needle) if term in search.keywords else [],
        index_hits=corpus.index_hits(term, holders) if holders.whole else 0,
        index_chunks=len(holders.whole),
        stored_chunks=len(ids),
        place=_place(search, term, ids, showing) if ids else None,
        in_reply=bool(showing),
    )


def _place(search: WordSearch, term: Term, ids: set[int], showing: list[Hit]) -> WordPlace:
    """Returns the occurrence that came nearest to being shown."""
    corpus = search.corpus
    ranked = _ranked_chunks(search)
    nearest = [*(hit.chunk for hit in showing), *ranked, min(ids)]
    (chunk,) = corpus.chunks([next(chunk_id for chunk_id in nearest if chunk_id in ids)])
    entry = corpus.source(chunk.source)
    text = corpus.text(chunk)
    folded = corpus.folded(chunk.id)
    cuts = [(hit.start or 0, hit.end or 0) for hit in search.hits if hit.chunk == chunk.id]
    occurrences = list(term.occurrences(folded))
    places = [position_in(text, folded, occurrence) for occurrence in occurrences] or [0]
    is_other_form = occurrences and term.needle not in folded
    spelling = folded[occurrences[0].start : occurrences[0].end].decode() if is_other_form else ""
    offsets = {at: chunk.start + entry.encoding.size(text[:at]) for at in places}
    at = next((at for at in places if any(start <= offsets[at] < end for start, end in cuts)), places[0])
    return WordPlace(
        source=entry.name,
        chunk=chunk.id,
        chunk_size=chunk.end - chunk.start,
        byte_in_chunk=offsets[at] - chunk.start,
        byte=offsets[at],
        line=chunk.line + text.count("\n", 0, at),
        rank=ranked.index(chunk.id) + 1 if chunk.id in ranked else None,
        returned=bool(cuts),
        cut=[(max(start - chunk.start, 0), end - chunk.start) for start, end in cuts],
        spelling=spelling,
    )


def _ranked_chunks(search: WordSearch) -> list[int]:
    """Returns the hits' chunks, then the others that were read, then those that were only weighed."""
    weights = search.ranking.candidates
    choices = sorted(search.ranking.choices, key=lambda choice: (choice.chunk.superseded, -choice.score))
    shown = [chunk.id for chunk in search.chunks]
    read = [choice.chunk.id for choice in choices]
    weighed = sorted(weights, key=lambda chunk: (-weights[chunk], chunk))
    return list(dict.fromkeys(shown + read + weighed))
