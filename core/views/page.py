"""A result in both of its forms, worked out once."""

from typing import Generic, NamedTuple, TypeVar

from ctxtop.core.base.document import Document
from ctxtop.core.views.layout import Section

Shown = TypeVar("Shown", bound=Document, covariant=True)


class Page(NamedTuple, Generic[Shown]):
    document: Shown
    sections: list[Section]
    """The same in sentences and tables. Their rows may lead to blocks, which a document cannot hold."""
