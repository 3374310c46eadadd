"""What `brief` reports."""

from ctxtop.core.views.document import Document


class Brief(Document):
    text: str
    """The instruction, as one paragraph. It is empty if the session has nothing to keep."""
    line: str
    """What to type to the agent: its command, and the instruction if that command takes one."""
    tokens: int
    """An estimate of `text`."""
