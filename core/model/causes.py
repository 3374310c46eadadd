"""What a bill is put down to. Each kind of cause has one kind of remedy, and one colour in a chart."""

from enum import StrEnum


class CauseKind(StrEnum):
    PREFIX = "prefix"
    INSTRUCTIONS = "instructions"
    MESSAGES = "messages"
    THINKING = "thinking"
    FILES = "files"
    RESULTS = "results"
    EDITS = "edits"
    SUBAGENTS = "subagents"
    POLLING = "polling"
    COMPACTION = "compaction"
    COLD_CACHE = "cold_cache"
    CACHE_MISS = "cache_miss"
    OTHER = "other"

    @property
    def label(self) -> str:
        """Short enough for a legend."""
        return _LABELS.get(self) or self.capitalize()


_LABELS = {
    CauseKind.FILES: "Reads",
    CauseKind.SUBAGENTS: "Sub-agents",
    CauseKind.COMPACTION: "Compactions",
    CauseKind.COLD_CACHE: "Cold cache",
    CauseKind.CACHE_MISS: "Cache misses",
}

Cause = tuple[CauseKind, str]
"""A kind, and which file, command, server or reason it was. The name is empty for the kind in general."""

SERVER_MARK = " (MCP)"
"""Ends the name under which a server's results are counted."""
