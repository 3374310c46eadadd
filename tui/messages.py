"""What tabs ask of the session's screen, and what screens ask of the app."""

from collections.abc import Collection
from dataclasses import dataclass

from textual.message import Message

from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block
from ctxtop.tui.viewable import Viewable


@dataclass
class GoTo(Message):
    """Select a call, and show a block of it in the Window tab if one is given."""

    number: int
    block: Block | None = None
    viewable: Viewable | None = None


@dataclass
class Visit(Message):
    """Open another session, from which Escape leads back."""

    location: Location
    role: str
    call: int = 0
    viewable: Viewable | None = None


@dataclass
class ShowInViewer(Message):
    viewable: Viewable | None
    full_size: bool = False
    passive: bool = False
    """Nobody asked for it, so it gives way to what the other pane is showing."""


@dataclass
class StoresChanged(Message):
    purged: Collection[str] = ()
    """The labels of sources that are gone."""


@dataclass
class ShowTable(Message):
    is_picker: bool
    awaits_session: bool = False
    """The table stands in for a project that has no session yet."""


class LeaveTable(Message):
    """Show the session that was open behind the table."""


@dataclass
class SessionChosen(Message):
    location: Location
    folder: str = ""
    """Where the session works, if that is known."""
    is_live: bool = False
