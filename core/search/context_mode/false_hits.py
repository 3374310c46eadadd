"""The hits in a reply of context-mode's that are not what they seem."""

import re
from collections.abc import Iterator

from ctxtop.core.search.context_mode.matches import WORDS, contains, spans
from ctxtop.core.search.context_mode.predict import Prediction
from ctxtop.core.search.diagnosis.wording import quoted, short
from ctxtop.core.search.engine import Reply
from ctxtop.core.search.findings import FalseHit
from ctxtop.core.search.matcher import is_filler


def false_hits_in(prediction: Prediction, reply: Reply) -> Iterator[FalseHit]:
    snapshot = prediction.snapshot
    excluded = re.findall(r"\bNOT\s+(\w+)", reply.query)
    phrases = re.findall(r'"(\S[^"]* [^"]*\S)"', reply.query)
    for chunk, hit in zip(prediction.results, reply.hits, strict=True):
        source = hit.source
        name = short(hit.source)
        text = snapshot.text(chunk)
        if hit.file_state == "gone":
            yield FalseHit(
                "deleted_file", source, f"{name} has been deleted, and its text is still returned."
            )
        for old, new in prediction.corrections.items():
            swap = f"{quoted(new)} in place of {quoted(old)}"
            cause = f"context-mode silently searches for {swap}, by fuzzy matching."
            yield FalseHit("respelled", source, cause, (old,))
        for word in excluded:
            if chunk.rowid in snapshot.holding(word):
                cause = f"NOT is ignored, so a hit in {name} has {quoted(word)}."
                yield FalseHit("no_operators", source, cause, (word,))
        for phrase in phrases:
            if not contains(text, phrase):
                cause = f"quotes are ignored, so a hit in {name} lacks the phrase {quoted(phrase)}."
                yield FalseHit("no_operators", source, cause)
        if prediction.corrections:
            continue
        matched = [word for word in hit.missing if chunk.rowid in snapshot.matching(WORDS, [word])]
        for word in matched:
            yield _matched_another_word(word, f"{text}\n{hit.title}", source)
        if lacking := tuple(word for word in hit.missing if word not in matched and not is_filler(word)):
            cause = f"words are joined with OR, so a hit in {name} lacks {quoted(*lacking)}."
            yield FalseHit("any_word", source, cause, lacking)


def _matched_another_word(word: str, text: str, source: str) -> FalseHit:
    seen = next((text[start:end] for start, end in spans(text, WORDS, [word])), "")
    other = f"{quoted(seen)} in {short(source)}"
    if word.isalnum():
        return FalseHit("stemmed", source, f"stemming makes {quoted(word)} match {other}.", (word,))
    cause = f"symbols are dropped, so {quoted(word)} matches {other}."
    return FalseHit("symbols_dropped", source, cause, (word,))
