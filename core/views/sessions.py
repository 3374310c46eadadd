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
    """Of the last call, or 0 if the provider's count is not on record."""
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
            each.short_id,
            each.agent,
            ago(each.modified.timestamp()),
            short_count(each.prompt_tokens),
            folder_name(each.project),
            one_line(each.title, 80),
        )
        for each in document.sessions
    )
    return table("", ("Session", "Agent", "Active", ">Prompt", "Project", "Title"), rows)
