"""What OpenCode's `export` command prints: one session as one document."""

from typing import Any

import msgspec

from ctxtop.core.agents.opencode import version2
from ctxtop.core.agents.opencode.messages import OpenCodeReader
from ctxtop.core.agents.opencode.schema import OpenCodeInfo, OpenCodeMessage, OpenCodeRevert
from ctxtop.core.agents.reading.document import DocumentFollower
from ctxtop.core.agents.reading.jsonl import JsonlReader
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Address


class ExportReader(OpenCodeReader, JsonlReader[dict[str, Any]]):
    decoder = msgspec.json.Decoder(dict)

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._lines = self._document = DocumentFollower(location.path, "messages")
        self._revert: OpenCodeRevert | None = None

    def advance(self) -> bool:
        return super().advance() or self._revert_to(self._revert)

    def load(self, address: Address) -> Any:
        return _in_version1(super().load(address))

    def _take(self, record: dict[str, Any]) -> None:
        if self._document.is_header(self._address):
            self._take_session(record["info"])
        else:
            self._take_message(msgspec.convert(_in_version1(record), OpenCodeMessage, strict=False))

    def _take_session(self, fields: dict[str, Any]) -> None:
        info = msgspec.convert(fields, OpenCodeInfo, strict=False)
        self.id = info.id or self.id
        self.name = info.title or ""
        self._created = info.time.created
        self._revert = info.revert
        is_version2 = "location" in fields
        self._works_in(str(fields["location"]["directory"]) if is_version2 else info.directory)
        self._change_setup(version="2" if is_version2 else info.version)


def _in_version1(message: dict[str, Any]) -> dict[str, Any]:
    return message if "info" in message else version2.as_version1(message)
