"""The list of sessions."""

from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct

from ctxtop.core.base.document import Document
from ctxtop.core.base.text import ago, folder_name, one_line, short_count
from ctxtop.core.model.listing import Listing
from ctxtop.core.views.layout import Section, table


class ListedSession(Struct):
    id: str
    short_id: str
    """A start of the id that no other session in the list shares."""
    agent: str
    path: str
    prompt_tokens: int
    """Of the last call, as `report` gives it. 0 if there has been no call."""
    estimated: bool
    """The provider's count of that call is not on record, so `prompt_tokens` is an estimate."""
    model: str
    project: str
    """The folder that it works in."""
    title: str
    modified: datetime


class SessionList(Document):
    sessions: list[ListedSession]
    """Newest first."""
    unreadable: list[str]
    """What could not be listed, and why."""


def session_list(
    listings: Iterable[Listing], short_ids: dict[str, str], unreadable: list[str]
) -> SessionList:
    sessions = [
        ListedSession(
            id=listing.id,
            short_id=short_ids[listing.id],
            agent=listing.agent,
            path=str(listing.location),
            prompt_tokens=listing.prompt_tokens,
            estimated=listing.lacks_usage,
            model=listing.model,
            project=listing.cwd,
            title=listing.title,
            modified=datetime.fromtimestamp(listing.modified, UTC),
        )
        for listing in listings
    ]
    return SessionList(sessions=sessions, unreadable=unreadable)


def session_table(document: SessionList) -> Section:
    rows = (
        (
            session.short_id,
            session.agent,
            ago(session.modified.timestamp()),
            ("~" if session.estimated else "") + short_count(session.prompt_tokens),
            folder_name(session.project),
            one_line(session.title, 80),
        )
        for session in document.sessions
    )
    return table("", ("Session", "Agent", "Active", ">Prompt", "Project", "Title"), rows)
