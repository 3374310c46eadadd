"""Plans a deletion, carries it out, and checks that no byte of the sources is left."""

import json
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import zstandard
from msgspec import Struct

from ctxtop.core.agents.discovery.finding import locations_of
from ctxtop.core.agents.registry import agents
from ctxtop.core.base.compressed import unpacked_pages
from ctxtop.core.base.decoding import tokens
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import IsCancelled, Job, OnProgress
from ctxtop.core.search.engine import Source
from ctxtop.core.search.store import catalog, retrievals
from ctxtop.core.search.store.catalog import COMMAND_ORIGIN, SourceRow
from ctxtop.core.search.store.database import LARGE_CACHE, DiskFull, reading, structural_problems
from ctxtop.core.search.store.deletion import delete_sources, needs_scrubbing, remove_files, scrub
from ctxtop.core.search.store.passages import chunk_texts, unpack
from ctxtop.core.search.store.selection import Selection
from ctxtop.core.search.store.store import Store

# The files outside ctxtop that hold a text which came from a command or an agent's session.

# `read`: a file that the call named. `saved`: the agent's own copy of a long result.
Holder = Literal["transcript", "saved", "read"]

_LINES_OF_A_PAGE = 50
# In bytes. A longer one is compared by its start.
_SHORTEST_LINE = 12
_LONGEST_LINE = 160
_SHARE_OF_A_COPY = (
    0.2  # A file with less of the sample than this only has some phrases in common with the text.
)
_LINE_NUMBER = rb"^(?:[^\s:]+:)?\d+[:\t]"  # As `grep -n` and `nl` write it.
_RECORD_DIGEST = rb"\| sha256 ([0-9a-f]{8})"


class SessionCopies:
    """A file counts for what it holds now, since a command can name one that it never prints."""

    def of(self, store: Store, entries: list[SourceRow]) -> Iterator[tuple[str, Holder, str]]:
        """Each source's label, with the kind and the path of a file that has its text or its record."""
        by_session = defaultdict(list)
        for entry in entries:
            if not entry.file_path:
                by_session[(entry.audience or "").partition("/")[0]].append(entry)
        for session, own in by_session.items():
            transcripts, saved = self._files_of(session) if session else ([], [])
            for path in transcripts:
                digests = {
                    digest.decode() for page in _pages(path) for digest in re.findall(_RECORD_DIGEST, page)
                }
                yield from ((entry.label, "transcript", path) for entry in own if entry.sha256[:8] in digests)
            files: dict[str, Holder] = dict.fromkeys([*saved, *_noted_outputs(store, own)], "saved")
            named = (path for entry in own for path in _files_named(store, entry))
            files |= {path: "read" for path in named if path not in files}
            samples = {entry: _source_sample(store, entry) for entry in own} if files else {}
            for path, kind in files.items():
                yield from ((entry.label, kind, path) for entry in _held_by(path, samples))

    def _files_of(self, session: str) -> tuple[list[str], list[str]]:
        """Its transcripts and its saved outputs. Some agents put only the start of an id in a path."""
        own = [(path, is_output) for name, path, is_output in self._agent_files if session[:8] in name]
        return [path for path, is_output in own if not is_output], [path for path, output in own if output]

    @cached_property
    def _agent_files(self) -> list[tuple[str, str, bool]]:
        """For each file of every agent: a name with its session's id, its path, and if it is an output."""
        files = []
        for agent in agents():
            files += [(str(found), str(found.path), False) for found in locations_of(agent, [])]
            with suppress(CtxtopError):  # An agent's unreadable folder must not stop a purge.
                files += [(file.path, file.path, file.is_output) for file in agent.side_files()]
        return files


def _noted_outputs(store: Store, entries: list[SourceRow]) -> list[str]:
    """Some agents save a result outside their own folder, and only the hook is told where."""
    with store.reading() as db:
        paths = [catalog.fact(db, catalog.saved_copy_fact(entry.id)) for entry in entries]
    return [os.fsdecode(path) for path in paths if path]


def _files_named(store: Store, entry: SourceRow) -> list[str]:
    """The origin is the command that `run` ran, the file that a tool read, or a tool and its call's files."""
    origin = entry.origin or ""
    if not (store.session or origin.startswith(COMMAND_ORIGIN)):
        return []
    try:
        words = [origin] if os.path.isabs(origin) else shlex.split(origin.removeprefix(COMMAND_ORIGIN))[1:]
    except ValueError:  # A long command was cut inside its quotes.
        return []
    return list(filter(os.path.isfile, (os.path.join(store.project or "", word) for word in words)))


def _source_sample(store: Store, entry: SourceRow) -> set[bytes]:
    sample: set[bytes] = set()
    with store.reading() as db, suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
        for page in catalog.stored_bytes(db, entry.id, 0, entry.size):
            lines = page.split(b"\n")
            sample.update(_line_starts(lines[:: len(lines) // _LINES_OF_A_PAGE + 1]))
    return {line for line in sample if len(line) >= _SHORTEST_LINE}


def _held_by(path: str, samples: dict[SourceRow, set[bytes]]) -> list[SourceRow]:
    """The sources of which a file has the whole text, or much of the sample."""
    spellings = defaultdict(set)
    for entry, sample in samples.items():
        for line in sample:
            for spelling in (line, re.sub(_LINE_NUMBER, b"", line).strip()):
                spellings[spelling].add((entry, line))
    digest = sha256()
    found = set()
    for page in _pages(path):
        digest.update(page)
        for spelling in spellings.keys() & _line_starts(page.split(b"\n")):
            found |= spellings[spelling]
    shared = Counter(entry for entry, _ in found)
    return [
        entry
        for entry, sample in samples.items()
        if entry.sha256 == digest.hexdigest() or shared[entry] > _SHARE_OF_A_COPY * len(sample)
    ]


def _line_starts(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line[:_LONGEST_LINE].strip() for line in lines)


def _pages(path: str) -> Iterator[bytes]:
    """As much of a regular file as can be read."""
    if os.path.isfile(path):
        with suppress(OSError, CtxtopError), open(path, "rb") as file:
            yield from unpacked_pages(file)


# Finds the copies of a text that a purge will not touch.

_SAMPLED_CHUNKS = 500
_SAMPLED_LINES = 2000
# In bytes. A longer one is compared by its start.
_CANDIDATES = 40  # Chunks looked at for each line.
_UNINDEXED_LINES = 4  # Lines without an indexed word need a scan of the whole store.
# A line that is in this many sources is a common phrase. It counts only where much else is shared too.
_COMMON = 6
_MUCH = 0.2

T = TypeVar("T")
CopyKind = Literal[
    "file", "origin", "retrieved", "same_text", "same_file", "shared_lines", "transcript", "saved", "read"
]


class Copy(Struct, frozen=True):
    source: str  # The label of what is going.
    kind: CopyKind
    where: str = ""  # A path, an origin, or another source's label.
    count: int = 0  # Of retrievals, or of shared lines.
    other_store: str | None = None  # Set if it is another project's.


def find_copies(doomed: Selection, own: Sequence[Store], others: Sequence[Store]) -> list[Copy]:
    """The project's `own` stores are searched for the text's lines, and `others` for the whole of it."""
    copies = [copy for store, entries in doomed.items() for copy in _outside(store, entries)]
    copies += _of_results(doomed)
    labels = {
        key: entry.label
        for entries in doomed.values()
        for entry in entries
        for key in (entry.sha256, entry.file_path)
        if key
    }
    lines = _sample_lines(doomed)
    for store in own:
        going = {entry.id for entry in doomed.get(store, ())}
        with suppress(CtxtopError), store.reading() as db:  # A damaged store must not stop another's purge.
            whole = {source: copy for source, copy in _same(db, labels, None) if source not in going}
            copies += whole.values()
            if catalog.count(db) > len(going):
                copies += _sharing(db, lines, going, set(whole))
    for store in others:
        with suppress(CtxtopError), reading(store.path, upgrade=False) as db:
            copies += (copy for _, copy in _same(db, labels, str(store.path)))
    return list(dict.fromkeys(copies))


def _outside(store: Store, entries: list[SourceRow]) -> Iterator[Copy]:
    for entry in entries:
        if entry.file_path and os.path.exists(entry.file_path):
            yield Copy(entry.label, "file", catalog.storable(os.fsdecode(entry.file_path)))
        # A command, or the tool that the hook names, says how the text was made and holds none of it.
        if entry.origin and not store.session and not entry.origin.startswith(catalog.COMMAND_ORIGIN):
            yield Copy(entry.label, "origin", entry.origin)
        if reads := len(retrievals.read(store.path, entry.id)):
            yield Copy(entry.label, "retrieved", count=reads)


def _of_results(doomed: Selection) -> Iterator[Copy]:
    if any(not entry.file_path for entries in doomed.values() for entry in entries):
        pass

        copies = SessionCopies()
        for store, entries in doomed.items():
            for label, kind, path in copies.of(store, entries):
                yield Copy(label, kind, catalog.storable(path))


def _same(
    db: sqlite3.Connection, labels: dict[str | bytes, str], other_store: str | None
) -> Iterator[tuple[int, Copy]]:
    """Reads only columns that every schema has."""
    rows = db.execute("SELECT id, label, superseded, sha256, file_path FROM sources")
    for source, label, superseded, digest, path in rows:
        if going := labels.get(digest) or labels.get(path):
            name = f"{label}@{digest[: catalog.SHORT_DIGEST]}" if superseded else label
            kind: CopyKind = "same_text" if digest in labels else "same_file"
            yield source, Copy(going, kind, name, other_store=other_store)


def _sample_lines(doomed: Selection) -> dict[bytes, str]:
    """Folded lines from all over what is going, each with its source's label. Of a small source, all."""
    lines: dict[bytes, str] = {}
    for store, entries in doomed.items():
        labels = {entry.id: entry.label for entry in entries}
        with store.reading() as db, suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
            query = f"SELECT id, source FROM chunks WHERE source IN {catalog.sql_list(labels)}"
            chunks = dict(_spread(db.execute(query).fetchall(), _SAMPLED_CHUNKS))
            for chunk, text in chunk_texts(db, chunks):
                for line in map(bytes.strip, text.split(b"\n")):
                    if len(line) >= _SHORTEST_LINE:
                        start = line[:_LONGEST_LINE].decode(errors="ignore").encode()
                        lines.setdefault(start, labels[chunks[chunk]])
    return dict(_spread(list(lines.items()), _SAMPLED_LINES))


def _spread(items: list[T], most: int) -> list[T]:
    return items[:: len(items) // most + 1]


def _sharing(
    db: sqlite3.Connection, lines: dict[bytes, str], going: set[int], listed: set[int]
) -> Iterator[Copy]:
    """The other sources that hold any of the lines, even behind a line number or a file's name."""
    holders: defaultdict[bytes, set[int]] = defaultdict(set)
    db.execute(LARGE_CACHE)  # Or else each of thousands of look-ups reads the same pages of the index again.
    candidates = _candidates(db, list(lines))
    query = f"SELECT id, source FROM chunks WHERE id IN {catalog.sql_list(candidates)}"
    sources = {chunk: source for chunk, source in db.execute(query) if source not in going}
    for chunk, text in chunk_texts(db, sources):
        for line in candidates[chunk]:
            if line in text:
                holders[line].add(sources[chunk])
    totals = Counter(lines.values())
    shared = Counter((source, lines[line]) for line, found in holders.items() for source in found)
    rare = {line: found for line, found in holders.items() if len(found) < _COMMON}
    telling = {(source, lines[line]) for line, found in rare.items() for source in found}
    for (source, label), count in shared.most_common():
        if source not in listed and ((source, label) in telling or count >= _MUCH * totals[label]):
            for entry in catalog.entries(db, "id = ?", source):
                yield Copy(label, "shared_lines", entry.name, count)


def _whole_words(line: bytes) -> set[str]:
    """A line that was cut to its start may end in the middle of a word."""
    was_cut = len(line) > _LONGEST_LINE - 4  # A character that the cut split has been dropped.
    return set(tokens(line)[:-1] if was_cut else tokens(line))


def _candidates(db: sqlite3.Connection, lines: list[bytes]) -> dict[int, list[bytes]]:
    """For each chunk, the lines that it may hold: those whose rarest word it has."""
    words = {line: _whole_words(line) for line in lines}
    counts = Counter(word for found in words.values() for word in found)
    chunks_with: dict[str, list[tuple[int]]] = {}
    candidates: defaultdict[int, list[bytes]] = defaultdict(list)
    for line in filter(words.get, lines):
        rarest = sorted(words[line], key=lambda word: (counts[word], -len(word), word))[:2]
        for word in rarest:
            if word not in chunks_with:
                query = "SELECT docid FROM words WHERE words.text MATCH ? LIMIT ?"
                chunks_with[word] = db.execute(query, (f'"{word}"', _CANDIDATES)).fetchall()
            if len(chunks_with[word]) < _CANDIDATES:
                break
        for (chunk,) in min((chunks_with[word] for word in rarest if word in chunks_with), key=len):
            candidates[chunk].append(line)
    if unindexed := [line for line in lines if not words[line] and not line.isascii()]:
        sample = _spread(unindexed, _UNINDEXED_LINES)
        for first, data in db.execute("SELECT id, data FROM blocks"):
            for chunk, text in enumerate(unpack(data), first):
                if not text.isascii() and any(line in text for line in sample):
                    candidates[chunk] += unindexed
    return candidates


# The plan and its receipt.

_MARKERS = 10
_PLAIN_TABLES = ("sqlite_master", "sources", "folders", "links", "facts")


class PurgePlan(Struct, frozen=True):
    sources: tuple[Source, ...]
    copies: tuple[Copy, ...]  # That will remain.
    selection: Selection
    stores: tuple[Store, ...]  # All of the project's.
    paths: tuple[bytes, ...] = ()  # What the names that were given mean as paths.


class Receipt(NamedTuple):
    removed: tuple[Source, ...]
    copies: tuple[Copy, ...]
    problems: tuple[str, ...]
    markers: int  # Words and digests that only the removed sources had, looked for in every byte.
    bytes_scanned: int
    sources_left: int

    @property
    def verified(self) -> bool:
        return not self.problems


class _Proof(NamedTuple):
    problems: list[str]
    markers: int
    bytes_scanned: int


def plan_for(
    selection: Selection, stores: Sequence[Store], others: Sequence[Store] = (), names: Sequence[str] = ()
) -> PurgePlan:
    """What would go, and what copies would remain in the project's `stores` and in `others`.

    `names` are those that the selection was made from. A folder among them is forgotten with its files.
    """
    sources: list[Source] = []
    for store, entries in selection.items():
        with store.reading() as db:
            sources += (catalog.describe(db, entry) for entry in entries)
    copies = find_copies(selection, stores, others) if sources else []
    paths = tuple(os.fsencode(path) for path in map(catalog.real_path, names) if path)
    return PurgePlan(tuple(sources), tuple(copies), selection, tuple(stores), paths)


def carry_out(
    plan: PurgePlan, *, progress: OnProgress | None = None, cancelled: IsCancelled | None = None
) -> Receipt:
    """Removes what the plan lists and nothing newer. Cancelling works until the first deletion is saved."""
    proofs = []
    for store, entries in plan.selection.items():
        ids = [entry.id for entry in entries]
        proofs.append(_purge_store(store, ids, plan.paths, Job(progress, cancelled)))
        cancelled = None
    left = 0
    for store in plan.stores:
        with store.reading() as db:
            left += catalog.count(db)
    return Receipt(
        removed=plan.sources,
        copies=plan.copies,
        problems=tuple(problem for proof in proofs for problem in proof.problems),
        markers=sum(proof.markers for proof in proofs),
        bytes_scanned=sum(proof.bytes_scanned for proof in proofs),
        sources_left=left,
    )


def finish_interrupted(store: Store) -> bool:
    """Scrubs the file if a purge was stopped after it saved its deletion. Says whether one was."""
    with reading(store.path) as db:
        pending = needs_scrubbing(db)
    try:
        if pending and (problem := scrub(store, Job())):
            raise CtxtopError(f"An earlier purge is not finished: {problem}.")
    except DiskFull:  # It stays pending, and must not stand in the way of `purge --all`.
        return False
    return pending


def _purge_store(store: Store, ids: list[int], paths: Sequence[bytes], job: Job) -> _Proof:
    with reading(store.path) as db:
        markers = _sample(db, ids)
    try:
        delete_sources(store, ids, job, paths)
        job = Job(job.progress)
        problem = scrub(store, job)
    except DiskFull as error:
        problem = _purge_without_space(store, set(ids), error)
    job.step("Verifying")
    return _verify(store, markers, [problem] if problem else [])


def _purge_without_space(store: Store, ids: set[int], error: DiskFull) -> str | None:
    """Removes the store's files if nothing else is in them. Otherwise returns, or raises, the problem."""
    with reading(store.path) as db:
        left = {entry.id for entry in catalog.entries(db)}
    if left > ids:
        raise DiskFull(f"{error} Nothing was deleted. `ctxtop purge --all` needs no space.") from error
    if not left <= ids:
        return f"the disk is too full to rewrite {store.path}; run `ctxtop purge` again when there is room"
    remove_files(store)
    return None


def _sample(db: sqlite3.Connection, ids: list[int]) -> set[bytes]:
    """Long words from the start, middle and end of what is going, and its digests."""
    chosen = catalog.sql_list(ids)
    chunks = [chunk for (chunk,) in db.execute(f"SELECT id FROM chunks WHERE source IN {chosen} ORDER BY id")]
    middle = len(chunks) // 2
    words: set[bytes] = set()
    with suppress(zstandard.ZstdError):  # A damaged source can still be deleted.
        for _, text in chunk_texts(db, {*chunks[:64], *chunks[middle : middle + 64], *chunks[-64:]}):
            words.update(re.findall(rb"(?<![a-z0-9])[a-z][a-z0-9]{7,39}(?![a-z0-9])", text))
    digests = db.execute(f"SELECT sha256 FROM sources WHERE id IN {chosen} LIMIT 2")
    longest = sorted(words, key=lambda word: (-len(word), word))[: 10 * _MARKERS]
    return {*longest, *(digest.encode() for (digest,) in digests)}


def _verify(store: Store, markers: set[bytes], problems: list[str]) -> _Proof:
    """Looks for the markers in every byte of the store's folder."""
    with reading(store.path) as db:
        rest = repr([db.execute(f"SELECT * FROM {table}").fetchall() for table in _PLAIN_TABLES]).encode()
        markers = _absent_from(rest + b"SQLite format 3 retrievals search", markers)
        # What other sources hold is no evidence. Their index names most of it at once.
        longest_first = sorted(markers, key=len, reverse=True)
        unused = (marker for marker in longest_first if not _is_still_used(db, marker))
        markers = set(islice(unused, _MARKERS))
        files = list(_scan_files(store.path.parent, markers))
        if found := {marker for _, _, held in files for marker in held}:
            for (data,) in db.execute("SELECT data FROM blocks"):
                innocent = found - _absent_from(b"\n".join(unpack(data)), found)
                found -= innocent
                markers -= innocent
        problems += [f"{name} still holds some of the text" for name, _, held in files if held & found]
        problems += structural_problems(db, "quick_check")
    return _Proof(problems, len(markers), sum(size for _, size, _ in files))


def _is_still_used(db: sqlite3.Connection, word: bytes) -> bool:
    query = "SELECT 1 FROM words CROSS JOIN chunks ON chunks.id = docid WHERE words MATCH ? LIMIT 1"
    return bool(db.execute(query, (word.decode(),)).fetchone())


def _absent_from(text: bytes, markers: set[bytes]) -> set[bytes]:
    """Without its ends, since the bytes beside a stored word can look like letters by chance."""
    text = text.lower()
    return {marker for marker in markers if marker[1:-1] not in text}


def _scan_files(folder: Path, markers: set[bytes]) -> Iterator[tuple[str, int, set[bytes]]]:
    """Each file's name and size, and the markers that it holds.

    Another process does the reading: closing a file here would drop the locks that this
    process holds on the database. It gets the markers through a pipe, since any user can list its arguments.
    """
    command = [sys.executable, "-P", str(Path(__file__).with_name("residue.py")), str(folder)]
    done = subprocess.run(command, input=b" ".join(markers), capture_output=True, check=False)
    if done.returncode:
        raise CtxtopError(f"The sources were deleted, but the files in {folder} could not be checked.")
    for name, size, found in json.loads(done.stdout):
        yield name, size, {word.encode() for word in found}
