"""Logs of raw requests to a model's API, as a proxy writes them."""

from typing import TYPE_CHECKING, Any

from ctxtop.core.agents.agent import Agent
from ctxtop.core.agents.registry import agent_named
from ctxtop.core.agents.settings.setup import Origin, Setup
from ctxtop.core.model.listing import Location

if TYPE_CHECKING:
    from ctxtop.core.agents.reading.document import JsonDocument
    from ctxtop.core.agents.reading.reader import Reader


class RequestLog(Agent):
    name = "raw"
    title = "API request log"

    def recognises(self, record: dict[str, Any]) -> bool:
        if not {"record", "request", "body"} & record.keys():
            return False
        from ctxtop.core.agents.request_log.exchanges import is_exchange

        return is_exchange(record)

    def recognises_document(self, document: "JsonDocument") -> bool:
        from ctxtop.core.agents.request_log.exchanges import holds_exchanges

        return holds_exchanges(document)

    def reader(self, location: Location) -> "Reader":
        from ctxtop.core.agents.request_log.reader import RequestLogReader

        return RequestLogReader(location)

    def setup(self, origin: Origin) -> Setup:
        """That of the agent which sent the requests, if it is known."""
        return agent_named(origin.client).setup(origin) if origin.client else Setup(origin)


AGENT = RequestLog()
