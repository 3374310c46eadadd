"""The text that has left a session's window, as far as that session may have it back."""

import shlex
from functools import cache, lru_cache
from pathlib import Path

from msgspec.structs import replace

from ctxtop.core.agents.hook_events import SERVER
from ctxtop.core.base.errors import NothingFound
from ctxtop.core.base.jobs import IsCancelled
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.integrations.access import Access
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.search.engine import Hit
from ctxtop.core.search.index.options import SearchOptions
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.transcripts.addresses import TranscriptText
from ctxtop.core.search.transcripts.recall import OwnTranscript

# Files that the agent attached are left out: no call names them, so no rule could be applied.
_SPOKEN = (Category.USER, Category.ASSISTANT, Category.SUMMARY)
_REACH_BYTES = 4000  # How far around a slice a credential's name or its end may be.


class DroppedText:
    """Credentials come back masked, since the session may have been resumed under stricter rules."""

    def __init__(self, access: Access) -> None:
        transcript = access.caller.transcript
        self._transcript = _followed(transcript) if transcript and not access.fault else None
        self._may_recall = cache(access.may_recall)

    def search(self, query: Query, options: SearchOptions, cancelled: IsCancelled | None) -> list[Hit]:
        if self._transcript is None:
            return []
        hits = self._transcript.search(
            query, options.limit, context=options.context, skip=self._is_withheld, cancelled=cancelled
        )
        return [self._masked(hit) for hit in hits]

    def read(self, address: str) -> TranscriptText:
        if self._transcript is None:
            raise NothingFound(f"Nothing that has left this session's window has the address {address}.")
        return self._transcript.read(address, skip=self._is_withheld)

    def _masked(self, hit: Hit) -> Hit:
        found = self.read(hit.address)
        text = masked(hit.text, found.block, found.start, found.end)
        return replace(hit, text=text, title=mask_credentials(hit.title).text)

    def _is_withheld(self, block: Block) -> bool:
        if block.tool is None:
            return block.category not in _SPOKEN
        return not all(map(self._is_recallable, (block.tool, *block.tool.inner)))

    def _is_recallable(self, tool: ToolUse) -> bool:
        # What ctxtop returned is searched at its source, under the rules of today.
        if tool.server == SERVER or tool.program.startswith(SERVER):
            return False
        files = shlex.join([*(read.path for read in tool.files_read), *tool.files_written])
        return self._may_recall(f"{tool.command or tool.subject} {files}")


def masked(text: str, block: bytes, start: int, end: int) -> str:
    """`text`, which is those bytes of `block`, without its credentials."""
    before = block[max(start - _REACH_BYTES, 0) : start]
    after = block[end : end + _REACH_BYTES]
    return mask_credentials(text, before.decode(errors="replace"), after.decode(errors="replace")).text


@lru_cache(maxsize=8)
def _followed(transcript: str) -> OwnTranscript:
    return OwnTranscript(Location(Path(transcript)))
