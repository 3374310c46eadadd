"""Where `status` keeps its figures for a session between runs."""

import zlib
from pathlib import Path

from ctxtop.core.places import data_home


def note_path(session: str) -> Path:
    """`session` is the text of its location."""
    checksum = zlib.crc32(session.encode(errors="replace"))
    return data_home() / "status" / f"{Path(session).stem[-36:]}-{checksum:08x}.json"
