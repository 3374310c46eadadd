"""Stores a session's tool results on request, so that they outlast its transcript."""

import re
from collections.abc import Iterable, Iterator

from ctxtop.core.base.credential_files import holds_private_key, is_credential_file
from ctxtop.core.base.jobs import IsCancelled, OnProgress, Progress
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tools import ToolUse
from ctxtop.core.search.store.ignore import Skipped
from ctxtop.core.search.store.ingest import IndexReport, Text, index_texts
from ctxtop.core.search.store.sessions import session_label
from ctxtop.core.search.store.store import Store
from ctxtop.core.session.session import Session

_NOT_FILES = ("process.env", "import.meta.env")


def _is_credential_path(word: str) -> bool:
    """A bare `secrets` or `credentials` is more likely a word than a file."""
    return ("." in word or "/" in word or word.startswith("id_")) and is_credential_file(word)


def index_results(
    store: Store,
    session: Session,
    blocks: Iterable[Block] | None = None,
    *,
    label: str | None = None,
    keep: float | None = None,
    progress: OnProgress | None = None,
    cancelled: IsCancelled | None = None,
) -> IndexReport:
    """All of the session's results, or those among `blocks`. A text that repeats is stored once.

    A result is left out if its call names a credential file.
    """
    stays = session.block_lifetimes()
    chosen = [
        block
        for block in (stays if blocks is None else blocks)
        if block.category is Category.TOOL_RESULTS and block.size and block in stays
    ]
    if not chosen:
        return IndexReport(())
    calls: dict[ToolUse | None, Block] = {
        block.tool: block for block in stays if block.tool and block.category is Category.TOOL_CALLS
    }
    origin = str(session.location)
    skipped = []
    folder = label or session_label(session.reader.id)

    def texts() -> Iterator[Text]:
        digests = set()
        names = set()
        for done, block in enumerate(chosen):
            if progress:
                progress(Progress("Indexing results", done, len(chosen)))
            text = session.reader.text(block)
            # A label is shown wherever the source is, so a token on a command line must not end up in it.
            name = base = (
                f"{folder}/{stays[block].entered} {one_line(mask_credentials(block.label).text, 60)}"
            )
            copy = 1
            while name in names:
                name = f"{base} ({(copy := copy + 1)})"
            names.add(name)
            named = _files_named(session, block.tool, calls.get(block.tool), text)
            if any(map(_is_credential_path, named)) or holds_private_key(text.encode()):
                skipped.append(Skipped(name, "credential file"))
            elif (digest := hash(text)) not in digests:
                digests.add(digest)
                yield Text(name, text, origin)

    report = index_texts(store, texts(), keep=keep, audience=session.reader.id, cancelled=cancelled)
    return IndexReport(report.indexed, tuple(skipped), report.expired)


def _files_named(session: Session, tool: ToolUse | None, call: Block | None, result: str) -> set[str]:
    """The call's file, or else every word of its arguments, and the names before grep's lines."""
    if tool and tool.file:
        return {tool.file}
    arguments = session.reader.text(call) if call else ""  # The subject has only their start.
    words = re.split(r"\\[nt]|[\s\0\\'\"`|;&<>(){},=*:]", f"{tool.subject if tool else ''} {arguments}")
    words += re.findall(r"^([^\s\0:]{0,300}[./][^\s\0:]{1,100}):", result, re.MULTILINE)
    return {word for word in words if 0 < len(word) < 1000 and word not in _NOT_FILES}
