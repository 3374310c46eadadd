"""Why context-mode's reply lacks a word that its store holds, or what is amiss with a reply that has it."""

from ctxtop.core.base.text import byte_size, plural
from ctxtop.core.search.context_mode.predict import CLI, INTENT, Route
from ctxtop.core.search.context_mode.terms import SHORTEST_TRIGRAM, trigram_terms
from ctxtop.core.search.context_mode.tracing import Obstacle, WordTrace
from ctxtop.core.search.diagnosis.wording import NO_FIX, index_here, quoted, search_for, short
from ctxtop.core.search.engine import Evidence
from ctxtop.core.search.findings import Finding, Question, Stage
from ctxtop.core.search.matcher import query_words


def explain(evidence: Evidence, term: WordTrace, route: Route, question: Question) -> Finding:
    place, chunk, word = term.place, term.chunk, quoted(term.term)
    assert place and chunk
    name, size, limit = short(chunk.source.label), byte_size(place.chunk_size), evidence.trace.limit
    chunks = f"one chunk of {size}" if chunk.source.chunk_count == 1 else f"a chunk of {size}"
    stored = f"{word} is stored at byte {place.byte_in_chunk:,} of {chunks} from {name}"
    index = index_here(chunk.source.file)
    alone = search_for(term.term, f"Search for {word} alone.") if len(evidence.trace.terms) > 1 else index

    match term.obstacle:
        case None:
            return _found(evidence, term, route)
        case Obstacle.FILTER if question.kind not in ("", chunk.kind):
            cause = (
                f"{word} is stored in {name} as {chunk.kind}, and the search asks only for {question.kind}."
            )
            return Finding(
                Stage.WRONG_SCOPE, "filter", cause, "Leave the type out: only fenced text is code."
            )
        case Obstacle.FILTER:
            scope = f"labels with {quoted(question.source)}" if question.source else "its own run's output"
            cause = (
                f"{word} is stored under {quoted(chunk.source.label)}, and the search covers only {scope}."
            )
            return Finding(Stage.WRONG_SCOPE, "filter", cause, "Call ctx_search with no source filter.")
        case Obstacle.SESSION:
            cause = (
                f"{word} is stored in {name} by a session that this project has no record of, "
                "so the plugin hides it."
            )
            unknown = (
                "A server started without CONTEXT_MODE_PROJECT_DIR hides nothing; "
                "the store does not say how it ran."
            )
            return Finding(
                Stage.WRONG_SCOPE, "other_session", cause, 'Search with project: "global".', None, unknown
            )
        case Obstacle.TAKEN_FOR_OPTION:
            cause = (
                f"{word} is stored in {name}, but the CLI takes a query that starts with -- for an option."
            )
            return Finding(Stage.NO_MATCH, "taken_for_option", cause, *search_for(question.query.lstrip("-")))
        case Obstacle.TERM_DROPPED:
            stage = Stage.NO_MATCH if place.rank is None else Stage.NOT_RETURNED
            cause = (
                f"{word} is stored in {name}, but context-mode drops it from "
                "the query as a stop word or operator."
            )
            return Finding(
                stage, "stop_word", cause, *(index if len(term.term) < SHORTEST_TRIGRAM else alone)
            )
        case Obstacle.UNMATCHED if term.term.lower() not in query_words(question.query.lower()):
            cause = (
                f"{word} is stored in {name}, but its chunk has no word of the query, "
                "and synonyms do not match."
            )
            return Finding(Stage.NO_MATCH, "other_words", cause, *search_for(term.term))
        case Obstacle.UNMATCHED if term.term.isalnum() and len(term.term) < SHORTEST_TRIGRAM:
            cause = (
                f"{word} is stored in {name} inside a longer word, "
                "and a part under 3 characters cannot match."
            )
            return Finding(
                Stage.NO_MATCH, "too_short", cause, f"Add a neighbouring character. {index[0]}", index[1]
            )
        case Obstacle.UNMATCHED:
            asked = trigram_terms(term.term)
            became = f"looks for {quoted(*asked)}" if asked else "has nothing left to look for"
            cause = (
                f"{word} is stored in {name}, but context-mode drops punctuation from the query and {became}."
            )
            return Finding(Stage.NO_MATCH, "punctuation", cause, *index)
        case Obstacle.SAME_TITLE:
            cause = (
                f"{word} is stored in {name}, but another chunk titled {quoted(chunk.title)} takes its place."
            )
            return Finding(Stage.NOT_RETURNED, "same_title", cause, *alone)
        case Obstacle.RANK:
            cause = (
                f"{word} is stored in {name}, but its chunk has rank {place.rank:,} "
                f"and the reply takes only {limit}."
            )
            return Finding(Stage.NOT_RETURNED, "ranked_out", cause, *alone)
        case Obstacle.NUL:
            cause = (
                f"{word} matches in {name}, but context-mode stops reading at a NUL byte, as in UTF-16 text."
            )
            return Finding(Stage.NOT_IN_SLICE, "nul_byte", cause, *index)
        case Obstacle.START_ONLY:
            cause = f"{stored}, but the CLI's reply stops at the chunk's first {CLI.characters} characters."
            return Finding(Stage.NOT_IN_SLICE, "start_only", cause, *index)
        case Obstacle.FIRST_LINE_ONLY:
            cause = (
                f"{stored}, but the preview shows only {INTENT.characters} "
                "characters of the chunk's first line."
            )
            follow_up = search_for(term.term, f"Follow the run with ctx_search for {word} alone.")
            return Finding(Stage.NOT_IN_SLICE, "first_line_only", cause, *follow_up)
        case Obstacle.UNLOCATED:
            cause = f"{stored}, but the snippet is cut around whole-word matches only, and this is not one."
            return Finding(Stage.NOT_IN_SLICE, "not_located", cause, *alone)
        case Obstacle.SNIPPET_SPENT:
            rivals = [each.term for each in evidence.trace.terms if each.in_reply and each.tokens]
            spent_on = f"earlier matches of {quoted(*rivals)}" if rivals else "earlier matches of its stem"
            cause = f"{stored}, but the reply's {route.characters:,} characters are spent on {spent_on}."
            return Finding(Stage.NOT_IN_SLICE, "snippet_spent", cause, *alone)


def _found(evidence: Evidence, term: WordTrace, route: Route) -> Finding:
    """The word is in the reply. Say what a reader could still be misled about."""
    assert term.place and term.chunk
    found = f"The reply holds {quoted(term.term)}"
    index = index_here(term.chunk.source.file)
    false = next((each for each in evidence.false_hits if each.reason == "no_operators"), None)
    if false:
        return Finding(
            Stage.FOUND, false.reason, f"{found}, but {false.cause}", "Search for plain words only."
        )
    if term.same_title_chunks:
        cause = (
            f"{found}, but hides {plural(term.same_title_chunks, 'more chunk')} with it, "
            "because chunks with one title and one source count as one."
        )
        return Finding(Stage.FOUND, "same_title", cause, *index)
    if term.stored_chunks > term.returned_chunks and len(evidence.trace.reply.hits) == evidence.trace.limit:
        cause = (
            f"{found}, but returns only {term.returned_chunks} of the "
            f"{term.stored_chunks:,} chunks that have it, "
            f"because it takes {plural(evidence.trace.limit, 'result')}."
        )
        fix = (
            "Raise --limit." if route is CLI else "Narrow the query or its source: a higher limit is ignored."
        )
        return Finding(Stage.FOUND, "result_cap", cause, fix)
    if term.occurrences > term.shown_occurrences > 0:
        cause = (
            f"{found}, but shows only {term.shown_occurrences} of at least "
            f"{term.occurrences:,} occurrences in its chunk."
        )
        return Finding(Stage.FOUND, "later_occurrences", cause, *index)
    if evidence.false_hits:
        false = evidence.false_hits[0]
        return Finding(
            Stage.FOUND, false.reason, f"{found}, but {false.cause}", "Rely only on the hits that hold it."
        )
    where = f"byte {term.place.byte_in_chunk:,} of a chunk of {byte_size(term.place.chunk_size)}"
    return Finding(
        Stage.FOUND, "found", f"{found}, from {where} in {short(term.chunk.source.label)}.", NO_FIX
    )
