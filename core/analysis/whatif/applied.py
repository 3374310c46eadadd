"""The record of the changes that `whatif --apply` made, for taking them back and for marking their day."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ctxtop.core.agents.settings.reading import read_bytes
from ctxtop.core.agents.settings.setup import repository_root
from ctxtop.core.base.atomic import write_atomically
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.json_values import Settings
from ctxtop.core.base.paths import data_home
from ctxtop.core.base.private_files import make_private_folder
from ctxtop.core.model.quota import LATEST_TIME

ChangeKind = Literal[
    "follow_verdict",
    "auto_compact_size",
    "compact_after_turn",
    "compact_before_idle",
    "output_cap",
    "long_cache",
    "long_subagent_cache",
    "drop_server",
    "drop_tools",
    "drop_skills",
    "drop_memory",
]


class AppliedChange(Struct, frozen=True):
    time: Annotated[float, Meta(ge=0, lt=LATEST_TIME)]
    """A Unix time."""
    kind: ChangeKind
    title: str
    agent: str
    """As JSON output names it: `claude-code`."""
    project: str
    """Empty if the change holds in every project."""
    file: str
    size: int = 0
    subjects: tuple[str, ...] = ()
    """The servers, tools, skills or files that it turned off."""
    added: Settings = {}
    """The values that it wrote, nested as in the file."""
    replaced: Settings = {}
    """What the file had under the same keys. A list or an object stands for itself, without its entries."""
    made_the_file: bool = False


def applied_changes(project: Path | None = None) -> list[AppliedChange]:
    """The changes that have not been taken back, oldest first. With a project, those that hold in it."""
    try:
        changes = msgspec.json.decode(read_bytes(record_file()) or b"[]", type=list[AppliedChange])
    except msgspec.DecodeError as error:
        raise CtxtopError(
            f"{record_file()} is damaged ({error}). Delete it to forget the changes that were applied."
        ) from None
    if project is None:
        return changes
    places = ("", str(project), str(repository_root(project)))
    return [change for change in changes if change.project in places]


def save_applied_changes(changes: list[AppliedChange]) -> None:
    make_private_folder(data_home())
    write_atomically(record_file(), msgspec.json.format(msgspec.json.encode(changes)))


def record_file() -> Path:
    return data_home() / "applied-changes.json"
