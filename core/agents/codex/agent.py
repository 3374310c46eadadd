"""OpenAI's Codex."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.codex.settings import session_folders
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.model.listing import Listing, Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.reader import Reader

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record")


class Codex(Agent):
    name = "codex"
    title = "Codex"
    compact_command = "/compact"
    clear_command = "/new"
    resume_command = "codex resume {id}"
    records_folders = True
    session_variable = "CODEX_THREAD_ID"
    prompt_openings = ("You are Codex",)
    summary_openings = ("Another language model started to solve this problem",)
    summary_requests = ("You are performing a CONTEXT CHECKPOINT COMPACTION",)

    def recognises(self, record: dict[str, Any]) -> bool:
        return record.get("type") in _TYPES and "payload" in record

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.codex.reader import CodexReader

        return CodexReader(location)

    def folders(self) -> list[Path]:
        return session_folders()

    def locations(self) -> Iterator[Location]:
        from ctxtop.core.agents.codex import rollouts

        return rollouts.locations()

    def name_given_to(self, listing: Listing) -> str:
        from ctxtop.core.agents.codex import rollouts

        return rollouts.thread_name(listing.location.path, listing.id)

    def setup(self, origin: Origin) -> Setup:
        from ctxtop.core.agents.codex.settings import CodexSetup

        return CodexSetup(origin)


AGENT = Codex()
