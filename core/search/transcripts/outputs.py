"""Where the whole of a result is, when the transcript has only its start or the hook's record of it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import file_digest
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field

from ctxtop.core.agents.agent import SideFile
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category
from ctxtop.core.session.session import Session

if TYPE_CHECKING:
    from ctxtop.core.search.store.catalog import SourceRow
    from ctxtop.core.search.store.store import Store

# The first line of the hook's record. An agent may put a line number or a header before it.
_RECORD = r"Stored as session-[^\n]+ \| sha256 ([0-9a-f]{8}) \|"
_RECORD_CHARACTERS = 1000


class KeptText(NamedTuple):
    """A result in the store of the session that it was kept out of."""

    store: "Store"
    entry: "SourceRow"


class SavedOutputs(Struct, dict=True):
    """A result can name any path or label, so only these are ever opened for one session."""

    files: Mapping[str, str] = field(default_factory=dict)  # Paths, by name.
    kept: Sequence[KeptText] = ()

    @classmethod
    def of(
        cls, location: Location, files: Iterable[SideFile], kept: Iterable[KeptText] = ()
    ) -> "SavedOutputs":
        """Some agents put only the start of a session's id in its path, and some outputs name no session."""
        where = str(location)
        return cls(
            {os.path.basename(file.path): file.path for file in files if file.session[:8] in where},
            [each for each in kept if is_store_of(each.store, where)],
        )

    def __bool__(self) -> bool:
        return bool(self.files or self.kept)

    def whole_result(self, session: Session, block: Block) -> str:
        """The whole of a result that may have been cut or kept out. Empty for any other block."""
        if block.category is not Category.TOOL_RESULTS:
            return ""
        if self:
            with suppress(OSError, CtxtopError):  # It has been cleared away since it was listed.
                if text := self._saved_text(session, block):
                    return text
        return session.reader.stored_text(block)

    def _saved_text(self, session: Session, block: Block) -> str:
        if digest := kept_out_digest(session.reader.text(block)):
            for store, entry in self.kept:
                if entry.sha256.startswith(digest):
                    return entry.encoding.decode(store.get(entry.pinned, log=False))
            path = self._files_by_digest.get(digest)
        else:
            cut = session.reader.cut(block)
            path = self.files.get(PureWindowsPath(cut.saved_at).name) if cut and cut.saved_at else None
        return Path(path).read_bytes().decode(errors="replace") if path else ""

    @cached_property
    def _files_by_digest(self) -> dict[str, str]:
        """The record took the place of the words in which the agent named its file."""
        found = {}
        for path in self.files.values():
            with suppress(OSError), open(path, "rb") as file:
                found[file_digest(file, "sha256").hexdigest()[:8]] = path
        return found


def kept_out_digest(sent: str) -> str:
    """The start of the whole result's digest, if the hook sent its record in that result's place."""
    record = re.search(_RECORD, sent[:_RECORD_CHARACTERS])
    return record[1] if record else ""


def is_store_of(store: "Store", location: str) -> bool:
    return (store.session or "").partition("/")[0][:8] in location


def output_files(session: Session) -> list[SideFile]:
    """The files in which the session's agent has saved long results."""
    try:
        return [file for file in session.agent.side_files() if file.is_output]
    except CtxtopError:
        return []
