"""Why context-mode's reply lacks a word that its store holds, or what is amiss with a reply that has it."""

from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.context_mode.predict import CLI, route_named
from ctxtop.core.search.context_mode.terms import SHORTEST_TRIGRAM, trigram_terms
from ctxtop.core.search.context_mode.tracing import Obstacle, StoredWord
from ctxtop.core.search.diagnosis.wording import NO_FIX, index_here, quoted, search_for, short
from ctxtop.core.search.findings import Evidence, Finding, Question, Stage
from ctxtop.core.search.matcher import query_words
from ctxtop.core.search.traces import WordEvidence


def why_missing(evidence: Evidence, term: WordEvidence, fate: StoredWord, question: Question) -> Finding:
    """The sentence and the fix for each obstacle."""
    assert fate.obstacle
    trace = evidence.trace
    place = fate.place
    chunk = fate.chunk
    word = quoted(term.term)
    name = short(chunk.source.label)
    characters = route_named(trace.reply.route).characters
    chunks = f"{'one' if chunk.source.chunk_count == 1 else 'a'} chunk of {byte_size(place.chunk_size)}"
    stored = f"{word} is stored in {name}"
    stored_at = f"{word} is stored at byte {place.byte_in_chunk:,} of {chunks} from {name}"
    index = index_here(chunk.source.file)
    alone = search_for(term.term, f"Search for {word} alone.") if len(trace.terms) > 1 else index
    is_short = len(term.term) < SHORTEST_TRIGRAM

    match fate.obstacle:
        case Obstacle.FILTER if question.kind not in ("", chunk.kind):
            cause = f"{stored} as {chunk.kind}, and the search asks only for {question.kind}."
            fix = "Leave the type out: only fenced text is code."
            return Finding(Stage.WRONG_SCOPE, "filter", cause, fix)
        case Obstacle.FILTER:
            label = quoted(chunk.source.label)
            scope = f"labels with {quoted(question.source)}" if question.source else "its own run's output"
            cause = f"{word} is stored under {label}, and the search covers only {scope}."
            return Finding(Stage.WRONG_SCOPE, "filter", cause, "Call ctx_search with no source filter.")
        case Obstacle.SESSION:
            cause = f"{stored} by a session that this project has no record of, so the plugin hides it."
            fix = 'Search with project: "global".'
            unknown = (
                "A server started without CONTEXT_MODE_PROJECT_DIR hides nothing; "
                "the store does not say how it ran."
            )
            return Finding(Stage.WRONG_SCOPE, "other_session", cause, fix, unknown=unknown)
        case Obstacle.TAKEN_FOR_OPTION:
            cause = f"{stored}, but the CLI takes a query that starts with -- for an option."
            return Finding(Stage.NO_MATCH, "taken_for_option", cause, *search_for(question.query.lstrip("-")))
        case Obstacle.TERM_DROPPED:
            stage = Stage.NO_MATCH if place.rank is None else Stage.NOT_RETURNED
            cause = f"{stored}, but context-mode drops it from the query as a stop word or operator."
            return Finding(stage, "stop_word", cause, *(index if is_short else alone))
        case Obstacle.UNMATCHED if term.term.lower() not in query_words(question.query.lower()):
            cause = f"{stored}, but its chunk has no word of the query, and synonyms do not match."
            return Finding(Stage.NO_MATCH, "other_words", cause, *search_for(term.term))
        case Obstacle.UNMATCHED if term.term.isalnum() and is_short:
            cause = f"{stored} inside a longer word, and a part under 3 characters cannot match."
            fix, action = index
            return Finding(Stage.NO_MATCH, "too_short", cause, f"Add a neighbouring character. {fix}", action)
        case Obstacle.UNMATCHED:
            asked = trigram_terms(term.term)
            became = f"looks for {quoted(*asked)}" if asked else "has nothing left to look for"
            cause = f"{stored}, but context-mode drops punctuation from the query and {became}."
            return Finding(Stage.NO_MATCH, "punctuation", cause, *index)
        case Obstacle.SAME_TITLE:
            cause = f"{stored}, but another chunk titled {quoted(chunk.title)} takes its place."
            return Finding(Stage.NOT_RETURNED, "same_title", cause, *alone)
        case Obstacle.RANK:
            cause = f"{stored}, but its chunk has rank {place.rank:,} and the reply takes only {trace.limit}."
            return Finding(Stage.NOT_RETURNED, "ranked_out", cause, *alone)
        case Obstacle.NUL:
            cause = (
                f"{word} matches in {name}, but context-mode stops reading at a NUL byte, as in UTF-16 text."
            )
            return Finding(Stage.NOT_IN_SLICE, "nul_byte", cause, *index)
        case Obstacle.START_ONLY:
            cause = f"{stored_at}, but the CLI's reply stops at the chunk's first {characters} characters."
            return Finding(Stage.NOT_IN_SLICE, "start_only", cause, *index)
        case Obstacle.FIRST_LINE_ONLY:
            cause = (
                f"{stored_at}, but the preview shows only {characters} characters of the chunk's first line."
            )
            follow_up = search_for(term.term, f"Follow the run with ctx_search for {word} alone.")
            return Finding(Stage.NOT_IN_SLICE, "first_line_only", cause, *follow_up)
        case Obstacle.UNLOCATED:
            cause = (
                f"{stored_at}, but the snippet is cut around whole-word matches only, and this is not one."
            )
            return Finding(Stage.NOT_IN_SLICE, "not_located", cause, *alone)
        case Obstacle.SNIPPET_SPENT:
            rivals = [rival.term for rival in trace.terms if rival.in_reply and rival.tokens]
            spent_on = f"earlier matches of {quoted(*rivals) if rivals else 'its stem'}"
            cause = f"{stored_at}, but the reply's {characters:,} characters are spent on {spent_on}."
            return Finding(Stage.NOT_IN_SLICE, "snippet_spent", cause, *alone)


def found(evidence: Evidence, term: WordEvidence, fate: StoredWord) -> Finding:
    """The word is in the reply. Say what a reader could still be misled about."""
    trace = evidence.trace
    place = fate.place
    source = fate.chunk.source
    holds = f"The reply holds {quoted(term.term)}"
    if false := next((hit for hit in evidence.false_hits if hit.reason == "no_operators"), None):
        cause = f"{holds}, but {false.cause}"
        return Finding(Stage.FOUND, false.reason, cause, "Search for plain words only.")
    if fate.same_title_chunks:
        cause = (
            f"{holds}, but hides {plural(fate.same_title_chunks, 'more chunk')} with it, "
            "because chunks with one title and one source count as one."
        )
        return Finding(Stage.FOUND, "same_title", cause, *index_here(source.file))
    if term.stored_chunks > fate.returned_chunks and len(trace.reply.hits) == trace.limit:
        cause = (
            f"{holds}, but returns only {fate.returned_chunks} of the {term.stored_chunks:,} chunks "
            f"that have it, because it takes {plural(trace.limit, 'result')}."
        )
        narrow = "Narrow the query or its source: a higher limit is ignored."
        fix = "Raise --limit." if trace.reply.route == CLI.name else narrow
        return Finding(Stage.FOUND, "result_cap", cause, fix)
    if fate.occurrences > fate.shown_occurrences > 0:
        share = f"{fate.shown_occurrences} of at least {fate.occurrences:,}"
        cause = f"{holds}, but shows only {share} occurrences in its chunk."
        return Finding(Stage.FOUND, "later_occurrences", cause, *index_here(source.file))
    if false := next(iter(evidence.false_hits), None):
        cause = f"{holds}, but {false.cause}"
        return Finding(Stage.FOUND, false.reason, cause, "Rely only on the hits that hold it.")
    where = f"byte {place.byte_in_chunk:,} of a chunk of {byte_size(place.chunk_size)}"
    return Finding(Stage.FOUND, "found", f"{holds}, from {where} in {short(source.label)}.", NO_FIX)
