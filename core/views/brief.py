"""What `brief` reports."""

from ctxtop.core.base.document import Document


class Brief(Document):
    text: str
    """The instruction, as one paragraph. It is empty if the session has nothing to keep."""
    line: str
    """What to paste: the agent's command and, if that takes one, as much instruction as a paste may hold."""
    tokens: int
    """An estimate of `text`."""
