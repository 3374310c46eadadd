"""Reading a small file that a person saved, in whatever encoding they chose."""

from pathlib import Path

from ctxtop.core.base.decoding import clean, detect_encoding
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.text import byte_size


def saved_text(path: Path, most_bytes: int, kind: str) -> str | None:
    """None if it is binary. `kind` says what the file should be, for the refusal of a large one."""
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise CtxtopError(f"{path} is over {byte_size(most_bytes)}, which is too large for {kind}.")
    encoding = detect_encoding(data)
    return clean(encoding.decode(data)) if encoding else None
