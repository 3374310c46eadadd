"""What `share` and `unshare` return, and how it is put to a person."""

from msgspec import Struct

from ctxtop.core.base.document import Document
from ctxtop.core.base.text import one_line, plural

OVERRIDES_RULES = "Sharing overrides the agents' own rules on what they may read."


class WithheldSource(Struct, kw_only=True):
    label: str
    reason: str


class SharingChange(Document):
    shared: bool
    """False if the sources were made private."""
    labels: list[str]
    folders: list[str]
    """The files that arrive later in these are treated in the same way."""
    withheld: list[WithheldSource]
    """Sources that were asked for, and that no agent may see."""


def sharing_lines(change: SharingChange) -> list[str]:
    lines = [f"Not shared: {one_line(source.label, 200)}, as {source.reason}." for source in change.withheld]
    if not (change.labels or change.folders):
        return lines
    what = (
        one_line(change.labels[0], 200) if len(change.labels) == 1 else plural(len(change.labels), "source")
    )
    if change.folders:
        what += f", and new files in {', '.join(one_line(folder, 200) for folder in change.folders)},"
    if change.shared:
        return [*lines, f"Shared {what} with every agent in this project. {OVERRIDES_RULES}"]
    return [*lines, f"Made {what} private. What an agent has already read stays in its transcript."]
