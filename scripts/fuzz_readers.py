"""Damages small transcripts at random, and checks that each is refused clearly or read consistently.

python scripts/fuzz_readers.py FILE... [--rounds 500] [--seed 1]

Files beside one that start with the same name are copied too, since some sessions are made of several.
"""

import argparse
import contextlib
import json
import random
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from ctxtop.core.api.advice import advise
from ctxtop.core.api.audit import audit_page, search_log
from ctxtop.core.api.brief import brief
from ctxtop.core.api.session import open_session
from ctxtop.core.api.usage import usage
from ctxtop.core.api.whatif import whatif
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.views.report import session_report

JUNK = [
    None,
    True,
    -5,
    0,
    1e300,
    10**30,
    "",
    "x",
    "\0",
    "\ud83d",
    "../x",
    [],
    [1],
    [None],
    [[]],
    [{}],
    {},
    {"type": 1},
]


def places(value):
    """Every container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def with_changed_values(data, chance):
    """Still JSON, but with values swapped for junk or for each other, removed or repeated."""
    try:
        records = [json.loads(data)]
        is_document = True
    except ValueError:
        records = [json.loads(line) for line in data.splitlines()]
        is_document = False
    for _ in range(chance.randint(1, 6)):
        found = list(places(records[0] if is_document else records)) or [([0], 0)]
        (container, key) = chance.choice(found)
        (other, other_key) = chance.choice(found)
        borrowed = json.loads(json.dumps(chance.choice([chance.choice(JUNK), other[other_key]])))
        if chance.random() < 0.2:
            del container[key]
        elif isinstance(container, list) and chance.random() < 0.5:
            container.insert(key, borrowed)
        else:
            container[key] = borrowed
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def with_changed_bytes(data, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 1, 50, len(data)])
        data = data[:start] + chance.choice([b"", b"\n", b"\0", b'"', b"}", chance.randbytes(3)]) + data[end:]
    return data


def check(path):
    session = open_session(path)
    session_report(session)
    session.agent.peek(session.location)
    session.window_now()
    assert session.reader.activity.state
    for entry in session.ledger.entries:
        assert sum(session.ledger.window(entry.number).values()) == entry.prompt_tokens
        assert min(entry.composition.values()) >= 0
    for block in session.block_lifetimes():
        assert len(session.reader.text(block).encode()) == block.size
        (block.label + session.reader.stored_text(block)).encode()  # Raises on a lone surrogate.
    for subagent in session.reader.subagents():
        with contextlib.suppress(CtxtopError):
            open_session(subagent.location)
    audit_page(search_log(session, rerun=False))
    with contextlib.suppress(CtxtopError):  # These need a call.
        brief(session)
        brief(session, handover=True)
        advise(session)
        usage(session)
        whatif(session)


def fuzz(sample, rounds, seed):
    counts = Counter()
    data = sample.read_bytes()
    faults = set()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, sample.parent.name, sample.name)
        path.parent.mkdir()
        for sibling in filter(Path.is_file, sample.parent.glob(f"{sample.name.partition('.')[0]}.*")):
            shutil.copyfile(sibling, path.with_name(sibling.name))
        for number in range(rounds):
            chance = random.Random(f"{seed}-{number}")
            path.write_bytes((with_changed_values if number % 4 else with_changed_bytes)(data, chance))
            try:
                check(path)
                counts["read"] += 1
            except CtxtopError:
                counts["refused"] += 1
            except Exception as error:
                counts["faults"] += 1
                if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in faults:
                    faults.add(place)
                    print(f"{sample}, round {number}:\n{traceback.format_exc(-4)}", file=sys.stderr)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    failed = False
    for file in args.files:
        found = fuzz(file.absolute(), args.rounds, args.seed)
        print(f"{file}: {found['read']} read, {found['refused']} refused, {found['faults']} faults")
        failed = failed or bool(found["faults"])
    sys.exit(failed)
