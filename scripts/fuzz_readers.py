"""Coverage-guided fuzzing of the readers and the ledger. Needs atheris.

python scripts/fuzz_readers.py FOLDER_OF_SMALL_TRANSCRIPTS -max_total_time=300 -timeout=5
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ctxtop"]):
    from ctxtop.core.agents import registry
    from ctxtop.core.base.errors import CtxtopError
    from ctxtop.core.model.records import Location
    from ctxtop.core.session.session import load_session
    from ctxtop.core.views.report import session_report

    list(registry.READERS)


def read(data):
    path.write_bytes(data)
    try:
        session = load_session(Location(path))
    except CtxtopError:
        return
    session_report(session)
    type(session.reader).glance(session.location)
    for entry in session.ledger.entries:
        assert sum(session.ledger.window(entry.number).values()) == entry.prompt_tokens
        assert sum(entry.composition.values()) == entry.prompt_tokens
        assert min(entry.composition.values()) >= 0
    for block in session.block_lifetimes():
        (block.label + session.reader.text(block)).encode()  # Raises on a lone surrogate.


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "session.jsonl"
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
