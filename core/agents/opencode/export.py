"""What `opencode export` prints: one session as one document."""

import msgspec

from ctxtop.core.agents.opencode.messages import MessageReader
from ctxtop.core.agents.opencode.schema import Message
from ctxtop.core.agents.reading.document import DocumentFollower
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.records import Location


class ExportReader(MessageReader, JsonlReader[Message]):
    decoder = msgspec.json.Decoder(Message, strict=False)

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._lines = DocumentFollower(location.path, "messages")

    def _take(self, record: Message) -> None:
        info = record.info
        if record.parts is None and not info.role:
            self.id, self.cwd, self._created = info.id or self.id, info.directory, info.time.created
        else:
            self._take_message(record)
