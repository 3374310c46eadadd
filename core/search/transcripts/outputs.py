"""Where the whole of a result is, when the transcript has only its start or the hook's record of it."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import file_digest
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

from ctxtop.core.agents.agent import SideFile
from ctxtop.core.agents.reading.opening import lines_of
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category
from ctxtop.core.search.matcher import holds
from ctxtop.core.session.session import Session, ToolRun

if TYPE_CHECKING:
    from ctxtop.core.search.store.catalog import SourceRow
    from ctxtop.core.search.store.store import Store

# The first line of the hook's record. An agent may put a line number or a header before it.
_RECORD = r"Stored as session-[^\n]+ \| sha256 ([0-9a-f]{8}) \|"
_RECORD_CHARACTERS = 1000
_LONGEST_METADATA = 300  # A shorter string of one line is a record's folder, branch or the like.
_OPENING_CHARACTERS = 40
_PASSAGE_REACH = 30  # The characters on either side of a word that tell one use of it from another.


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
        """Returns those of the files and kept texts that belong to the session at `location`."""
        # Some agents put only the start of a session's id in its path, and some outputs name no session.
        where = str(location)
        return cls(
            {os.path.basename(file.path): file.path for file in files if file.session[:8] in where},
            [text for text in kept if is_store_of(text.store, where)],
        )

    def __bool__(self) -> bool:
        return bool(self.files or self.kept)

    def whole_result(self, session: Session, block: Block) -> str:
        """Returns the whole of a result that may have been cut or kept out, or "" for any other block."""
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


class CutWord:
    """Looks for one word in the output that a session's agent cut before sending it."""

    def __init__(self, session: Session, word: str, job: Job) -> None:
        self._session = session
        self._word = word
        self._job = job

    def place_in(self, run: ToolRun) -> str:
        """Returns where a run's whole output is, if it has the word and the model got less. Else ""."""
        from ctxtop.core.search.diagnosis import first_holding  # A search does not wait for this.

        reader = self._session.reader
        address = run.results[0].address if run.results else None
        if address is None or run.tool.writes:
            return ""
        cuts = [cut for block in run.results if (cut := reader.cut(block))]
        sent = "\n".join(map(reader.text, run.results))
        # Without a mark, only another copy of the same text shows that it was cut.
        opening = "" if cuts else sent.strip()[:_OPENING_CHARACTERS].partition("\n")[0]
        copies = (text for text in _outputs_in(reader.load(address), sent) if opening in text)
        if any(map(self._has_unsent_passage, copies)):
            return "the transcript's display copy"
        if saved := first_holding((cut.saved_at for cut in cuts if cut.saved_at), self._word):
            return str(saved.path)
        if cuts and any(map(self._has_unsent_passage, _outputs_in(self._events_of(run), sent))):
            return "a record of the transcript that the model is not sent"
        return ""

    def _has_unsent_passage(self, output: str) -> bool:
        if not (found := re.search(re.escape(self._word), output, re.IGNORECASE)):
            return False
        passage = output[max(0, found.start() - _PASSAGE_REACH) : found.end() + _PASSAGE_REACH]
        # A record can also repeat the request, or the whole conversation.
        return not any(passage in sent for sent in self._sent_texts)

    def _events_of(self, run: ToolRun) -> list[Any]:
        """Returns the JSON objects that name the tool call, from the lines that have the word."""
        call_id = run.tool.id
        if not call_id or holds(self._session.reader.text(run.request), self._word):
            return []
        records = [decoded(line) for line in self._lines if call_id in line]
        return [
            value for value in _values_in(records) if isinstance(value, dict) and call_id in value.values()
        ]

    @cached_property
    def _sent_texts(self) -> list[str]:
        """The window's texts that have the word. For one that is JSON, its strings too."""
        texts = []
        for block in self._session.block_lifetimes():
            self._job.check()
            text = self._session.reader.text(block)
            if self._word.lower() in text.lower():
                texts += [text, *_strings_in(decoded(text))]
        return texts

    @cached_property
    def _lines(self) -> list[str]:
        """The transcript's lines that have the word."""
        literal = self._word.lower()
        escaped = json.dumps(self._word)[1:-1].lower()
        lines = (line.decode(errors="replace") for line in lines_of(self._session.location.path))
        return [line for line in lines if literal in line.lower() or escaped in line.lower()]


def decoded(text: str) -> Any:
    """Returns the value that a text spells in JSON, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _outputs_in(record: Any, sent: str) -> Iterator[str]:
    """Yields the strings of a record that can be the output of which `sent` is a part."""
    shortest = max(len(sent), _LONGEST_METADATA)
    return (text for text in _strings_in(record) if "\n" in text or len(text) > shortest)


def _strings_in(record: Any) -> Iterator[str]:
    return (value for value in _values_in(record) if isinstance(value, str))


def _values_in(record: Any) -> Iterator[Any]:
    """Yields a JSON value and all that is nested in it."""
    pending = [record]
    while pending:
        value = pending.pop()
        yield value
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def kept_out_digest(sent: str) -> str:
    """Returns the start of the whole result's digest, if the hook sent its record in that result's place."""
    record = re.search(_RECORD, sent[:_RECORD_CHARACTERS])
    return record[1] if record else ""


def is_store_of(store: "Store", location: str) -> bool:
    return (store.session or "").partition("/")[0][:8] in location


def output_files(session: Session) -> list[SideFile]:
    """Returns the files in which the session's agent has saved long results."""
    try:
        return [file for file in session.agent.side_files() if file.is_output]
    except CtxtopError:
        return []
