"""What a compaction keeps, as an agent's setup tells it to the advice."""

from msgspec import Struct


class Retention(Struct, frozen=True):
    """What an agent's compaction leaves besides the prefix and the instructions."""

    summary_tokens: int = 5000
    """With whatever else the agent writes anew."""
    recent_tokens: int = 0
    """The newest messages, kept as they were."""
    user_tokens: int = 0
    """The most that is kept of the person's own messages."""
    recent_files: int = 0
    """How many of the files that were last used are attached again."""
    file_tokens: int = 0
    """A larger file is only named."""
