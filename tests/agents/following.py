"""Checks that hold for every reader, and damage to try them on."""

import contextlib
import copy
import json

import msgspec
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location
from ctxtop.core.session.resuming import CALLS_WITH_BLOCKS, resume_session
from ctxtop.core.session.session import load_session
from ctxtop.core.views.report import session_report

quick = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])

JUNK = [None, True, -5, 1e300, 10**30, "", "x", "\ud83d", [], [1], [None], [[]], [{}], {}, {"type": 1}]
mutations = st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(JUNK)), min_size=1, max_size=4)


def lines(records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def load(path, data=None, thread=""):
    if data is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return load_session(Location(path, thread))


def catch_up(session):
    while session.advance():
        pass
    return session


def prompts(session):
    return [entry.prompt_tokens for entry in session.ledger.entries]


def last(session):
    return session.ledger.entries[-1].composition


def texts(session, number, category):
    return [session.reader.text(b) for b in session.ledger.window(number) if b.category is category]


def everything(session):
    """The whole ledger as data, having checked that it adds up and that each block's text is there."""
    ledger = session.ledger
    for entry in ledger.entries:
        window = ledger.window(entry.number)
        assert sum(window.values()) == sum(entry.composition.values()) == entry.prompt_tokens
        assert min(window.values()) > 0
    for block in ledger.lifetimes():
        assert len(session.reader.text(block).encode()) == block.size
    calls = [session_report(session, entry.number) for entry in ledger.entries]
    return msgspec.to_builtins((session_report(session), calls))


def assert_pieces_equal_whole(path, data, cuts):
    whole = everything(load(path, data))
    start = data.index(b"\n") + 1
    session = load(path, data[:start])
    for end in [*sorted(start + cut % (len(data) - start + 1) for cut in cuts), len(data)]:
        with path.open("ab") as file:
            file.write(data[path.stat().st_size : end])
        catch_up(session)
    assert everything(session) == whole


def assert_resumes(path, data, step=1, first=1):
    """Resuming after every `step` lines gives a whole read's figures. Returns the share of real resumes."""
    records, saved, resumed = data.splitlines(keepends=True), None, []
    whole = load(path, b"".join(records[:first]))
    for start in range(first, len(records), step):
        with path.open("ab") as file:
            file.writelines(records[start : start + step])
        session, saved = resume_session(Location(path), saved)
        assert _figures(session) == _figures(catch_up(whole))
        resumed.append(bool(session.ledger.resumed_at))
    return sum(resumed) / len(resumed)


def _figures(session):
    reader, recent = session.reader, session.ledger.entries[-CALLS_WITH_BLOCKS:]
    calls = [
        (e.number, e.call.usage, e.call.after_prompt, e.call.ends_turn, e.peak, e.growth) for e in recent
    ]
    compactions = [(each.before_call, each.automatic, each.tokens_before) for each in reader.compactions]
    composition = session.composition_now()
    return calls, compactions, composition, reader.activity, reader.id, reader.cwd, session.caveats()


def mutated(value, changes):
    """With some of its values, at any depth, swapped for junk."""
    value = copy.deepcopy(value)

    def places(container):
        for key in container if isinstance(container, dict) else range(len(container)):
            yield container, key
            if isinstance(container[key], dict | list):
                yield from places(container[key])

    for number, junk in changes:
        found = list(places(value))
        container, key = found[number % len(found)]
        container[key] = copy.deepcopy(junk)
    return value


def assert_survives(path, data=None):
    """Either a clear refusal, or a ledger that adds up."""
    session = None
    with contextlib.suppress(CtxtopError):
        session = load(path, data)
    if session:
        everything(session)
