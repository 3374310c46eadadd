"""Times that agents write as numbers."""

from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

Milliseconds = Annotated[float, Meta(ge=0, le=1 << 44)]
"""Since 1970."""


def iso_time(milliseconds: float | None) -> str:
    """As the neutral records give a time. Empty for none."""
    if not milliseconds:
        return ""
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")
