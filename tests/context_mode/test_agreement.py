"""ctxtop's prediction against the real program's reply."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxtop.core.search.context_mode.store import RunningProgram, find_stores
from tests.context_mode import samples

QUERIES = 200


def shown(reply):
    # A cut through an emoji leaves half of it, and a last ellipsis depends on matches that are never shown.
    return sorted(
        (hit.title, hit.text.replace("\ufffd", "").strip().rstrip("…").strip()) for hit in reply.hits
    )


def has(reply, word):
    return any(word.lower() in f"{title}\n{text}".lower() for title, text in shown(reply))


@pytest.mark.parametrize("route", ["mcp", "cli"])
def test_predictions_agree_with_the_real_program(program, project, route):
    rng = random.Random(route)
    files = samples.files(rng)
    asked = samples.queries(rng, list(files.values()), QUERIES)
    with program.server() as server, ThreadPoolExecutor(2) as pool:
        for name, text in files.items():
            (project / name).write_bytes(text.encode())
            server.call("ctx_index", path=str(project / name))
        server.call("ctx_execute", language="shell", code="cat events.jsonl", intent="orders")
        (store,) = find_stores(project)
        running = RunningProgram(program, server, store.path)
        predicted = [store.search(query, route=route) for query, _ in asked]
        real = list(pool.map(lambda pair: running.search(pair[0], route=route), asked))

    cases = list(zip(asked, predicted, real, strict=True))
    wrong = [query for (query, word), ours, theirs in cases if has(ours, word) != has(theirs, word)]
    other_text = [query for (query, _), ours, theirs in cases if shown(ours) != shown(theirs)]
    holding = sum(has(theirs, word) for (_, word), _, theirs in cases)
    print(f"{route}: {len(wrong)} wrong, {len(other_text)} differ in text, {holding} hold the word")
    assert QUERIES * 0.1 < holding < QUERIES * 0.9, "always guessing one way must not pass"
    assert len(wrong) <= QUERIES * 0.02, wrong
    assert len(other_text) <= QUERIES * 0.02, other_text
